import { appendFileSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, test } from "vitest";
import { runtimes } from "../support/environment.ts";
import { directoryWith, native, useSql } from "../support/sql.ts";

const SMALL = { Resources: { Memory: "16MiB" } };
const counting = (count) =>
  `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${count})`;

for (const runtime of runtimes()) {
  describe.skipIf(!runtime.executable)(`a query on ${runtime.name}`, () => {
    const query = useSql(runtime);

    test("joins a table of each format", async () => {
      const columnData = [
        { name: "id", data: [1, 2], type: "INT32" },
        { name: "p", data: ["p1", "p2"] },
      ];
      const directory = directoryWith({
        "c.csv.gz": gzipSync("id,c\n1,c1\n2,c2\n"),
        "j.jsonl": '{"id":2,"j":"j2"}\n{"id":1,"j":"j1"}\n',
        "l.log": "1 l1\n2 l2\n",
        "p.parquet": Buffer.from(parquetWriteBuffer({ columnData })),
      });
      native(
        join(directory, "d.db"),
        "CREATE TABLE d (id, d); INSERT INTO d VALUES (1, 'd1'), (2, 'd2')",
      );
      const Tables = Object.fromEntries([..."cjlpd"].map((name) => [name, `/in/${name}.*`]));
      const answer = await query(
        `SELECT c, j, regexp_extract(line, ' (.*)'), p, d, c._file FROM c JOIN j USING (id)
         JOIN l ON line_number = id JOIN p USING (id) JOIN d USING (id) ORDER BY id`,
        directory,
        { Tables },
      );
      expect(answer).toMatchObject({
        rows: [1, 2].map((id) => [...[..."cjlpd"].map((name) => name + id), "/in/c.csv.gz"]),
      });
    });

    test("stops at its memory limit, and sorts more than that on disk", async () => {
      const hoarding = `${counting(1e6)} SELECT length(group_concat(printf('%100d', i))) FROM n`;
      expect(await query(hoarding, {}, SMALL)).toMatchObject({ code: "MemoryLimit" });
      const sorting = `${counting(3e5)} SELECT count(*) FROM (SELECT 1 FROM n GROUP BY printf('%100d', i))`;
      expect(await query(sorting, {}, SMALL)).toMatchObject({ rows: [[3e5]] });
      const Resources = { Memory: "16MiB", Disk: "1MiB" };
      expect(await query(sorting, {}, { Resources })).toMatchObject({ code: "DiskLimit" });
    });
  });
}

