import { nameKey } from "../../../../../../core/model/task/engines/sql.ts";
import type { NodeTableRows } from "../../../runner-protocol.ts";
import { callHost } from "../../../to-host/stdio.ts";
import { scanInTurn, type Table } from "../row.ts";

/** Asks the agent for a built-in table. Returns `undefined` if it has none of that name. */
export function openNodeTable(name: string): Table | undefined {
  const { bytes } = callHost({ op: "readNodeTable", name: nameKey(name) });
  if (!bytes) return undefined;
  const { columns, rows } = JSON.parse(Buffer.from(bytes).toString()) as NodeTableRows;
  return {
    columns: Object.entries(columns).map(([name, type]) => ({ name, type })),
    rowsEstimate: rows.length,
    scan: ({ cells }) =>
      scanInTurn([{ path: "" }], () => {
        const ahead = rows.toReversed();
        return {
          next() {
            const row = ahead.pop();
            for (const [at, value] of row?.entries() ?? [])
              cells[at]?.set(
                typeof value === "number" && Number.isInteger(value) ? BigInt(value) : value,
              );
            return row !== undefined;
          },
          close() {},
        };
      }),
  };
}
