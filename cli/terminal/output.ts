import { Document, Scalar, visit } from "yaml";
import type { CheckUpReply } from "../../core/api/replies/index.ts";
import { escapeControlChars, escapeControls } from "../../core/base/escape-controls.ts";
import { type Lines, print, printStderr, sentence } from "./print.ts";
import { type Row, sparseTable, table } from "./table.ts";

export interface OutputFlags {
  output: "table" | "json" | "yaml";
}

/** Prints YAML if it was requested, and otherwise JSON. In a stream, each value is one document or line. */
export function printData(
  { output }: OutputFlags,
  value: unknown,
  { isStream = false } = {},
): void {
  const text =
    output === "yaml"
      ? (isStream ? "---\n" : "") + yamlOf(value)
      : JSON.stringify(value, null, isStream ? 0 : 2);
  print({ escaped: escapeControls(text) });
}

function yamlOf(value: unknown): string {
  const document = new Document(value, { aliasDuplicateObjects: false, compat: "yaml-1.1" });
  visit(document, {
    Scalar(_, node) {
      // YAML can escape a character only between double quotes.
      if (typeof node.value === "string" && escapeControlChars(node.value) !== node.value)
        node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document.toString({ lineWidth: 0 }).trimEnd();
}

/** Prints the lines, or the value if JSON or YAML was requested. */
export function printOutput(flags: OutputFlags, value: unknown, ...lines: Lines): void {
  if (flags.output === "table") print(...lines);
  else printData(flags, value);
}

export function printList<Item>(
  flags: OutputFlags,
  items: Item[],
  whenEmpty: string,
  rowOf: (item: Item) => Row,
): void {
  if (flags.output !== "table") printData(flags, items);
  else if (items.length === 0) printStderr(whenEmpty);
  else print(sparseTable(items.map(rowOf)));
}

/** Prints the doctor's findings, and sets the exit code if one is a problem. */
export function printFindings(flags: OutputFlags, findings: CheckUpReply["Items"]): void {
  const items = findings.map((item) => ({ ...item, Message: sentence(item.Message) }));
  const rows = items.flatMap(({ Check, Status, Message, Fix }) => [
    [Status, Check, Message],
    ...(Fix ? [["", "", `Fix: ${Fix}`]] : []),
  ]);
  printOutput(flags, items, ...table(rows));
  if (items.some(({ Status }) => Status === "problem")) process.exitCode = 1;
}
