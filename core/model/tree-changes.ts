import { quote } from "./wording.ts";

const NAMES_SHOWN_MAX = 3;

const SENTENCES = {
  outsideLink: "links that lead outside their tree were left out",
  brokenHardLink: "hard links to files that the archive lacks were left out",
  specialFile: "pipes, sockets and devices were left out",
  tooLong: "paths that are too long were left out",
  encodedName: "names that are not UTF-8 were percent-encoded",
  unreadableName: "names that are not UTF-8 were left out, since Deno can't open them",
  setId: "the setuid and setgid bits were removed",
  refusedLink: "symbolic links were left out, since this file system refuses them",
  plainLink: "symbolic links were left out, since only Encoding: gzip can hold them",
  plainDirectory: "empty directories were left out, since only Encoding: gzip can hold them",
  plainMode: "the executable bit was removed, since only Encoding: gzip can hold it",
};

export type TreeChange = keyof typeof SENTENCES;

/** Collects the ways in which a copy of a tree differs from the original, so that the user can be told. */
export class TreeChanges {
  readonly #found = new Map<TreeChange, { names: string[]; count: number }>();

  note(change: TreeChange, name: string): void {
    const found = this.#found.get(change) ?? { names: [], count: 0 };
    this.#found.set(change, found);
    // A download that starts over meets the same names again.
    if (found.names.includes(quote(name))) return;
    if (found.count++ < NAMES_SHOWN_MAX) found.names.push(quote(name));
  }

  /** One sentence for each kind of change. `tree` completes "In …", as "the result" does. */
  describe(tree: string): string | undefined {
    const sentences = [...this.#found].map(
      ([change, { names, count }]) =>
        `In ${tree}, ${SENTENCES[change]}: ${names.join(", ")}${count > names.length ? ` and ${count - names.length} more` : ""}.`,
    );
    return sentences.join(" ") || undefined;
  }
}
