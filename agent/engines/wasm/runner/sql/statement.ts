import type { RunError } from "../../../../../core/base/failure.ts";
import { intendedWord, listSome } from "../../../../../core/base/messages.ts";
import { NODE_TABLES } from "../../../../../core/model/task/engines/sql.ts";
import { invalidQuery } from "./errors.ts";
import type { Table } from "./row.ts";
import type { Connection, SqliteError, Statement } from "./sqlite/connection.ts";

/** The authorizer's codes for SELECT, for reading a column, for a function and for recursion. */
const READING_ACTIONS = [21, 20, 31, 33];
const [ALLOW, DENY] = [0, 1];
const LIMIT_ATTACHED = 7;

/** Compiles a job's query, which must be one statement that only reads. */
export function prepareQuery(connection: Connection, query: string): Statement {
  const { sqlite, handle } = connection;
  const { c } = sqlite;
  let wasDenied = false;
  const authorize = (_: number, action: number): number => {
    wasDenied ||= !READING_ACTIONS.includes(action);
    return wasDenied ? DENY : ALLOW;
  };
  const onlyReads = invalidQuery("A query can only read", "Write one SELECT statement.");
  // A table-valued function changes the schema when it is first used, which the authorizer would deny.
  for (const name of new Set(query.toLowerCase().match(/\bjsonb?_(each|tree)\b/g)))
    connection.prepare(`SELECT * FROM ${name}('1')`).close();
  c.sqlite3_limit(handle, LIMIT_ATTACHED, 0);
  c.sqlite3_set_authorizer(handle, sqlite.pointersTo([["iiiiiii", authorize]])[0] ?? 0, 0);
  if (query.includes("\0")) throw invalidQuery("The query has a zero byte", "Use char(0).");
  try {
    const statement = connection.prepare(query);
    if (statement.handle === 0)
      throw invalidQuery("The query is empty", "Write a SELECT statement.");
    if (!c.sqlite3_stmt_readonly(statement.handle)) throw onlyReads;
    if (connection.prepare(statement.tail).handle !== 0)
      throw invalidQuery(
        "The query has more than one statement",
        "Join them with UNION ALL or WITH.",
      );
    if (c.sqlite3_bind_parameter_count(statement.handle) > 0)
      throw invalidQuery(
        "The query has a parameter, such as ? or :name",
        "Write the value itself.",
      );
    return statement;
  } catch (error) {
    throw wasDenied ? onlyReads : error;
  }
}

export function missingIn({ message }: SqliteError): { kind?: string; name: string } {
  const [, kind, name = ""] =
    /^no such (table|column): "?(.*?)(" - should this be .*)?$/s.exec(message) ?? [];
  return { kind, name };
}

/** Adds a hint to one of SQLite's errors. */
export function explain(error: SqliteError, tables: Map<string, Table>): RunError {
  const { kind, name: word } = missingIn(error);
  const columns = [...tables.values()].flatMap((table) => table.columns.map(({ name }) => name));
  const known = kind === "table" ? [...tables.keys()] : [...new Set(columns)];
  const intended = intendedWord(
    word.replace(/^\w+\./, ""),
    kind === "table" ? [...known, ...NODE_TABLES] : known,
  );
  let hint = "Queries are in SQLite's dialect of SQL.";
  if (kind && known.length > 0) hint = `The ${kind}s are ${listSome(known, 40)}.`;
  else if (kind === "table")
    hint = `Give the table's files, as in --table ${word}=/var/lib/data/*.csv.`;
  else if (error.message === "no tables specified" && tables.size > 0)
    hint = "The table's files may be empty. Name its columns in place of *.";
  if (intended !== undefined) hint = `Did you mean ${intended}? ${hint}`;
  return invalidQuery(`The query failed: ${error.message}`, hint);
}
