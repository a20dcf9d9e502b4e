import { expect, test } from "vitest";
import { OutputOutline } from "./output-outline.ts";

const HEAD = '{"Columns":["å"]}\n';
const ROWS = '["{"]\n[2]\n';
const endOf = (Rows) => `${JSON.stringify({ Rows, Unreadable: { Count: 0, Examples: [] } })}\n`;

function outlineOf(text, chunkBytes) {
  const [outline, bytes] = [new OutputOutline(), Buffer.from(text)];
  for (let at = 0; at < bytes.length; at += chunkBytes)
    outline.push(bytes.subarray(at, at + chunkBytes));
  return outline;
}

test.for([1, 7, 1000])("a whole output is read from chunks of %i bytes", (chunkBytes) => {
  const text = HEAD + ROWS + endOf(2);
  const { columns, end, rowsStart, rowsEnd } = outlineOf(text, chunkBytes);
  expect([columns, end.Rows]).toEqual([["å"], 2]);
  expect(Buffer.from(text).subarray(rowsStart, rowsEnd).toString()).toBe(ROWS);
});

test.for([
  ["no end", HEAD + ROWS],
  ["a lost row", HEAD + ROWS + endOf(3)],
  ["no head", ROWS + endOf(2)],
  ["more after its end", `${HEAD + endOf(0)}{"Node":"other","Labels":{}}\n${HEAD + endOf(0)}`],
])("an output with %s is not whole", ([, text]) => {
  expect(outlineOf(text, 5).end).toBeUndefined();
});
