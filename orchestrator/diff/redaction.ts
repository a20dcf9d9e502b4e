import { Mask } from "../../core/base/mask.ts";
import { referenceIn } from "../../core/model/task/secret-references.ts";

const HIDDEN = "***";

/** A shorter part of a stored secret would match ordinary words and numbers. */
const SECRET_LENGTH_MIN = 6;

/** Every repetition in these patterns is bounded, because they search users' files. */
const SECRET_WORD =
  "(?:pass(?:word|wd|phrase)|(?<![a-z])(?:pass|pwd|psk)|secret|token|authorization|cookie|signature|(?:api|access|private|secret|preshared)[-_]?key)";
const SECRET_NAME = new RegExp(`${SECRET_WORD}$`, "i");
/** `password = x`, `"token": "x"`, `--api-key=x`, `?token=x` and `<secret>x`. */
const ASSIGNMENT = new RegExp(`(${SECRET_WORD}["']?[ \\t]{0,64}[:=>][ \\t]{0,64})(\\S.*)`, "is");
/** `password x` at the start of a line, and `--password x`. */
const DIRECTIVE = new RegExp(
  `((?:^[ \\t]{0,64}|(?<![\\w.-])--)[\\w.-]{0,64}${SECRET_WORD}[ \\t]{1,64})([^\\s:=].*)`,
  "is",
);
/** In YAML, `password: |` has its value in the indented lines below. */
const BLOCK_START = new RegExp(`${SECRET_WORD}: {1,64}[|>][-+]?\\s{0,8}$`, "i");
const URL_PASSWORD = /(:\/\/[^\s:/@]{0,256}:)[^\s@/]{1,1024}@/g;
/** A value that only says where the secret is. */
const REFERENCE = /^["']?(?:(?:secret|env):[\w.-]{1,128}|\{\{[^{}]{1,256}\}\})["']?,?\s{0,8}$/;
/** In a script, a comparison or a call that has no quoted text. A reviewer needs to see these. */
const CODE =
  /^(?:[=>]=? |await |new |process\.env\.|[\w$.]{1,128}\([\w$., ()]{0,256}\)[;,]?\s{0,8}$)/;

/**
 * Hides secrets in what a diff shows, since diffs end up in the logs of CI systems. A job names a
 * stored secret without holding it, so this is for values that were written into a job or its files.
 */
export class Redaction {
  readonly #stored: string[];

  constructor(storedSecrets: readonly string[]) {
    // A diff shows single lines, so each line of a secret is looked for.
    const lines = storedSecrets.flatMap((value) => value.split("\n")).map((line) => line.trim());
    this.#stored = [...new Set(lines)].filter(({ length }) => length >= SECRET_LENGTH_MIN);
  }

  /** `name` is the field's key or, in a list, the item before it, which may be a flag. */
  value(value: unknown, name: unknown): unknown {
    if (typeof value === "string")
      return hidesWhole(value, name) ? HIDDEN : this.lines(value.split("\n")).join("\n");
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value))
      return value.map((item, at) => this.value(item, flagBefore(value, at)));
    const entries = Object.entries(value).map(([key, part]) => [key, this.value(part, key)]);
    return Object.fromEntries(entries);
  }

  /** Takes all the lines of a text, and returns as many. */
  lines(lines: readonly string[]): string[] {
    let isInKey = false;
    let blockIndent = Number.POSITIVE_INFINITY;
    return Mask.text(this.#stored, lines.join("\n"))
      .split("\n")
      .map((line, index) => {
        const original = lines[index] ?? "";
        const indent = original.search(/\S/);
        if (indent > blockIndent) return HIDDEN;
        if (indent >= 0)
          blockIndent = BLOCK_START.test(original) ? indent : Number.POSITIVE_INFINITY;
        isInKey ||= /-----BEGIN [A-Z ]{0,32}PRIVATE KEY/.test(original);
        if (!isInKey) return withoutAssignedSecret(line);
        isInKey = !/-----END [A-Z ]{0,32}PRIVATE KEY/.test(original);
        return HIDDEN;
      });
  }
}

/** Whether a field's name says that all of its value is a secret. */
export function hidesWhole(value: string, name: unknown): boolean {
  return typeof name === "string" && SECRET_NAME.test(name) && !referenceIn(value);
}

export function flagBefore(list: readonly unknown[], index: number): string | undefined {
  const before = list[index - 1];
  return typeof before === "string" && before.startsWith("-") ? before : undefined;
}

function withoutAssignedSecret(line: string): string {
  const hide = (whole: string, start: string, value: string): string =>
    REFERENCE.test(value) || (CODE.test(value) && !/["'`]/.test(value)) ? whole : start + HIDDEN;
  // `secret:NAME` would otherwise be read as an assignment.
  if (REFERENCE.test(line)) return line;
  return line
    .replace(URL_PASSWORD, `$1${HIDDEN}@`)
    .replace(ASSIGNMENT, hide)
    .replace(DIRECTIVE, hide);
}
