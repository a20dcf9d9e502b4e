import { DunlinError } from "../../base/errors.ts";
import { placeAt, wrongText } from "../../base/problems.ts";
import { KiB } from "../../base/units.ts";
import type { Parsed } from "./parsed.ts";
import { parseYaml } from "./yaml.ts";

const TAB_WIDTHS = [2, 4, 8];
/** A text with tabs is parsed once for each width, so its length is limited. */
const TABBED_LENGTH_MAX = 64 * KiB;

/** YAML forbids indenting with tabs. They are accepted if every width that parses gives the same value. */
export function parseYamlWithTabs(text: string): Parsed[] {
  try {
    return parseYaml(text);
  } catch (error) {
    const firstTab = /^( *)\t/m.exec(text);
    if (!firstTab || text.length > TABBED_LENGTH_MAX) throw error;
    const outcomes = TAB_WIDTHS.map((width) => parseWithWidth(text, width));
    const parses = outcomes.filter((outcome) => Array.isArray(outcome));
    const [first] = parses;
    if (!first) throw error;
    const values = new Set(parses.map((each) => JSON.stringify(each.map(({ value }) => value))));
    // A tab inside a block scalar may be content and not indentation.
    if (values.size === 1 && ![...values].join().includes("\\n ")) return first;
    throw wrongText(
      placeAt(text, firstTab.index + firstTab[0].length - 1),
      "The YAML is indented with tabs, and what it says depends on their width",
      "Indent with spaces.",
    );
  }
}

function parseWithWidth(text: string, width: number): Parsed[] | undefined {
  const typed = text.split("\n");
  const spaced = typed.map((line) => line.replace(/^[ \t]+/, (indent) => widen(indent, width)));
  const growthOf = (line: number): number =>
    (spaced[line - 1]?.length ?? 0) - (typed[line - 1]?.length ?? 0);
  try {
    return parseYaml(spaced.join("\n")).map(({ value, placeOf }) => ({
      value,
      placeOf(path) {
        const place = placeOf(path);
        return place && { line: place.line, column: place.column - growthOf(place.line) };
      },
    }));
  } catch (error) {
    if (error instanceof DunlinError) return undefined;
    throw error;
  }
}

function widen(indent: string, width: number): string {
  let column = 0;
  for (const character of indent) column += character === "\t" ? width - (column % width) : 1;
  return " ".repeat(column);
}
