import { Cell, type Value } from "../row.ts";
import type { Connection } from "./connection.ts";
import { VALUE_TYPE } from "./sqlite.ts";

const UTF8_AND_DETERMINISTIC = 0x801;

/** The state of an aggregate function for one group. */
export interface Aggregate {
  /** The cells are valid only during the call. */
  step(values: Cell[]): void;
  result(): Value;
}

/** The function gets its arguments as text. If one of them is NULL, so is the result. */
export function defineTextFunction(
  connection: Connection,
  name: string,
  argumentCounts: number[],
  call: (texts: string[]) => Value,
): void {
  const { sqlite } = connection;
  const cell = new Cell();
  const onCall = (context: number, count: number, args: number): void => {
    const texts: string[] = [];
    for (let index = 0; index < count; index++) {
      const value = sqlite.i32(args + 4 * index);
      if (sqlite.c.sqlite3_value_type(value) === VALUE_TYPE.null) return;
      texts.push(sqlite.view(value).toString());
    }
    cell.set(call(texts));
    sqlite.result(context, cell);
  };
  define(connection, name, argumentCounts, [...sqlite.pointersTo([["viii", onCall]]), 0, 0]);
}

export function defineAggregate(
  connection: Connection,
  name: string,
  argumentCounts: number[],
  start: () => Aggregate,
): void {
  const { sqlite } = connection;
  /** SQLite gives each group an address of its own. */
  const groups = new Map<number, { aggregate: Aggregate; values: Cell[] }>();
  const onStep = (context: number, count: number, args: number): void => {
    const address = sqlite.c.sqlite3_aggregate_context(context, 1);
    let group = groups.get(address);
    if (!group) {
      group = { aggregate: start(), values: Array.from({ length: count }, () => new Cell()) };
      groups.set(address, group);
    }
    for (let index = 0; index < count; index++)
      sqlite.read(sqlite.i32(args + 4 * index), group.values[index] as Cell);
    group.aggregate.step(group.values);
  };
  const onEnd = (context: number): void => {
    const [address, cell] = [sqlite.c.sqlite3_aggregate_context(context, 0), new Cell()];
    cell.set(groups.get(address)?.aggregate.result() ?? null);
    groups.delete(address);
    sqlite.result(context, cell);
  };
  const pointers = sqlite.pointersTo([
    ["viii", onStep],
    ["vi", onEnd],
  ]);
  define(connection, name, argumentCounts, [0, ...pointers]);
}

function define(connection: Connection, name: string, counts: number[], pointers: number[]): void {
  const { sqlite, handle } = connection;
  const text = sqlite.newText(name);
  for (const count of counts)
    connection.check(
      sqlite.c.sqlite3_create_function(handle, text, count, UTF8_AND_DETERMINISTIC, 0, ...pointers),
    );
}
