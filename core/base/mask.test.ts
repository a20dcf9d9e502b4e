import fc from "fast-check";
import { expect, test } from "vitest";
import { Mask } from "./mask.ts";

test("however a stream is cut, it is masked as if it came whole", () => {
  const text = (minLength, maxLength) =>
    fc.string({ unit: fc.constantFrom("a", "b", "c"), minLength, maxLength });
  fc.assert(
    fc.property(
      fc.array(text(1, 5), { minLength: 1, maxLength: 3 }),
      fc.array(text(0, 6)),
      (secrets, chunks) => {
        const mask = new Mask(secrets);
        const masked = Buffer.concat([
          ...chunks.map((chunk) => mask.push(Buffer.from(chunk))),
          mask.flush(),
        ]);
        const pattern = new RegExp(secrets.toSorted((a, b) => b.length - a.length).join("|"), "g");
        expect(masked.toString()).toBe(chunks.join("").replace(pattern, "***"));
      },
    ),
    { numRuns: 2000 },
  );
});

test("only what could begin a secret is held back", () => {
  expect(String(new Mask(["hunter2"]).push(Buffer.from("one\nhunt")))).toBe("one\n");
});

test("JSON is masked however it is escaped, and keeps its other values", () => {
  const json = String.raw`{"a\"\n\u00e9": ["x\\", "<a\"\né>", 4711, -12345678901234567890, true]}`;
  expect(Mask.json(['a"\né', "4711", "true"], json)).toBe(
    String.raw`{"***": ["x\\", "<***>", "***", -12345678901234567890, true]}`,
  );
  fc.assert(
    fc.property(fc.json(), (text) => {
      expect(JSON.parse(Mask.json(["no such secret"], text))).toEqual(JSON.parse(text));
    }),
  );
});
