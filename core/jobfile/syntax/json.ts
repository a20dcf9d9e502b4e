import * as jsonc from "jsonc-parser";
import type { Place } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";
import { type Path, placeAt, wrongText } from "../../base/problems.ts";
import { MiB } from "../../base/units.ts";
import { checkSize, entryFor, type Parsed } from "./parsed.ts";

/** A longer text was written by a program, and is not worth a second, slower reading. */
const TYPED_LENGTH_MAX = 1 * MiB;

const BROKEN_HINT =
  "Look for a missing quote, comma or bracket, or for a comma before a closing one.";

export function parseJson(text: string): Parsed {
  const numbersAsText = quoteNumbers(text);
  const isTyped = text.length <= TYPED_LENGTH_MAX;
  if (isTyped) checkSyntax(text);
  try {
    return {
      value: JSON.parse(numbersAsText),
      placeOf: (path) => (isTyped ? placeOf(text, path) : undefined),
    };
  } catch {
    checkSyntax(text);
    throw wrongText(placeAt(text, 0), "The JSON is broken", BROKEN_HINT);
  }
}

/** `JSON.parse` gives no place in some runtimes, and lets the last of two equal keys win. */
function checkSyntax(text: string): void {
  const keys: Set<string>[] = [];
  jsonc.visit(
    text,
    {
      onObjectBegin: () => void keys.push(new Set()),
      onObjectEnd: () => void keys.pop(),
      onObjectProperty(key, offset) {
        if (keys.at(-1)?.has(key))
          throw wrongText(
            placeAt(text, offset),
            `${quote(key)} is given twice`,
            "Keep one of them.",
          );
        keys.at(-1)?.add(key);
      },
      onError(code, offset) {
        const problem = jsonc
          .printParseErrorCode(code)
          .replace(/\B[A-Z]/g, " $&")
          .toLowerCase();
        const hint = problem.includes("comment") ? "JSON has no comments." : BROKEN_HINT;
        throw wrongText(placeAt(text, offset), `The JSON is broken: ${problem}`, hint);
      },
    },
    { disallowComments: true },
  );
}

function placeOf(text: string, path: Path): Place {
  let node: jsonc.Node | undefined = jsonc.parseTree(text);
  let offset = node?.offset ?? 0;
  for (const key of path) {
    const children = node?.children ?? [];
    const isList = node?.type === "array";
    const entry = isList
      ? children[Number(key)]
      : entryFor(children, key, (property) => property.children?.[0]?.value);
    offset = entry?.offset ?? offset;
    node = isList ? entry : entry?.children?.[1];
  }
  return placeAt(text, offset);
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
