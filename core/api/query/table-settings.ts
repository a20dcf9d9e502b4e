import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/messages.ts";

const SETTING = /^([^.=]+)(?:\.([^.=]+)(?:\.([^=]+))?)?=(.+)$/s;

/**
 * Reads `NAME=PATH`, `NAME.OPTION=VALUE` and `NAME.Types.COLUMN=TYPE` into a request's `Tables`.
 * The orchestrator checks the options and their values.
 */
export function tablesFrom(settings: readonly string[]): Record<string, object> {
  const tables = new Map<string, Map<string, unknown>>();
  for (const setting of settings) {
    const [, name, typed = "Path", column, value = ""] = SETTING.exec(setting) ?? [];
    const option = typed.charAt(0).toUpperCase() + typed.slice(1).toLowerCase();
    if (name === undefined || (option === "Types") !== (column !== undefined))
      throw invalid(
        `${quote(setting)} is not a table or one of its options`,
        "Write it like readings=/var/lib/sensors/*.csv, readings.Decimal=, or readings.Types.id=text.",
      );
    const table = tables.get(name) ?? new Map<string, unknown>();
    tables.set(name, table);
    if (column !== undefined)
      table.set(option, { ...(table.get(option) as object), [column]: value });
    else if (table.has(option))
      throw invalid(
        `The ${option} of the table ${quote(name)} is given twice`,
        "Keep one of them. A table can read several files through a glob, such as /data/{a,b}.csv.",
      );
    else
      table.set(option, option === "Columns" ? value.split(",").map((each) => each.trim()) : value);
  }
  return Object.fromEntries([...tables].map(([name, table]) => [name, Object.fromEntries(table)]));
}