describe("a query", () => {
  const query = useSql();
  const files = { "a.csv": "x\n1\n2\n3\n" };

  test("writes every kind of value without loss", async () => {
    const { output } = await query(
      `SELECT NULL, 1, 1.0, 0.1, 9007199254740993, 1e999, 'é"' || char(10, 0), x'00ff'`,
    );
    expect(output.split("\n")[1]).toBe(
      '[null,1,1.0,0.1,{"Integer":"9007199254740993"},{"Real":"Infinity"},"é\\"\\n\\u0000",{"Blob":"AP8="}]',
    );
  });

  test.for([
    "DELETE FROM t",
    "CREATE TABLE u (x)",
    "CREATE TEMP VIEW u AS SELECT 1",
    "DROP TABLE t",
    "ATTACH '/in/b.db' AS b",
    "VACUUM INTO '/in/b.db'",
    "PRAGMA temp_store = MEMORY",
    "SELECT 1; DROP TABLE t",
    "SELECT load_extension('/in/a.csv')",
    "SELECT * FROM sqlite_dbpage",
  ])("refuses %s", async (statement) => {
    const directory = directoryWith(files);
    const mounts = [{ hostPath: directory, guestPath: "/in", writable: true }];
    expect(await query(statement, directory, { mounts })).toMatchObject({ code: "InvalidQuery" });
    expect(readdirSync(directory)).toEqual(["a.csv"]);
  });

  test("reads nothing outside its inputs", async () => {
    const outside = join(directoryWith(files), "a.csv");
    const directory = directoryWith({});
    symlinkSync(outside, join(directory, "link.csv"));
    expect(await query("SELECT * FROM t", directory)).toMatchObject({ code: "AccessDenied" });
    const direct = await query("SELECT * FROM t", directory, { table: { Path: outside } });
    expect(direct.message).toBe(`No file matches ${outside}`);
  });

  test("has temporary files even if /tmp is one of its inputs", async () => {
    const mounts = [{ hostPath: directoryWith(files), guestPath: "/tmp", writable: false }];
    const sorting = `${counting(5e4)} SELECT count(*) FROM (SELECT 1 FROM n, t GROUP BY printf('%100d', i))`;
    const answer = await query(sorting, {}, { ...SMALL, mounts, Tables: { t: "/tmp/*.csv" } });
    expect(answer).toMatchObject({ rows: [[5e4]] });
  });

  test("groups rightly when the rows outgrow the hash table", async () => {
    const rows = Array.from({ length: 60_000 }, (_, at) => `${at % 3},${at},${"x".repeat(100)}\n`);
    const zipped = { "a.csv.gz": gzipSync(`few,many,note\n${rows.join("")}`) };
    const few = await query("SELECT few, count(note) FROM t GROUP BY few", zipped, SMALL);
    expect(few).toMatchObject({ rows: [0, 1, 2].map((key) => [key, 20_000]) });
    const many = await query("SELECT count(*) FROM (SELECT 1 FROM t GROUP BY many)", zipped);
    expect(many).toMatchObject({ rows: [[60_000]] });
  });

  test("fails past MaxRows, and not at it", async () => {
    expect((await query("SELECT x FROM t", files, { MaxRows: 3 })).rows).toHaveLength(3);
    expect(await query("SELECT x FROM t", files, { MaxRows: 2 })).toMatchObject({
      code: "OutputLimit",
      message: "The query has more than 2 rows",
    });
  });

  test("suggests the name that was meant", async () => {
    const readings = { "a.csv": "sensor,value\na,1\n" };
    expect((await query("SELECT vaule FROM t", readings)).hint).toMatch(/^Did you mean value\?/);
    expect((await query("SELECT * FROM node_disk")).hint).toMatch(/^Did you mean node_disks\?/);
  });

  test("has SQLite's functions for JSON, time, mathematics and windows", async () => {
    const answer = await query(
      `SELECT sum(value) OVER (ORDER BY key), unixepoch('2024-01-01T01:00:00+01:00'), sqrt(4),
              abs(unixepoch('now') - ${Math.floor(Date.now() / 1000)}) < 600 FROM json_each('[1,2]')`,
    );
    expect(answer).toMatchObject({ rows: [1, 3].map((sum) => [sum, 1704067200, 2, 1]) });
  });

  test("reads a file ten times its memory limit", async () => {
    const directory = directoryWith({ "big.csv": "sensor,value,note\n" });
    const block = Array.from(
      { length: 8192 },
      (_, at) => `s${at % 4},${at % 8}.5,${"x".repeat(120)}\n`,
    );
    for (let count = 0; count < 160; count++)
      appendFileSync(join(directory, "big.csv"), block.join(""));
    const answer = await query(
      "SELECT sensor, count(note), avg(value) FROM t GROUP BY 1",
      directory,
      SMALL,
    );
    expect(answer).toMatchObject({
      rows: [0, 1, 2, 3].map((at) => [`s${at}`, 160 * 2048, at + 2.5]),
    });
  });

  test("has the node's labels, disks, interfaces and USB devices", async () => {
    const answer = await query(
      `SELECT (SELECT value FROM node_labels WHERE key = 'site'),
              (SELECT count(*) > 0 AND min(size_bytes >= used_bytes) FROM node_disks),
              (SELECT ip4 FROM node_interfaces WHERE name = 'lo' AND is_internal),
              (SELECT typeof(count(serial)) FROM NODE_USB)`,
    );
    expect(answer).toMatchObject({ rows: [["oslo", 1, "127.0.0.1", "integer"]] });
  });

  test("has regular expressions that take linear time", async () => {
    const answer = await query(
      `SELECT 'Ab' REGEXP '(?i)^ab$', NULL REGEXP 'a', regexp_extract('é=12', '\\d+'),
              regexp_extract('a=1', '(?<k>.)=(?<v>.)', 'v'), regexp_extract('a', 'b'),
              regexp_replace('a1 b2', '(.)(\\d)', '\\2$1\\1'), printf('%.5000c', 'a') REGEXP '^(a+)+b'`,
    );
    expect(answer).toMatchObject({ rows: [[1, null, "12", "1", null, "1$1a 2$1b", 0]] });
    expect((await query("SELECT 'a' REGEXP '('")).message).toMatch(/not a regular expression/);
    expect((await query("SELECT regexp_extract('a', 'a', 2)")).message).toMatch(/has no group "2"/);
  });

  test.for([
    ["positive", "exp(i % 997 / 50.0)", 0.005],
    ["negative", "-0.01 * (i * 7919 % 10007)", 0.005],
    ["mixed", "i * 7919 % 2001 - 700", 0.005],
    ["precise", "1000 + i % 300 / 10.0", 0.0001],
  ])("merges sketches of %s numbers within their error", async ([, value, error]) => {
    for (const q of [0, 0.01, 0.25, 0.5, 0.95, 0.999, 1]) {
      const { rows } = await query(
        `${counting(20_000)}, v(part, x) AS (SELECT i * i / 40000000, ${value} FROM n)
         SELECT (SELECT percentile_cont(x, ${q}) FROM v), quantile(s, ${q})
         FROM (SELECT sketch(x, ${error}) AS s FROM v GROUP BY part)`,
      );
      const [[exact, estimate]] = rows;
      expect(Math.abs(estimate - exact)).toBeLessThanOrEqual(Math.abs(exact) * error * 1.000001);
    }
  });

  test("ignores NULL in a sketch, and refuses what is no number", async () => {
    const answer = await query(
      "SELECT quantile(x, 0.5), sketch(NULL), quantile(NULL, 1) FROM t",
      files,
    );
    expect(answer.rows).toEqual([[expect.closeTo(2, 1), null, null]]);
    for (const call of ["sketch('a')", "quantile(x'00', 0.5)", "quantile(1, 95)", "sketch(1, 0)"])
      expect(await query(`SELECT ${call}`)).toMatchObject({ code: "InvalidQuery" });
  });
});
