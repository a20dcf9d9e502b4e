import { parse } from "csv-parse/sync";
import { expect, test } from "vitest";
import { csvLine } from "./csv.ts";

test.for(["=1+1", "+47 22", "-2+3", "@SUM(A1)", "\t=1", "\rx", "  =1", "\n=1", "＝1", "\0=1", "-"])(
  "the text %j can't become a formula",
  (text) => expect(parse(csvLine([text, 1]))).toEqual([[`'${text}`, "1"]]),
);

test("numbers stay numbers, with all of their digits", () => {
  const big = { Integer: "-9223372036854775807" };
  expect(csvLine([-1.5, -1e-7, big, "-5", "007"])).toBe("-1.5,-1e-7,-9223372036854775807,-5,007");
});

test("other text is read back as it was, and NULL differs from empty text", () => {
  const row = ['say "hi"', "a,b", "a;b", "two\r\nlines", " x ", "a=b", "Tromsø"];
  expect(parse(csvLine(row))).toEqual([row]);
  expect(csvLine([null, "", { Blob: "AP8=" }, "a;b"])).toBe(`,"",x'00ff',"a;b"`);
});
