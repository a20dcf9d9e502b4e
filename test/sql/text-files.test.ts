import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { directoryWith, useSql } from "../support/sql.ts";

const query = useSql();
const CLEAN = "id,place,value\n007,roof,21.5\n012,café,-3.25\n130,cellar,1234.75\n";
const ROWS = [
  ["007", "roof", 21.5],
  ["012", "café", -3.25],
  ["130", "cellar", 1234.75],
];
const EUROPEAN = CLEAN.replaceAll(",", ";").replaceAll(".", ",");
const JSON_LINES = ROWS.map(
  ([id, place, value]) => `${JSON.stringify({ id, place, value })}\n`,
).join("");
const ALL = "SELECT id, place, value FROM t";
const repeated = (line, count) =>
  Array.from({ length: count }, (_, at) => `${line(at)}\n`).join("");

test.for([
  ["semicolons and decimal commas", EUROPEAN],
  ["separators of thousands", EUROPEAN.replace("1234", "1.234")],
  ["tabs", CLEAN.replaceAll(",", "\t")],
  ["a byte-order mark and CRLF", `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`],
  ["only CR", CLEAN.replaceAll("\n", "\r")],
  ["UTF-16", Buffer.from(`\ufeff${CLEAN}`, "utf16le")],
  ["a title", `Readings of March\n\n${CLEAN}`],
  ["a padded title", `Readings,,\n,,\n${CLEAN}`],
  ["a title as wide as the table", `Readings, Oslo, March\n\n${CLEAN}`],
  ["Excel's hint", `sep=;\n${EUROPEAN}`],
  ["empty rows", CLEAN.replaceAll("5\n", "5\n\n,,\n")],
  ["a rule below the header", CLEAN.replace("\n", "\n,-,--\n")],
  ["a repeated header", CLEAN.replace("130,cellar,1234.75", "value,id,place\n1234.75,130,cellar")],
  ["quotes and spaces", CLEAN.replace(/[^,\n]+/g, ' "$&" ')],
  ["no last line break", CLEAN.trimEnd()],
  [
    "two gzip members",
    Buffer.concat([CLEAN.slice(0, 20), CLEAN.slice(20)].map((each) => gzipSync(each))),
  ],
])("a CSV file with %s reads like a clean one", async ([, content]) => {
  expect(await query(ALL, { "a.csv": content })).toMatchObject({
    rows: ROWS,
    unreadable: { Count: 0 },
  });
});

test.for([
  ["a.txt", CLEAN],
  ["a.CSV.1.gz", gzipSync(EUROPEAN)],
  ["readings", JSON_LINES],
  ["quoted.jsonl", JSON_LINES.replace(/:([-\d.]+)/g, ':"$1"')],
])("the format of %s is found", async ([name, content]) => {
  expect(await query(ALL, { [name]: content })).toMatchObject({ rows: ROWS });
});

test.for([
  ["a.csv", `${CLEAN}131,cel`, 5, /half written/],
  ["a.csv", `${CLEAN}131,cellar,12.`, 5, /half written/],
  ["a.csv", CLEAN.replace("012", "1,2,3,4\n012"), 3, /has 4 fields/],
  ["a.csv", CLEAN.replace("012", '1,"open,3\n012'), 3, /quote/],
  ["a.csv", CLEAN.replace("012", `${"\0".repeat(3)}012`), 3, /zero bytes/],
  ["a.csv", `${CLEAN}Total,,1253.0\n`, 5, /totals/],
  ["a.csv", `${CLEAN}Average,all,417.7\n`, 5, /totals/],
  ["a.csv", `id,value\n001,1.5\n${CLEAN}`, 2, /has 2 fields/],
  ["a.csv.gz", gzipSync(`${CLEAN}131,`).subarray(0, -8), 5, /cut short/],
  ["a.jsonl", `${JSON_LINES}{"id":"131","other":1`, 4, /half written/],
  ["a.jsonl", `starting\n${JSON_LINES}`, 1, /not a JSON object/],
])("a bad row of %s is counted once, with its line (%#)", async ([name, content, Line, reason]) => {
  const answer = await query(`${ALL} WHERE (SELECT count(*) FROM t) = 3`, { [name]: content });
  expect(answer).toMatchObject({
    rows: ROWS,
    unreadable: {
      Count: 1,
      Examples: [{ File: `/in/${name}`, Line, Reason: expect.stringMatching(reason) }],
    },
  });
});

