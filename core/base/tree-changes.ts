import { listSome, quote } from "./messages.ts";

const NAMES_SHOWN_MAX = 3;
const NAME_LENGTH_MAX = 75;

const SENTENCES = {
  outsideLink: "links that may lead outside their tree were left out",
  brokenHardLink: "hard links to files that the archive lacks were left out",
  specialFile: "pipes, sockets and devices were left out",
  tooLong: "paths that are too long were left out",
  encodedName: "names that are not UTF-8 were changed",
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
  readonly #names = new Map<TreeChange, Set<string>>();

  note(change: TreeChange, name: string): void {
    this.#names.set(change, (this.#names.get(change) ?? new Set<string>()).add(name));
  }

  /** One sentence for each kind of change. `tree` completes "In …", as "the result" does. */
  describe(tree: string): string | undefined {
    const sentences = [...this.#names].map(
      ([change, names]) =>
        `In ${tree}, ${SENTENCES[change]}: ${listSome([...names].map(quoteEnd), NAMES_SHOWN_MAX)}.`,
    );
    return sentences.join(" ") || undefined;
  }
}

/** Long paths tend to differ at their ends. */
function quoteEnd(name: string): string {
  return quote(name.length > NAME_LENGTH_MAX ? `…${name.slice(-NAME_LENGTH_MAX)}` : name);
}
