import { quote } from "../../../../../../core/base/messages.ts";
import { invalidQuery } from "../errors.ts";
import { BIG_INTEGER, BLOB, type Cell, INTEGER, NULL, REAL } from "../row.ts";
import type { Connection } from "../sqlite/connection.ts";
import { defineAggregate } from "../sqlite/functions.ts";
import { DEFAULT_ERROR, Sketch } from "./sketch.ts";

/** Defines `sketch` and `quantile`. Both take numbers and sketches, and ignore NULL. */
export function defineQuantiles(connection: Connection): void {
  defineAggregate(connection, "sketch", [1, 2], () => {
    let sketch: Sketch | undefined;
    return {
      step([value, error]) {
        sketch = withValue(sketch, value as Cell, error ? numberOf(error) : DEFAULT_ERROR);
      },
      result: () => sketch?.encode() ?? null,
    };
  });
  defineAggregate(connection, "quantile", [2], () => {
    let sketch: Sketch | undefined;
    let fraction: number | undefined;
    return {
      step([value, wanted]) {
        const given = numberOf(wanted as Cell);
        fraction ??= given;
        if (!(given >= 0 && given <= 1 && given === fraction))
          throw invalidQuery(
            "The second argument of quantile must be one number from 0 to 1",
            "For the 95th percentile, write quantile(x, 0.95).",
          );
        sketch = withValue(sketch, value as Cell, DEFAULT_ERROR);
      },
      result: () => sketch?.quantile(fraction ?? 0) ?? null,
    };
  });
}

function numberOf({ type, number, big }: Cell): number {
  if (type === BIG_INTEGER) return Number(big);
  return type === INTEGER || type === REAL ? number : Number.NaN;
}

function withValue(before: Sketch | undefined, cell: Cell, error: number): Sketch | undefined {
  if (cell.type === NULL) return before;
  const [sketch, number] = [before ?? new Sketch(), numberOf(cell)];
  if (!Number.isNaN(number)) sketch.add(number, error);
  else if (cell.type !== BLOB || !sketch.merge(cell.bytes.subarray(cell.start, cell.end)))
    throw invalidQuery(
      `sketch and quantile take numbers and sketches, and got ${cell.type === BLOB ? "another BLOB" : `the text ${quote(cell.text())}`}`,
      "Convert text with CAST(x AS REAL), or set the column to number in the table's Types.",
    );
  return sketch;
}
