import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../test/support/environment.ts";
import { eraseToken } from "./erase-token.ts";

test.for([
  ["UTF-8", (text) => Buffer.from(text)],
  ["UTF-8 with a byte-order mark", (text) => Buffer.from(`\ufeff${text}`)],
  ["little-endian UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
  ["big-endian UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
])("erasing a wrapped token from %s changes no other byte", async ([, encode]) => {
  const path = join(scratch(), "dunlin.yaml");
  writeFileSync(path, encode("# Tromsø 🐦\r\njoin: ab.c\r\n  def\r\nname: pi\r\n"));
  await eraseToken(path, "ab.c def");
  expect(readFileSync(path)).toEqual(encode("# Tromsø 🐦\r\njoin:     \r\n     \r\nname: pi\r\n"));
});
