import { DunlinError, invalid, type Place } from "../base/errors.ts";
import { DocumentError, type Problem } from "../base/problems.ts";
import { decodeText } from "../base/text.ts";
import { parseJson } from "./syntax/json.ts";
import type { Parsed } from "./syntax/parsed.ts";
import { parseYamlWithTabs } from "./syntax/tabs.ts";

/** Finding a position costs a pass over the text. */
const PROBLEMS_PLACED_MAX = 20;

export type Source = Uint8Array | string;

/** One document of a file. Numbers stay text, exactly as typed: the schemas know which fields are numbers. */
export class Document {
  readonly #parsed: Parsed;
  readonly #isOneLine: boolean;

  private constructor(parsed: Parsed, isOneLine = true) {
    this.#parsed = parsed;
    this.#isOneLine = isOneLine;
  }

  /**
   * Reads JSON or YAML as editors save it. An empty file is one document with no value.
   * @throws a {@link DocumentError} that names the line, where one is known.
   */
  static allIn(
    source: Source,
    parse: (text: string) => Parsed[] = parseText,
  ): [Document, ...Document[]] {
    const decoded = typeof source === "string" ? source : decodeDocument(source);
    // Files that were joined with `cat` have a byte-order mark each.
    const text = decoded.replace(/\r\n?/g, "\n").replace(/^\ufeff/gm, "");
    const isOneLine = !text.trimEnd().includes("\n");
    const [first = new Document({ value: undefined, placeOf: () => undefined }), ...others] = parse(
      text,
    ).map((parsed) => new Document(parsed, isOneLine));
    return [first, ...others];
  }

  static onlyIn(source: Source, hint = "Send one at a time."): Document {
    const [first, second, ...others] = Document.allIn(source);
    if (!second) return first;
    const message = `The file holds ${others.length + 2} YAML documents, and the second starts here`;
    throw new DocumentError([{ message, hint, place: second.#parsed.placeOf([]) }]);
  }

  get value(): unknown {
    return this.#parsed.value;
  }

  get start(): Place | undefined {
    return this.#parsed.placeOf([]);
  }

  /** Passes the value to a reader, and adds a line and a column to each validation error. */
  read<T>(reader: (value: unknown) => T): T {
    try {
      return reader(this.value);
    } catch (error) {
      if (!(error instanceof DunlinError) || error.code !== "ValidationError") throw error;
      return this.refuse(error);
    }
  }

  /** Throws the error with the line and the column of each of its problems. */
  refuse(error: DunlinError): never {
    const problems: readonly Problem[] =
      error instanceof DocumentError
        ? error.problems
        : [{ message: error.message, hint: error.hint }];
    const placed = problems.map((problem, index) =>
      index < PROBLEMS_PLACED_MAX
        ? { ...problem, place: this.#parsed.placeOf(problem.path ?? []) }
        : problem,
    );
    throw new DocumentError(placed, { isTerse: this.#isOneLine });
  }
}

function decodeDocument(bytes: Uint8Array): string {
  if (String.fromCharCode(...bytes.subarray(0, 4)) === "\0asm") {
    throw invalid(
      "This is a Wasm module, not a job",
      "Run it with `dunlin run`, or send it to /api/v1/run as -F module=@FILE.",
    );
  }
  return decodeText(bytes);
}

/** The documents of a text that is JSON or YAML. */
export function parseText(text: string): Parsed[] {
  const isJson = /^\s*\{\s*"/.test(text) && !text.includes("\n---");
  return isJson ? [parseJson(text)] : parseYamlWithTabs(text);
}

/** The value of a file's only document. */
export function parseDocument(source: Source): unknown {
  return Document.onlyIn(source).value;
}