test("a row that is named total is kept", async () => {
  const files = {
    "a.csv": "phase,kwh\nL1,1\ntotal,1\n",
    "b.csv": "phase,kwh\ntotal,\nL1,1\ntotal,1\n",
  };
  expect(await query("SELECT count(*) FROM t", files)).toMatchObject({ rows: [[5]] });
});

test.for([
  ['k,v\na,"1,234"\n', 2, { Decimal: "." }, [1234]],
  ["k;v\na;1.234\n", 2, { Decimal: "." }, [1.234]],
  ["k,v\na,1.5\nb,ERR\n", 3, { Types: { v: "number" } }, [1.5]],
  ["k,v\na,1.5\nb,ERR\n", 3, { Types: { v: "text" } }, ["1.5", "ERR"]],
  ["k,v\na,05\nb,5.5\n", 2, { Types: { v: "number" } }, [5, 5.5]],
  ["a,1\nb,2\n", 1, { Columns: ["k", "v"] }, [1, 2]],
  ["v,2024\na,1\n", 1, { Header: 1 }, ["a"]],
  [Buffer.from("k,v\na,é\n", "latin1"), 2, { Encoding: "windows-1252" }, ["é"]],
])(
  "what is ambiguous names its line, and an option settles it (%#)",
  async ([content, line, table, values]) => {
    const files = { "a.csv": content };
    const { message, hint } = await query("SELECT v FROM t", files);
    expect(message).toContain(`/in/a.csv, line ${line}:`);
    expect(hint).toContain(Object.keys(table)[0]);
    expect((await query("SELECT v FROM t", files, { table })).rows.flat()).toEqual(values);
  },
);

test.for([
  ["v > 9", "08\n09\n10\n23", "CAST(v AS REAL) > 9", 2],
  ["v = 9", "08\n09\n10\n23", "v = '09'", 1],
  ["v BETWEEN 6 AND 200", "5%\n60%\n100%", "CAST(v AS REAL) BETWEEN 6 AND 200", 2],
  ["unixepoch(v) > 0", "31.01.2024 10:00", "v LIKE '%.2024 %'", 1],
  ["v >= '2024-01-01'", "1/31/2024", "v = '1/31/2024'", 1],
])(
  "text is not silently taken for a number or a date in %s",
  async ([wrong, values, right, count]) => {
    const files = { "a.csv": `v\n${values}\n` };
    const where = (filter, table) =>
      query(`SELECT count(*) FROM t WHERE ${filter}`, files, { table });
    expect(await where(wrong)).toMatchObject({
      message: expect.stringContaining("/in/a.csv, line 2:"),
      hint: expect.stringContaining("Types"),
    });
    expect((await where(right)).rows).toEqual([[count]]);
    expect((await where(wrong, { Types: { v: "text" } })).rows).toHaveLength(1);
  },
);

test("a fraction far below padded numbers is noticed", async () => {
  const files = { "a.csv": `v\n${repeated(() => "05", 5000)}5.5\n` };
  expect((await query("SELECT max(v) FROM t", files)).message).toMatch(/line 2: .*fractions/);
});

test("keys of one object that differ only in case are two columns", async () => {
  const files = { "a.jsonl": '{"t":1,"T":2,"n":3}\n{"T":5,"N":6,"t":4}\n' };
  expect(await query("SELECT * FROM t", files)).toMatchObject({
    columns: ["t", "T:1", "n"],
    rows: [
      [1, 2, 3],
      [4, 5, 6],
    ],
  });
});

