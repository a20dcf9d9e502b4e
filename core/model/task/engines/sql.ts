import type { EngineDescriptor } from "./descriptor.ts";

export const TABLE_FORMATS = [
  "csv",
  "tsv",
  "jsonl",
  "parquet",
  "log",
  "sqlite",
  "results",
] as const;
export type TableFormat = (typeof TABLE_FORMATS)[number];

export type ColumnType = "text" | "number";

/** The types that a job can give a column. With `real`, whole numbers are REAL too. */
export const GIVEN_TYPES = ["text", "number", "real"] as const;
export type GivenType = (typeof GIVEN_TYPES)[number];

/**
 * What a column's values are on one node. `text` stays text whatever other values join it, as 007
 * does. `words` are too few to tell names from a sensor's faults. `missing` has only words such as NA.
 */
export const FOUND_TYPES = ["integer", "real", "text", "words", "missing"] as const;

/** The tables that every node has. */
export const NODE_TABLES = ["node_labels", "node_disks", "node_interfaces", "node_usb"] as const;
export type NodeTable = (typeof NODE_TABLES)[number];

export const DEFAULT_MAX_ROWS = 100_000;

/** A table that a query reads. Every option but `Path` is found out from the files if it is absent. */
export interface SqlTable {
  /**
   * A file, a directory or a glob among the task's inputs. The hidden column `_file` has each row's
   * path, so an input that is mounted at the device's own path gives the device's paths.
   */
  Path: string;
  Format?: TableFormat;
  /** The character between the fields of a CSV file. */
  Delimiter?: string;
  /** The decimal mark of a CSV file. The other mark may then separate thousands. */
  Decimal?: "." | ",";
  /** The line of a CSV file that names the columns, from 1. With 0, there is none. */
  Header?: number;
  /** The names of the columns of CSV files that have no header. */
  Columns?: string[];
  /** The types of some of the columns, by name. */
  Types?: Record<string, GivenType>;
  /** The encoding of text files that have no byte-order mark, if it is not UTF-8. */
  Encoding?: string;
  /** A regular expression for the lines of a log. Each named group becomes a column. */
  Pattern?: string;
  /** The table or view in an SQLite database, if it has several and none has this table's name. */
  Table?: string;
}

export interface SqlParams {
  /** One statement that only reads. */
  Query: string;
  /** A job may give a table as its path alone. */
  Tables: Record<string, SqlTable>;
  /** The query fails if it has more rows than this, or than {@link DEFAULT_MAX_ROWS}. */
  MaxRows?: number;
  /** The statement is compiled and not run. The orchestrator checks queries so; a job can't set it. */
  CompileOnly?: true;
}

/**
 * A value in a row. A REAL is always written with a point or an exponent, and an INTEGER never is.
 * What JSON can't hold is an object: an INTEGER beyond 2^53 in decimal, an infinity, or a BLOB in
 * base64.
 */
export type SqlValue =
  | null
  | number
  | string
  | { Integer: string }
  | { Real: "Infinity" | "-Infinity" }
  | { Blob: string };

/**
 * A query's stdout is JSON Lines: a `SqlHead`, an array of `SqlValue` for each row, and a `SqlEnd`.
 * Output without its end is no answer. A query that fails ends with a failure that has a message
 * and a hint, with the code `InvalidQuery` unless a limit or the node is the cause.
 */
export interface SqlHead {
  Columns: string[];
}

export interface SqlEnd {
  Rows: number;
  /** The rows of the tables that could not be read. Only the first few are listed. */
  Unreadable: { Count: number; Examples: UnreadableRow[] };
  /** The columns of text files that the query read, unless they had no value. */
  Types?: FoundType[];
}

export interface FoundType {
  Table: string;
  Column: string;
  Type: (typeof FOUND_TYPES)[number];
  /** A value that is not a number. */
  Example?: { File: string; Line: number; Text: string };
}

export interface UnreadableRow {
  File: string;
  Line: number;
  Reason: string;
}

/**
 * A file of the format `results` has, for each node, this line and then the node's stdout unchanged.
 * Its table has the columns `node`, then the query's own, then `labels` as JSON. A name that is taken
 * gets the suffix `:1`. The query fails if the nodes' columns differ, or if an output lacks its end.
 * The nodes' unreadable rows are not counted again.
 */
export interface ResultsOfNode {
  Node: string;
  Labels: Record<string, string>;
}

/** SQLite ignores the case of ASCII letters in names. */
export function nameKey(name: string): string {
  return name.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

/** The part of a table's path before its first wildcard. That file or directory must be an input. */
export function globBaseOf(path: string): string {
  const wildcard = path.search(/[*?[{]/);
  return wildcard < 0 ? path : path.slice(0, path.lastIndexOf("/", wildcard)) || "/";
}

export const SQL: EngineDescriptor<SqlParams> = {
  sandbox: "runner",
  defaults: { CPU: "100m", Memory: "128MiB" },
  setup: "an upgrade",
};
