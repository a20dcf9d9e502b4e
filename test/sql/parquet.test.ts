import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { useSql } from "../support/sql.ts";

const query = useSql();
const parquet = (columnData, more) => Buffer.from(parquetWriteBuffer({ columnData, ...more }));

test("each type becomes what SQLite's functions take", async () => {
  const file = parquet([
    { name: "big", type: "INT64", data: [2n ** 62n, null] },
    { name: "real", type: "DOUBLE", data: [1, Number.NaN] },
    { name: "flag", type: "BOOLEAN", data: [true, false] },
    { name: "id", type: "STRING", data: ["007", ""] },
    { name: "bytes", type: "BYTE_ARRAY", data: [Uint8Array.of(0, 255), null] },
    { name: "time", type: "TIMESTAMP", data: [new Date(1_700_000_000_250), new Date(-500)] },
    { name: "extra", type: "JSON", data: [{ a: [7] }, null] },
  ]);
  const answer = await query(
    "SELECT big, real / 2, flag, id, hex(bytes), time, extra ->> '$.a[0]' FROM t",
    { "a.parquet": file },
  );
  expect(answer).toMatchObject({
    rows: [
      [{ Integer: "4611686018427387904" }, 0.5, 1, "007", "00FF", "2023-11-14T22:13:20.25Z", 7],
      [null, null, 0, "", "", "1969-12-31T23:59:59.5Z", null],
    ],
  });
});

test("a nested column is JSON, in a row group of any length", async () => {
  const schema = [
    { name: "root", num_children: 1 },
    { name: "pair", repetition_type: "OPTIONAL", converted_type: "LIST", num_children: 1 },
    { name: "list", repetition_type: "REPEATED", num_children: 1 },
    { name: "element", repetition_type: "OPTIONAL", type: "INT64" },
  ];
  const data = Array.from({ length: 70_000 }, (_, at) => [0n, BigInt(at)]);
  const file = parquet([{ name: "pair", data }], { schema, rowGroupSize: data.length });
  const answer = await query("SELECT count(DISTINCT pair), max(pair ->> 1) FROM t", {
    "a.parquet": file,
  });
  expect(answer).toMatchObject({ rows: [[70_000, 69_999]] });
});

test("a column that one file lacks is NULL there, and a file without its footer is named", async () => {
  const [a, b] = ["a", "b"].map((name) => parquet([{ name, type: "INT32", data: [1] }]));
  expect((await query("SELECT * FROM t", { a, b })).rows).toEqual([
    [1, null],
    [null, 1],
  ]);
  const { message } = await query("SELECT * FROM t", { a, b: b.subarray(0, -20) });
  expect(message).toMatch(/^\/in\/b can't be read as Parquet: it has no footer/);
});
