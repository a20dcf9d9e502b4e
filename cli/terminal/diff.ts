import { diffLines } from "../../core/api/diff-lines.ts";
import type { DiffItem } from "../../core/api/replies/index.ts";
import { escapeControlChars } from "../../core/base/escape-controls.ts";
import type { Line } from "./print.ts";
import { colours, hasColour } from "./table.ts";

const COLOURS_BY_SIGN: Record<string, (text: string) => string> = {
  "-": colours.red,
  "+": colours.green,
  "~": colours.yellow,
  "@": colours.cyan,
};

/** A diff as one block, since it can have more lines than a call has arguments. A terminal gets colours. */
export function colouredDiff(items: readonly DiffItem[], indent = ""): Line[] {
  const lines = diffLines(items).map((line) => {
    // A tab is harmless, and files are indented with it.
    const text = line.split("\t").map(escapeControlChars).join("\t");
    const colour = hasColour() ? COLOURS_BY_SIGN[line.charAt(0)] : undefined;
    return indent + (colour?.(text) ?? text);
  });
  return lines.length > 0 ? [{ escaped: lines.join("\n") }] : [];
}
