import { expect, test } from "vitest";
import { selectorFor } from "./object-selection.ts";

const COUNT = 1000;

// FNV-1a's published test vectors.
const HASH = { a: 0xe40c292c, foobar: 0xbf9cf968 };

function partitionOf(Partition, key, prefix = "logs/") {
  const all = Array.from({ length: COUNT }, (_, index) => index);
  const readers = all.filter((index) =>
    selectorFor({ Partition }, prefix, { index, count: COUNT })(key),
  );
  expect(readers).toHaveLength(1);
  return readers[0];
}

const ofText = (text) => partitionOf({ Type: "object" }, text, "");

test("an object is placed by the FNV-1a hash of its whole key", () => {
  expect([ofText("a"), partitionOf({ Type: "object" }, "foobar", "foo")]).toEqual([
    HASH.a % COUNT,
    HASH.foobar % COUNT,
  ]);
});

test.for([
  [{ Type: "regex", Pattern: "^(\\w+)-(x)?(\\d+)" }, "logs/oslo-12.log", "oslo\x1f12"],
  [{ Type: "regex", Pattern: "\\d+" }, "logs/oslo-12.log", "12"],
  [{ Type: "regex", Pattern: "\\d+" }, "logs/oslo.log", undefined],
  [{ Type: "substring", StartIndex: 1, EndIndex: 3 }, "logs//🐦øx.log", "øx"],
  [{ Type: "substring", StartIndex: 1, EndIndex: 3 }, "logs/🐦ø", undefined],
  [{ Type: "date", DateFormat: "2006/01/02" }, "logs/2025/12/31/a.log", "2025/12/31"],
  [{ Type: "date", DateFormat: "20060102T15." }, "logs/20251231T23.log", "20251231T23."],
  [{ Type: "date", DateFormat: "2006-01" }, "logs/2025-13/a.log", undefined],
])("%j groups %s by %j", ([Partition, key, group]) => {
  expect(partitionOf(Partition, key)).toBe(group === undefined ? 0 : ofText(group));
});

test("without a partition every node reads all that the filter lets through, and no pattern backtracks", () => {
  const isChosen = selectorFor({ Filter: "^(a+)+$" }, "p/", { index: 3, count: 4 });
  expect([isChosen("p/aaa"), isChosen(`p/${"a".repeat(900)}!`)]).toEqual([true, false]);
});
