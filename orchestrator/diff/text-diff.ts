import { structuredPatch } from "diff";
import { plural, shortened } from "../../core/base/messages.ts";
import type { Redaction } from "./redaction.ts";

const CONTEXT_LINES = 3;
/** The comparison blocks the event loop, and its time grows with the edits times the lines. */
const EDITS_MAX = 1000;
const COMPARISON_MS_MAX = 500;
const LINES_SHOWN_MAX = 2000;
const LINE_LENGTH_MAX = 1000;

interface Hunk {
  oldStart: number;
  oldLines: number;
  newStart: number;
  newLines: number;
  lines: string[];
}

/** The hunks of a unified diff. The texts are compared as they are, so a changed secret shows as a change. */
export function textDiff(before: string, after: string, redaction: Redaction): string[] {
  const options = { context: CONTEXT_LINES, maxEditLength: EDITS_MAX, timeout: COMPARISON_MS_MAX };
  const hunks = structuredPatch("", "", before, after, "", "", options)?.hunks ?? [
    replacement(before, after),
  ];
  // A carriage return is worth showing only if some lines end without one.
  const lineEnd = [before, after].some((text) => /(?<!\r)\n/.test(text)) ? "\n" : "\r\n";
  const [left = [], right = []] = [before, after].map((text) =>
    redaction.lines(text.split(lineEnd)),
  );
  const lines = hunks.flatMap((hunk) => linesOf(hunk, left, right));
  const leftOut = lines.length - LINES_SHOWN_MAX;
  return [
    ...lines.slice(0, LINES_SHOWN_MAX).map((line) => shortened(line, LINE_LENGTH_MAX)),
    ...(leftOut > 0 ? [`\\ ${plural(leftOut, "more line")}`] : []),
  ];
}

/** Texts that have little in common are shown as one replacing the other. */
function replacement(before: string, after: string): Hunk {
  const signsFor = (text: string, sign: string): string[] =>
    text === "" ? [] : Array.from(text.replace(/\n$/, "").split("\n"), () => sign);
  const [removed, added] = [signsFor(before, "-"), signsFor(after, "+")];
  const lines = [...removed, ...added];
  return { oldStart: 1, oldLines: removed.length, newStart: 1, newLines: added.length, lines };
}

/** Takes only each line's sign from the hunk, and its text from the redacted sides. */
function linesOf(hunk: Hunk, left: string[], right: string[]): string[] {
  let [leftAt, rightAt] = [hunk.oldStart - 1, hunk.newStart - 1];
  const range = (start: number, count: number): string => `${count ? start : start - 1},${count}`;
  return [
    `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`,
    ...hunk.lines.map((line) => {
      if (line[0] === "\\") return line;
      if (line[0] === "-") return `-${left[leftAt++]}`;
      if (line[0] === " ") leftAt++;
      return `${line[0]}${right[rightAt++]}`;
    }),
  ];
}
