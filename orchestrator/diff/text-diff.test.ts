import { expect, test } from "vitest";
import { Redaction } from "./redaction.ts";
import { textDiff } from "./text-diff.ts";

test("carriage returns are shown only if the line ends are not all the same", () => {
  const linesOf = (before, after) => textDiff(before, after, new Redaction([])).slice(1);
  expect(linesOf("a\r\nb\r\n", "a\r\nc\r\n")).toEqual([" a", "-b", "+c"]);
  expect(linesOf("", "a\r\n")).toEqual(["+a"]);
  expect(linesOf("a\r\n", "a\n")).toEqual(["-a\r", "+a"]);
});
