import { Document, Scalar, visit } from "yaml";
import { escapeControlChars, escapeControls } from "../../core/base/escape-controls.ts";
import { type Line, print, printStderr } from "./print.ts";
import { type SparseRow, sparseTable } from "./table.ts";

export interface OutputFlags {
  output: "table" | "json" | "yaml";
}

/** As YAML if that is asked for, and otherwise as JSON. In a stream, each is one line or one document. */
export function printData(
  { output }: OutputFlags,
  value: unknown,
  { isStream = false } = {},
): void {
  const text =
    output === "yaml"
      ? (isStream ? "---\n" : "") + yamlOf(value)
      : JSON.stringify(value, null, isStream ? 0 : 2);
  print({ painted: escapeControls(text) });
}

function yamlOf(value: unknown): string {
  const document = new Document(value, { aliasDuplicateObjects: false, compat: "yaml-1.1" });
  visit(document, {
    Scalar(_, node) {
      // Only between double quotes can a character be escaped.
      if (typeof node.value === "string" && escapeControlChars(node.value) !== node.value)
        node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document.toString({ lineWidth: 0 }).trimEnd();
}

/** The lines for a person, or the value for a program. */
export function answer(flags: OutputFlags, value: unknown, ...lines: Line[]): void {
  if (flags.output === "table") print(...lines);
  else printData(flags, value);
}

export function printList<Item>(
  flags: OutputFlags,
  items: Item[],
  { none, header, rowOf }: { none: string; header: string[]; rowOf(item: Item): SparseRow },
): void {
  if (flags.output !== "table") printData(flags, items);
  else if (items.length === 0) printStderr(none);
  else print(...sparseTable(header, items.map(rowOf)));
}
