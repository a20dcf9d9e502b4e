import { formatBytes } from "../base/units.ts";
import type { DiffItem, FileSummary } from "./replies/index.ts";

/** A diff as the command, the dashboard and `jobs/diff` show it. Each line starts with its sign. */
export function diffLines(items: readonly DiffItem[]): string[] {
  return items.flatMap(({ Path, Before, After, File, Lines }) => {
    const subject = File?.Name === undefined ? Path : `${Path} (${File.Name})`;
    if (Lines) return [`~ ${subject}`, ...Lines];
    const [before, after] = File
      ? [File.Before, File.After].map((side) => side && describeFile(side))
      : [Before, After].map((side) => (side === undefined ? undefined : JSON.stringify(side)));
    return [
      ...(before === undefined ? [] : [`- ${subject}: ${before}`]),
      ...(after === undefined ? [] : [`+ ${subject}: ${after}`]),
    ];
  });
}

function describeFile({ Size, SHA256 }: FileSummary): string {
  return `${formatBytes(Size)}, sha256:${SHA256}`;
}
