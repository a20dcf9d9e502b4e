/** Either field may be empty: an image may omit it, and the containerd store may not know it. */
export interface ImagePlatform {
  os?: string;
  architecture?: string;
}

/** Other names that Docker accepts for an architecture. */
const ALIASES = new Map([
  ["aarch64", "arm64"],
  ["armhf", "arm"],
  ["armel", "arm"],
  ["x86_64", "amd64"],
  ["x86-64", "amd64"],
  ["i386", "386"],
]);

/** The architecture that a host can run beside its own. */
const ALSO_RUNS: Record<string, string> = { arm64: "arm", amd64: "386" };

export function whyForeign(
  image: string,
  platforms: ImagePlatform[],
  own: string,
): string | undefined {
  const built = platforms.flatMap(({ os, architecture }) => {
    // Attestations are listed as platforms too.
    if (!architecture || architecture === "unknown") return [];
    const name = ALIASES.get(architecture) ?? architecture;
    return !os || os === "linux" ? name : `${os}/${name}`;
  });
  if (built.length === 0 || built.some((each) => each === own || each === ALSO_RUNS[own]))
    return undefined;
  return `is ${own}, and ${image} is built for ${[...new Set(built)].join(", ")}`;
}