test("a column's type follows from rows far below the first, and from other files", async () => {
  const csv = `id,n\n${repeated((at) => `${at + 1},1`, 5000)}007,0.5\n`;
  const late = await query("SELECT min(id), typeof(max(id)), sum(n / 2) FROM t", { "a.csv": csv });
  expect(late).toMatchObject({ rows: [["007", "text", 2500.25]] });
  const two = await query("SELECT id, _file FROM t", {
    "a.csv": "id\n12\n",
    "b.csv": "x,ID\na,007\n",
  });
  expect(two.rows).toEqual([
    ["12", "/in/a.csv"],
    ["007", "/in/b.csv"],
  ]);
  const jsonl = `${repeated(() => '{"a":1}', 5000)}{"a":1,"b":{"c":[true]}}\n`;
  expect((await query("SELECT max(b ->> '$.c[0]') FROM t", { "a.jsonl": jsonl })).rows).toEqual([
    [1],
  ]);
  expect((await query("SELECT * FROM t", { "a.jsonl": jsonl })).columns).toEqual(["a", "b"]);
});

test("a long answer is not begun before its types and its order are certain", async () => {
  const csv = `id,note\n${repeated((at) => `${at + 1},${"x".repeat(200)}`, 30_000)}007,y\n`;
  const { rows } = await query(
    "SELECT id, note FROM t UNION ALL SELECT id, count(*) FROM t GROUP BY id",
    { "a.csv": csv },
  );
  expect([rows.length, rows[0][0], rows[30_001]]).toEqual([60_002, "1", ["007", 1]]);
});

test("an empty file has no rows", async () => {
  const answer = await query("SELECT count(*), sum(t.value), max(id) FROM t", {
    "a.csv": "",
    "b.jsonl": "\n",
  });
  expect(answer).toMatchObject({ rows: [[0, null, null]] });
});

test("a glob descends, and a file with two names is read once", async () => {
  const directory = directoryWith({
    "a.csv": CLEAN,
    "x/y/b.csv": CLEAN,
    "x/c.tmp": "",
    ".d.csv": CLEAN,
  });
  symlinkSync("a.csv", join(directory, "0-latest.csv"));
  const { rows } = await query("SELECT _file, count(*) FROM t GROUP BY 1", directory, {
    table: { Path: "/in/**/*.csv" },
  });
  expect(rows).toEqual([
    ["/in/a.csv", 3],
    ["/in/x/y/b.csv", 3],
  ]);
});

test.for([
  [{ "a.json": '[\n  {"a": 1}\n]\n' }, /one JSON document/],
  [{ "a.xlsx": "PK\x03\x04" }, /Excel/],
  [
    { "a.csv": CLEAN, "b.log": "started\n" },
    /a.csv has the format csv, and .*b.log has the format log/,
  ],
])("files that are no table are refused by name (%#)", async ([files, message]) => {
  expect((await query("SELECT count(*) FROM t", files)).message).toMatch(message);
});

test("a log has a row for each line, or a column for each group of its pattern", async () => {
  const files = {
    syslog: Buffer.concat([Buffer.from("é up, 007 9\r\n\nbad "), Buffer.of(255)]),
    "syslog.2.gz": gzipSync("b down, 010 10\n"),
  };
  expect((await query("SELECT * FROM t", files)).rows).toEqual([
    ["é up, 007 9", 1],
    ["", 2],
    ["bad \ufffd", 3],
    ["b down, 010 10", 1],
  ]);
  const table = { Pattern: "(?<state>\\w+), (?<id>\\d+) (?<ms>\\d+)(?<rest>!)?" };
  expect(await query("SELECT * FROM t ORDER BY ms DESC", files, { table })).toMatchObject({
    rows: [
      ["down", "010", 10, null],
      ["up", "007", 9, null],
    ],
    unreadable: { Count: 1, Examples: [{ File: "/in/syslog", Line: 3 }] },
  });
});
