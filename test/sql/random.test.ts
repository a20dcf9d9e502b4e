// Seeded random tables, saved in every format, must answer random queries as native SQLite does.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { directoryWith, native, useSql } from "../support/sql.ts";

const query = useSql();
// SQL_SEEDS=100 tries more.
const SEEDS = Array.from({ length: Number(process.env.SQL_SEEDS ?? 8) }, (_, at) => at + 1);
const QUERIES = 25;
const TYPES = { id: "INTEGER", code: "TEXT", name: "TEXT", n: "INTEGER", x: "REAL" };
const PARQUET_TYPES = { INTEGER: "INT32", TEXT: "STRING", REAL: "DOUBLE" };
const NAMES = ["a", "B", "b", "é", "x, y", 'say "hi"', "two\nlines", "a;b", "日本", "it's", "z z"];

function diceOf(seed) {
  let state = seed * 7919 + 13;
  const below = (limit) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % limit;
  };
  const shuffled = (items) =>
    items
      .map((item) => [below(1000), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
  return { below, shuffled, pick: (items) => items[below(items.length)] };
}

/** Quarters add up exactly, in any order. */
function rowsOf({ below, pick }, count) {
  const orNull = (value) => (below(8) === 0 ? null : value);
  const rest = Array.from({ length: count }, (_, at) => ({
    id: at + 1,
    code: orNull(String(below(120)).padStart(3, "0")),
    name: orNull(pick(NAMES)),
    n: orNull(below(21) - 10),
    // Some tables have their fractions only below the rows that are sampled.
    x: orNull((below(4000) - 2000) / (count > 2000 && at < 2100 ? 1 : 4)),
  }));
  return [...rest, { id: 0, code: "007", name: "a", n: 0, x: 0.25 }];
}

const literal = (value) =>
  typeof value === "string" ? `'${value.replaceAll("'", "''")}'` : String(value);

function inserting(table, rows, columns = Object.keys(TYPES)) {
  const values = rows.map(
    (row) => `INSERT INTO ${table} VALUES (${columns.map((each) => literal(row[each]))});`,
  );
  return `CREATE TABLE ${table} (${columns.map((each) => `${each} ${TYPES[each]}`)});
    BEGIN; ${values.join("\n")} COMMIT; CREATE INDEX ${table}_n ON ${table} (n);`;
}

function csvOf({ pick }, rows, columns) {
  const delimiter = pick([",", ";", "\t"]);
  const field = (value) => {
    if (typeof value === "number") return String(value).replace(".", delimiter === ";" ? "," : ".");
    return /[",;\n]/.test(value ?? "") ? `"${value.replaceAll('"', '""')}"` : (value ?? "");
  };
  const lines = [columns, ...rows.map((row) => columns.map((each) => row[each]))];
  const end = pick(["\n", "\r\n"]);
  const top = pick(["", "\ufeff", `Readings${end}${end}`]);
  return top + lines.map((line) => line.map(field).join(delimiter) + end).join("");
}

/** Spreads the rows over two files, each with its own order of columns. */
function save(dice, directory, table, rows, format) {
  const cut = dice.pick([1, dice.below(rows.length) + 1, rows.length, rows.length]);
  for (const [index, part] of [rows.slice(0, cut), rows.slice(cut)].entries()) {
    const columns = dice.shuffled(Object.keys(TYPES));
    const path = join(directory, `${table}${index}.${format}`);
    if (format === "db") {
      if (part.length === 0) continue;
      native(path, inserting(table, part, columns));
      continue;
    }
    const columnData = columns.map((name) => ({
      name,
      type: PARQUET_TYPES[TYPES[name]],
      data: part.map((row) => row[name]),
    }));
    const content = {
      csv: () => csvOf(dice, part, columns),
      jsonl: () => part.map((row) => `${JSON.stringify(row, columns)}\n`).join(""),
      parquet: () =>
        Buffer.from(parquetWriteBuffer({ columnData, rowGroupSize: 700, pageSize: 1000 })),
    }[format]();
    if (dice.below(3) > 0) writeFileSync(path, content);
    else writeFileSync(`${path}.gz`, gzipSync(content));
  }
}

function statementOf({ below, pick }) {
  const column = (table = "t") => `${table}.${pick(["code", "name", "n", "x"])}`;
  const value = () =>
    pick([below(21) - 10, below(400) / 4, literal(pick(NAMES)), "'007'", "'5'", "NULL"]);
  const comparison = (table) =>
    pick([
      () => `${column(table)} ${pick(["=", "<", ">=", ">", "<=", "<>", "IS"])} ${value()}`,
      () => `${column(table)} IN (${value()}, ${value()})`,
      () => `${column(table)} BETWEEN ${value()} AND ${value()}`,
      () => `${table}.name ${pick(["LIKE 'b%'", "= 'b' COLLATE NOCASE", "IS NOT NULL"])}`,
    ])();
  const filter = (table = "t") =>
    pick([
      "1",
      comparison(table),
      `(${comparison(table)} ${pick(["AND", "OR"])} ${comparison(table)})`,
    ]);
  const key = () => pick([column(), column(), column(), "t.id", "t.n / 3", "lower(t.name)"]);
  const total = () =>
    pick([
      "count(*)",
      `count(DISTINCT ${column()})`,
      "sum(t.x)",
      "sum(t.n)",
      "total(t.x / 2)",
      `min(${column()})`,
      `max(${column()})`,
    ]);
  const way = () => pick(["", "DESC", "NULLS LAST"]);
  const link = () => `${column()} = ${column("u")}`;
  const join = () => pick(["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]);
  return pick([
    () =>
      `SELECT id, code, name, n, x, typeof(x), typeof(code) FROM t WHERE ${filter()} ORDER BY ${column()} ${way()}, id LIMIT 50`,
    () => `SELECT ${key()}, ${total()}, ${total()} FROM t WHERE ${filter()} GROUP BY 1`,
    () => `SELECT ${key()}, ${total()} FROM t WHERE ${filter()} GROUP BY 1 ORDER BY 1 ${way()}`,
    () =>
      `SELECT ${key()}, ${key()}, ${total()} FROM t GROUP BY 1, 2 HAVING count(*) > 1 ORDER BY 1 ${way()}, 2 ${way()}`,
    () =>
      `SELECT t.n, u.n FROM t ${join()} u ON ${link()} WHERE ${filter()} ORDER BY 1 ${way()}, 2 LIMIT 50`,
    () =>
      `SELECT n FROM t WHERE ${filter()} ORDER BY n ${way()} LIMIT ${below(99)} OFFSET ${below(9)}`,
    () => `SELECT DISTINCT ${column()} FROM t WHERE ${filter()} ORDER BY 1`,
    () =>
      `SELECT count(*), sum(t.id), sum(u.id) FROM t ${join()} u ON ${pick([link(), `${link()} OR ${link()}`, `${link()} AND ${filter("u")}`, comparison("u")])} WHERE ${filter()}`,
    () =>
      `SELECT ${key()}, count(u.id), ${total()} FROM t ${join()} u ON ${link()} GROUP BY 1 ORDER BY 1`,
    () =>
      `SELECT id, (SELECT ${total()} FROM t WHERE ${pick([link(), "t.n < u.n"])} GROUP BY t.name ORDER BY t.name) FROM u ORDER BY id`,
    () =>
      `SELECT id, sum(x) OVER (PARTITION BY ${column()} ORDER BY id) FROM t WHERE ${filter()} ORDER BY id DESC LIMIT 50`,
    () => `WITH m AS MATERIALIZED (SELECT x, n FROM t) SELECT total(x / 8), total(n / 8) FROM m`,
    () =>
      `SELECT ${column()} FROM t GROUP BY 1 ${pick(["UNION", "EXCEPT", "INTERSECT"])} SELECT ${column("u")} FROM u ORDER BY 1`,
  ])();
}

/** sqlite3 prints each row as an object, whose keys may repeat. */
function nativeRows(database, statement) {
  const lines = native(database, `.mode json\n${statement};`).split("\n").filter(Boolean);
  const token = /"(?:[^"\\]|\\.)*":("(?:[^"\\]|\\.)*"|[^,}]+)/g;
  return lines.map((line) =>
    [...line.matchAll(token)].map(([, value]) => JSON.parse(value) ?? null),
  );
}

test.for(SEEDS)("the tables and queries of seed %i", async (seed) => {
  const dice = diceOf(seed);
  const [directory, database] = [directoryWith({}), join(directoryWith({}), "all.db")];
  const formats = ["csv", "jsonl", "parquet", "db"];
  const tables = { t: rowsOf(dice, seed % 8 < 4 ? 200 : 2500), u: rowsOf(dice, 30) };
  for (const [name, rows] of Object.entries(tables)) {
    native(database, inserting(name, rows));
    save(dice, directory, name, rows, name === "t" ? formats[seed % 4] : dice.pick(formats));
  }
  for (let count = 0; count < QUERIES; count++) {
    const statement = statementOf(dice);
    const ask = (Types) =>
      query(statement, directory, {
        Tables: { t: { Path: "/in/t*", Types }, u: { Path: "/in/u*", Types } },
      });
    const first = await ask();
    const isRefused = /compares it with a number/.test(first.message);
    const { rows, message, unreadable } = isRefused
      ? await ask({ code: "text", name: "text" })
      : first;
    expect(message ?? rows, statement).toEqual(nativeRows(database, statement));
    expect(unreadable.Count).toBe(0);
  }
});
