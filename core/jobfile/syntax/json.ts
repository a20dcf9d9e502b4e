import * as jsonc from "jsonc-parser";
import { DunlinError } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";
import { type Path, placeAt, wrongText } from "../../base/problems.ts";
import { checkSize, entryFor, type Parsed } from "./parsed.ts";

/**
 * The scanner allocates about 40 bytes for each escape and each blank in a run. The limit is
 * twice what the largest upload needs as base64 with its slashes and line breaks escaped.
 */
const ESCAPES_AND_BLANKS_MAX = 4_000_000;

interface JsonNode {
  /** Where the node's key starts, or where its value starts if it has no key. */
  offset: number;
  value?: unknown;
  children: Map<PropertyKey, JsonNode>;
}

/** Unlike `JSON.parse`, this keeps numbers as typed, refuses a repeated key and gives positions. */
export function parseJson(text: string): Parsed {
  checkEscapesAndBlanks(text);
  const root: JsonNode = { offset: 0, children: new Map() };
  const open: JsonNode[] = [];
  let property: JsonNode | undefined;
  let tokens = 0;

  const add = (offset: number, key?: string): JsonNode => {
    const node: JsonNode = { offset, children: new Map() };
    const { children } = open.at(-1) ?? root;
    if (key !== undefined && children.has(key))
      throw wrongText(placeAt(text, offset), `${quote(key)} is given twice`, "Keep one of them.");
    children.set(key ?? children.size, node);
    return node;
  };
  const startValue = (offset: number): JsonNode => {
    const node = property ?? add(offset);
    property = undefined;
    return node;
  };
  const begin = (offset: number): void => checkSize(open.push(startValue(offset)), ++tokens);
  const end = (build: (entries: [PropertyKey, unknown][]) => unknown) => (): void => {
    const node = open.pop() ?? root;
    node.value = build([...node.children].map(([key, { value }]) => [key, value]));
  };

  const visitor: jsonc.JSONVisitor = {
    onObjectBegin: begin,
    onArrayBegin: begin,
    onObjectEnd: end(Object.fromEntries),
    onArrayEnd: end((entries) => entries.map(([, value]) => value)),
    onSeparator: () => checkSize(open.length, ++tokens),
    onObjectProperty(key, offset) {
      property = add(offset, key);
    },
    onLiteralValue(value, offset, length) {
      checkSize(open.length, ++tokens);
      startValue(offset).value =
        typeof value === "number" ? text.slice(offset, offset + length) : value;
    },
    onError(code, offset) {
      throw syntaxError(text, code, offset);
    },
  };
  jsonc.visit(text, visitor, { disallowComments: true });
  return {
    value: root.children.get(0)?.value,
    placeOf: (path) => placeAt(text, offsetOf(root, [0, ...path])),
  };
}

function offsetOf(node: JsonNode, [key, ...rest]: Path): number {
  const entry = key === undefined ? undefined : entryFor([...node.children], key, ([name]) => name);
  return entry ? offsetOf(entry[1], rest) : node.offset;
}

function syntaxError(text: string, code: jsonc.ParseErrorCode, offset: number): DunlinError {
  const name = jsonc.printParseErrorCode(code);
  return wrongText(
    placeAt(text, offset),
    `The JSON is broken: ${name.replace(/\B[A-Z]/g, " $&").toLowerCase()}`,
    name.includes("Comment")
      ? "JSON has no comments."
      : "Look for a missing quote, comma or bracket, or for a comma before a closing one.",
  );
}

function checkEscapesAndBlanks(text: string): void {
  const costly = /\\.|\s(?=\s)/g;
  for (let count = 1; costly.test(text); count++) {
    if (count <= ESCAPES_AND_BLANKS_MAX) continue;
    throw new DunlinError(
      "TooLarge",
      `The JSON has more than ${ESCAPES_AND_BLANKS_MAX} escapes and repeated blanks`,
      "Send large files beside the job, in a form, and name them with File.",
    );
  }
}
