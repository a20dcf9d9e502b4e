import { RunError } from "../../core/base/failure.ts";
import { FilePattern } from "../../core/model/file-pattern.ts";
import type { FileSource } from "../../core/model/trigger.ts";
import { contains } from "../../core/platform/files.ts";
import type { Mount } from "../engines/engine.ts";
import type { PathPolicy } from "../sources/path-policy.ts";

/** The real path that the source needs `--allow-path` to cover, or why it is not covered. */
export async function checkGrant(
  { Path, Each }: FileSource,
  policy: PathPolicy | undefined,
): ReturnType<PathPolicy["check"]> {
  const { root, hasWildcards } = new FilePattern(Path);
  const needed = hasWildcards || Each === "file" ? root : Path;
  return (await policy?.check(needed, false)) ?? { refusal: "can't follow files" };
}

/** Adds the files' directory, read-only and at its own path, unless the task mounts that path itself. */
export async function withFilesMounted(
  mounts: Mount[],
  source: FileSource,
  policy: PathPolicy | undefined,
): Promise<Mount[]> {
  const guestPath = new FilePattern(source.Path).root;
  const checked = await checkGrant(source, policy);
  if ("refusal" in checked)
    throw new RunError(
      "InputMissing",
      `The node ${checked.refusal}`,
      "The path changed after the node's bid.",
    );
  if (mounts.some((mount) => contains(mount.guestPath, guestPath) && mount.guestPath !== "/"))
    return mounts;
  return [...mounts, { hostPath: checked.path, guestPath, writable: false }];
}
