import type { RE2JS } from "re2js";
import { quote } from "../../../../../../core/base/messages.ts";
import { invalidQuery } from "../errors.ts";
import { compilePattern } from "../pattern.ts";
import type { Lines } from "./lines.ts";
import { ABSENT, Records, UNTYPED } from "./records.ts";

/** Returns a function that splits a log's lines into the pattern's named groups. */
export function splitterFor(pattern: string): (lines: Lines) => Records {
  const expression = compilePattern(pattern);
  const groups = Object.entries(expression.namedGroups() as Record<string, number>);
  if (groups.length === 0)
    throw invalidQuery(
      `The Pattern ${quote(pattern)} has no named group`,
      "Write each column like (?<status>\\d+).",
    );
  groups.sort(([, a], [, b]) => a - b);
  return (lines) => new PatternRecords(lines, expression, groups);
}

class PatternRecords extends Records {
  readonly #expression: RE2JS;
  readonly #groups: number[];

  constructor(lines: Lines, expression: RE2JS, groups: [name: string, index: number][]) {
    super(lines);
    this.names = groups.map(([name]) => name);
    this.#groups = groups.map(([, index]) => index);
    this.#expression = expression;
  }

  next(): boolean {
    const { lines } = this;
    while (lines.hasLine()) {
      lines.skipZeros();
      const { bytes, at, line } = lines;
      const end = lines.takeLine();
      if (at === end) continue;
      const matcher = this.#expression.matcher(bytes.subarray(at, end));
      if (!matcher.find()) {
        lines.onUnreadable(line, "The line does not match the table's Pattern");
        continue;
      }
      this.bytes = bytes;
      this.line = line;
      for (const [field, group] of this.#groups.entries()) {
        const start = matcher.start(group);
        this.tags[field] = start < 0 ? ABSENT : UNTYPED;
        this.starts[field] = at + start;
        this.ends[field] = at + matcher.end(group);
      }
      return true;
    }
    return false;
  }
}
