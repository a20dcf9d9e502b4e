import type { SqlEnd, UnreadableRow } from "../../../../../../core/model/task/engines/sql.ts";
import type { OnUnreadable } from "../text/lines.ts";

const EXAMPLES_MAX = 5;

/** Counts the rows that can't be read. A row that several scans pass counts once. */
export class Unreadable {
  readonly #counts = new Map<object, number>();
  readonly #examples: UnreadableRow[] = [];

  /** Returns the counter for one scan of a table's file. */
  counterFor(file: { path: string }): OnUnreadable {
    let count = 0;
    return (Line, Reason) => {
      if (++count <= (this.#counts.get(file) ?? 0)) return;
      this.#counts.set(file, count);
      if (this.#examples.length < EXAMPLES_MAX)
        this.#examples.push({ File: file.path, Line, Reason });
    };
  }

  summary(): SqlEnd["Unreadable"] {
    const Count = [...this.#counts.values()].reduce((sum, count) => sum + count, 0);
    return { Count, Examples: this.#examples };
  }
}
