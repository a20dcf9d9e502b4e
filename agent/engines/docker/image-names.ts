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

/** An image's digests in that name's repository. Podman may list several. */
export function digestsIn(repoDigests: readonly string[], name: string): string[] {
  const references = name.includes("@") ? [name] : repoDigests;
  return references
    .filter((each) => isSameRepository(each, name))
    .flatMap((each) => each.split("@")[1] ?? []);
}
