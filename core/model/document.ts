import { Composer, CST, type Document, Lexer, Parser, type Tags } from "yaml";
import { DunlinError, invalid, messageOf } from "./errors.ts";
import { formatBytes, MiB } from "./resources.ts";
import { quote } from "./wording.ts";

const NESTING_MAX = 32;
const TOKENS_MAX = 50_000;
const ALIASES_MAX = 100;

/** YAML is slow to read, line by line. Aliases count as what they stand for. */
const YAML_LENGTH_MAX = 8 * MiB;
const YAML_LINES_MAX = 120_000;

/**
 * Reads JSON or YAML as editors save it. Numbers stay text, exactly as typed (`1.10` is not `1.1`):
 * the schemas know which fields are numbers.
 * @throws a {@link DunlinError} that names the line, where one is known.
 */
export function parseDocument(source: Uint8Array | string): unknown {
  const text = typeof source === "string" ? source : decodeText(source);
  return /^\s*\{\s*"/.test(text) ? parseJson(text) : parseYaml(text.replace(/\r\n?/g, "\n"));
}

function decodeText(bytes: Uint8Array): string {
  if (Buffer.from(bytes.subarray(0, 4)).toString("latin1") === "\0asm") {
    throw invalid(
      "This is a Wasm module, not a job",
      "Run it with `dunlin run`, or send it to /api/v1/run as -F module=@FILE.",
    );
  }
  const [first, second] = bytes;
  const isLittle = (first === 0xff && second === 0xfe) || (first !== 0 && second === 0);
  const isBig = (first === 0xfe && second === 0xff) || (first === 0 && second !== 0);
  try {
    const text = new TextDecoder(isLittle || isBig ? "utf-16le" : "utf-8", { fatal: true }).decode(
      isBig ? Buffer.from(bytes).swap16() : bytes,
    );
    if (!text.includes("\0")) return text;
  } catch {
    // Reported below, together with binary files that happen to decode.
  }
  throw invalid("The file is not UTF-8 or UTF-16 text", "Send JSON or YAML, saved as UTF-8.");
}

function parseJson(text: string): unknown {
  const numbersAsText = quoteNumbers(text);
  try {
    return JSON.parse(numbersAsText);
  } catch {
    // Parsed again as it was sent, so that the error's position is the user's.
  }
  try {
    return JSON.parse(text);
  } catch (error) {
    const [, problem, position] =
      /^(.*?)(?: in JSON)? at position (\d+)/.exec(messageOf(error)) ?? [];
    const where = position ? ` at ${place(text, Number(position))}` : "";
    throw invalid(
      `The JSON is broken${where}: ${problem ?? messageOf(error)}`,
      "Look for a missing quote, comma or bracket, or for a comma before a closing one.",
    );
  }
}

function quoteNumbers(json: string): string {
  const token = /["{}[\],]|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/g;
  let result = "";
  let copied = 0;
  let depth = 0;
  for (let count = 0, match = token.exec(json); match; match = token.exec(json)) {
    const [found] = match;
    if (found === '"') token.lastIndex = endOfString(json, token.lastIndex);
    else if (found === "{" || found === "[") depth++;
    else if (found === "}" || found === "]") depth--;
    else if (found !== ",") {
      result += `${json.slice(copied, match.index)}"${found}"`;
      copied = token.lastIndex;
    }
    checkSize(depth, ++count);
  }
  return result + json.slice(copied);
}

function endOfString(json: string, start: number): number {
  for (let at = json.indexOf('"', start); at >= 0; at = json.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (json[at - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return at + 1;
  }
  return json.length;
}

function parseYaml(text: string): unknown {
  checkYamlSize(text.length, text.split("\n", YAML_LINES_MAX + 1).length);
  const composer = new Composer({
    schema: "failsafe",
    customTags: ["null"] satisfies Tags,
    merge: true,
    logLevel: "silent",
  });
  const documents = [...composer.compose(boundedTokens(text))];
  const [error] = documents.flatMap(({ errors }) => errors);
  if (error) {
    throw invalid(
      `The YAML is broken at ${place(text, error.pos[0])}: ${error.message}`,
      slipIn(text) ??
        "Indent with spaces, and quote values that contain a colon or start with a symbol.",
    );
  }
  const values = documents.map(expandAliases).filter((value) => value !== null);
  if (values.length > 1) {
    throw invalid(`The file holds ${values.length} YAML documents`, "Send one at a time.");
  }
  return values[0];
}

/** What often comes along when a job is copied from a page. */
function slipIn(text: string): string | undefined {
  if (/^```/m.test(text)) return "Remove the lines of backticks around it.";
  if (/^\s*\/[/*]/.test(text)) return "JSON has no comments, and YAML's start with #.";
  const noBreakSpace = text.indexOf("\u00a0");
  return noBreakSpace < 0
    ? undefined
    : `Retype the no-break space at ${place(text, noBreakSpace)}.`;
}

/** Stops while parsing, before a huge or deep document has cost any real time. */
function* boundedTokens(text: string): Generator<CST.Token> {
  const parser = new Parser();
  let count = 0;
  let previous = "";
  for (const lexeme of new Lexer().lex(text)) {
    // The library would drop a tag, and `Operator: !=` is one.
    if (previous !== CST.SCALAR && lexeme.startsWith("!") && lexeme !== "!!str") {
      throw invalid(
        `YAML takes ${quote(lexeme)} at ${place(text, parser.offset)} for a tag`,
        "Put a value that starts with ! in quotes.",
      );
    }
    previous = lexeme;
    yield* parser.next(lexeme);
    checkSize(parser.stack.length, ++count);
  }
  yield* parser.end();
}

function expandAliases(document: Document.Parsed): unknown {
  let value: unknown;
  try {
    value = document.toJS({ maxAliasCount: ALIASES_MAX });
  } catch (error) {
    throw invalid(
      `The YAML's aliases can't be expanded: ${messageOf(error)}`,
      `Define each &anchor before its *alias, and use at most ${ALIASES_MAX} aliases.`,
    );
  }
  // An alias can point at its own parent, or repeat a large value.
  let count = 0;
  let length = 0;
  const visit = (node: unknown, depth: number): void => {
    checkSize(depth, ++count);
    if (typeof node === "string") length += node.length;
    if (typeof node !== "object" || node === null) return;
    for (const child of Object.entries(node).flat()) visit(child, depth + 1);
  };
  visit(value, 0);
  checkYamlSize(length, 0);
  return value;
}

function checkYamlSize(length: number, lines: number): void {
  if (length <= YAML_LENGTH_MAX && lines <= YAML_LINES_MAX) return;
  throw new DunlinError(
    "TooLarge",
    `The YAML comes to more than ${formatBytes(YAML_LENGTH_MAX)} or ${YAML_LINES_MAX} lines`,
    "Send large files beside the job, in a form, and name them with File.",
  );
}

function checkSize(depth: number, tokens: number): void {
  if (depth > NESTING_MAX) {
    throw invalid(
      `The document is nested more than ${NESTING_MAX} levels deep`,
      "Look for unclosed brackets, or for an alias that contains itself.",
    );
  }
  if (tokens > TOKENS_MAX) {
    throw new DunlinError(
      "TooLarge",
      `The document has more than ${TOKENS_MAX} keys, values and marks`,
      "Pass bulk data as an input file.",
    );
  }
}

function place(text: string, offset: number): string {
  const lines = text.slice(0, offset).split("\n");
  return `line ${lines.length}, column ${(lines.at(-1)?.length ?? 0) + 1}`;
}
