import { invalid } from "../base/errors.ts";

const WILDCARD = /[*?[{]/;
const ALTERNATIVES_MAX = 64;
const ANY_DIRECTORIES = "**";

/** A path with the shell's wildcards: `*`, `?`, `[a-z]`, `{a,b}`, and `**` for any directories. */
export class FilePattern {
  /** The deepest directory that holds every match. */
  readonly root: string;
  readonly hasWildcards: boolean;
  readonly #parts: (RegExp[] | typeof ANY_DIRECTORIES)[];

  constructor(pattern: string) {
    const names = pattern.split("/");
    const firstWild = names.findIndex((name) => WILDCARD.test(name));
    const below = names.splice(firstWild);
    if (below.at(-1) === ANY_DIRECTORIES) below.push("*");
    this.root = names.join("/") || "/";
    this.hasWildcards = firstWild >= 0;
    this.#parts = below.map((name) =>
      name === ANY_DIRECTORIES ? name : alternativesOf(name).map(expressionOf),
    );
  }

  /** The path must be below the root, here and in `mayHold`. */
  matches(path: string): boolean {
    return this.#partsAfter(path).has(this.#parts.length);
  }

  /** Whether a directory at this path could hold a match, at any depth. */
  mayHold(path: string): boolean {
    if (this.#parts.length === 1) return false;
    return [...this.#partsAfter(path)].some((index) => index < this.#parts.length);
  }

  /** The indexes of the parts that the name after this path could match. */
  #partsAfter(path: string): Set<number> {
    let indexes = new Set([0]);
    for (const name of path.slice(this.root === "/" ? 1 : this.root.length + 1).split("/")) {
      const next = new Set<number>();
      for (const index of indexes) {
        const part = this.#parts[index];
        if (part === ANY_DIRECTORIES) {
          // This loop visits the added index too, since `**` may stand for no directory.
          indexes.add(index + 1);
          if (!name.startsWith(".")) next.add(index);
        } else if (part?.some((expression) => expression.test(name))) next.add(index + 1);
      }
      indexes = next;
    }
    return indexes;
  }
}

/** Returns the pattern without repeated slashes. */
export function checkFilePattern(typed: string): string {
  const hint = "Write it like /var/log/app/*.log.";
  const pattern = typed.replace(/\/+/g, "/");
  if (!pattern.startsWith("/")) throw invalid("must be an absolute path", hint);
  if (pattern.endsWith("/")) throw invalid("must name files", `Write it like ${pattern}*.`);
  if (/\/\.\.?(\/|$)|\0/.test(pattern)) throw invalid("can't have . or .. as a name, or NUL", hint);
  new FilePattern(pattern);
  return pattern;
}

function alternativesOf(name: string): string[] {
  let all = [""];
  for (const [index, piece] of name.split(/(?<!\[)\{([^{}]*)\}/).entries()) {
    const options = index % 2 === 0 ? [piece] : piece.split(",");
    all = all.flatMap((start) => options.map((option) => start + option));
    if (all.length > ALTERNATIVES_MAX)
      throw invalid(`has over ${ALTERNATIVES_MAX} alternatives in braces`, "Use * instead.");
  }
  return all;
}

function expressionOf(name: string): RegExp {
  const pieces = [""];
  for (const [token, negation, members] of name.matchAll(/\[([!^]?)([^\]]+)\]|./gsu)) {
    if (token === "*") pieces.push("");
    else if (members)
      pieces.push(`${pieces.pop()}[${negation && "^"}${members.replace(/[\\[]/g, "\\$&")}]`);
    else if (token === "[" || token === "{")
      throw invalid(`has a ${token} that is not closed`, `Write [${token}] for the character.`);
    else
      pieces.push(pieces.pop() + (token === "?" ? "." : token.replace(/[$()+.\\\]^|}]/, "\\$&")));
  }
  const [first, ...middle] = pieces;
  const last = middle.pop();
  // A lookahead never backtracks, so many stars can't make a match slow.
  const between = middle.map((piece, index) => `(?=(.*?${piece}))(?:\\${index + 1})`).join("");
  const hidden = name.startsWith(".") ? "" : "(?!\\.)";
  try {
    return new RegExp(
      `^${hidden}${first}${between}${last === undefined ? "" : `.*${last}`}$`,
      "su",
    );
  } catch {
    throw invalid("has a range of characters that is not valid", "Write it like [0-9].");
  }
}
