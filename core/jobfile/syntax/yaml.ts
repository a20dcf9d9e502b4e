import {
  Composer,
  CST,
  type Document,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  Parser,
  type Tags,
  visit,
  type YAMLError,
} from "yaml";
import { DunlinError, invalid, messageOf } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";
import { type DocumentError, type Path, placeAt, wrongText } from "../../base/problems.ts";
import { formatBytes, MiB } from "../../base/units.ts";
import { checkSize, entryFor, type Parsed } from "./parsed.ts";

const ALIASES_MAX = 100;

/** YAML is slow to parse. An alias counts as the value that it stands for. */
const YAML_LENGTH_MAX = 8 * MiB;
const YAML_LINES_MAX = 120_000;

/** Parses a text, and leaves out its empty documents. */
export function parseYaml(text: string): Parsed[] {
  checkYamlSize(text.length, text.split("\n", YAML_LINES_MAX + 1).length);
  const composer = new Composer({
    schema: "failsafe",
    customTags: ["null"] satisfies Tags,
    merge: true,
    logLevel: "silent",
  });
  const documents = [...composer.compose(boundedTokens(text))];
  const [error] = documents.flatMap(({ errors }) => errors);
  if (error) throw explain(text, error);
  return documents
    .map((document): Parsed => {
      checkCommas(text, document);
      return {
        value: expandAliases(document),
        placeOf: (path) => placeAt(text, offsetOf(document, path)),
      };
    })
    .filter(({ value }) => value !== null);
}

/** Explains a syntax error. Debris from copying a job off a web page is checked for first. */
function explain(text: string, { message, pos }: YAMLError): DocumentError {
  const mistakes: [RegExp, string][] = [
    [/^```/m, "Remove the lines of backticks around it."],
    [/(?<=^\s{0,80})\/[/*]/, "JSON has no comments, and YAML's start with #."],
    [/\u00a0/, "Retype the no-break space there."],
  ];
  const [
    mistake,
    hint = "Indent with spaces, and quote values that contain a colon or start with a symbol.",
  ] = mistakes.find(([pattern]) => pattern.test(text)) ?? [];
  return wrongText(
    placeAt(text, mistake ? text.search(mistake) : pos[0]),
    `The YAML is broken: ${message}`,
    hint,
  );
}

/** In `{version: 1,5}` YAML sees the value 1, and a key 5 that has none. */
function checkCommas(text: string, document: Document.Parsed): void {
  visit(document, {
    Pair(_, { key, value }) {
      const at = value === null && isScalar(key) ? (key.range?.[0] ?? 0) : 0;
      if (!/^\d,\d$/.test(text.slice(Math.max(at - 2, 0), at + 1))) return;
      throw wrongText(
        placeAt(text, at - 1),
        "Between braces, YAML ends a value at a comma",
        "Write the number with a point, like 1.5, or put it in quotes.",
      );
    },
  });
}

function offsetOf({ contents }: Document.Parsed, path: Path): number {
  let node: unknown = contents;
  let offset = contents?.range[0] ?? 0;
  for (const key of path) {
    const pair = isMap(node)
      ? entryFor(node.items, key, (each) => isScalar(each.key) && each.key.value)
      : undefined;
    node = isSeq(node) ? node.items[Number(key)] : pair?.value;
    const start = pair?.key ?? node;
    if (isNode(start)) offset = start.range?.[0] ?? offset;
  }
  return offset;
}

/** Checks the limits during parsing, before a huge or deep document has cost much time. */
function* boundedTokens(text: string): Generator<CST.Token> {
  const parser = new Parser();
  let count = 0;
  let previous = "";
  for (const lexeme of new Lexer().lex(text)) {
    // The library would silently drop a tag, and the value in `Operator: !=` is a tag.
    if (previous !== CST.SCALAR && lexeme.startsWith("!") && lexeme !== "!!str") {
      throw wrongText(
        placeAt(text, parser.offset),
        `YAML takes ${quote(lexeme)} for a tag`,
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
  const measure = (node: unknown, depth: number): void => {
    checkSize(depth, ++count);
    if (typeof node === "string") length += node.length;
    if (typeof node !== "object" || node === null) return;
    for (const child of Object.entries(node).flat()) measure(child, depth + 1);
  };
  measure(value, 0);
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
