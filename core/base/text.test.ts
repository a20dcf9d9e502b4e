import { expect, test } from "vitest";
import { decodeInPieces, decodeText } from "./text.ts";

const TEXT = "site: a\r\nname: Tromsø 😀 \ufffd\n";
const utf16 = (text) => Buffer.from(text, "utf16le");

test.for([
  ["UTF-8", Buffer.from(TEXT)],
  ["UTF-8 with a mark", Buffer.from(`\ufeff${TEXT}`)],
  ["little-endian UTF-16", utf16(`\ufeff${TEXT}`)],
  ["big-endian UTF-16", utf16(`\ufeff${TEXT}`).swap16()],
])("%s is decoded", ([, bytes]) => {
  expect(decodeText(bytes)).toBe(TEXT);
});

test.for([
  [Buffer.from("a: 1\nb: Tromsø", "latin1"), /Windows-1252 \(line 2, column 9\)/],
  [utf16("é: 1"), /UTF-16 without a byte-order mark \(line 1, column 2\)/],
  [utf16("a: 1").swap16(), /UTF-16 without a byte-order mark \(line 1, column 1\)/],
  [utf16("\ufeffa\nbc").subarray(0, -1), /damaged.*\(line 2, column 2\)/],
])("file %# is refused with its cause and position", ([bytes, message]) => {
  expect(() => decodeText(bytes)).toThrow(message);
});

test("a long text is the same in pieces, wherever they cut a character", async () => {
  for (const start of ["", "a", "\ufeff"]) {
    const text = start + "ø😀\ufeff\n".repeat(60_000);
    for (const bytes of [Buffer.from(text), utf16(`\ufeff${text}`)]) {
      let pauses = 0;
      const decoded = await decodeInPieces(bytes, "It", async () => void pauses++);
      expect([decoded === decodeText(bytes), pauses]).toEqual([true, 3]);
    }
  }
  const cut = Buffer.from(`${"a\n".repeat(200_000)}ø`).subarray(0, -1);
  await expect(decodeInPieces(cut, "It", async () => {})).rejects.toThrow("line 200001");
});
