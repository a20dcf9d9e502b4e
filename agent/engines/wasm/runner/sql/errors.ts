import { RunError } from "../../../../../core/base/failure.ts";
import { formatBytes } from "../../../../../core/base/units.ts";

export function invalidQuery(message: string, hint: string): RunError {
  return new RunError("InvalidQuery", message, hint);
}

export function outOfMemory(bytesMax: number): RunError {
  return new RunError(
    "MemoryLimit",
    `The query ran out of memory, with a limit of ${formatBytes(bytesMax)}`,
    "Raise Resources.Memory (--memory).",
  );
}

/** The rows that a table gave may be wrong, so the query must start again. The message names a file. */
export class Restart extends Error {}
