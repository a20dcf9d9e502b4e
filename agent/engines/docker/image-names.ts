/** An image's name without its tag and its digest. */
export function repositoryOf(name: string): string {
  return name.replace(/@.*/, "").replace(/:[^/]*$/, "");
}

/** The tag of a name that has no digest. */
export function tagOf(name: string): string {
  return name.slice(repositoryOf(name).length + 1) || "latest";
}

/** Docker leaves out the default registry and namespace, and Podman writes them out. */
export function isSameRepository(one: string, other: string): boolean {
  const shorten = (name: string): string =>
    repositoryOf(name)
      .replace(/^(index\.)?docker\.io\//, "")
      .replace(/^library\/(?!.*\/)/, "");
  return shorten(one) === shorten(other);
}

/** The digest under which the image came from that name's repository, if it did. */
export function digestIn(repoDigests: readonly string[], name: string): string | undefined {
  if (name.includes("@")) return name.split("@")[1];
  return repoDigests.find((each) => isSameRepository(each, name))?.split("@")[1];
}
