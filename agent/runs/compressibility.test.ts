import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { treeEntries } from "../../core/platform/tree-entries.ts";
import { scratch } from "../../test/support/environment.ts";
import { isWorthCompressing } from "./compressibility.ts";

const noise = randomBytes(1_000_000);

test.for([
  ["nothing", [], true],
  ["noise", [noise, "exit 0"], false],
  ["text", [noise.toString("hex")], true],
  ["noise beside small files", [noise, "x".repeat(100_000)], true],
])("%s is worth compressing: %s", async ([, contents, expected]) => {
  const directory = scratch();
  for (const [index, content] of contents.entries())
    writeFileSync(join(directory, `${index}`), content);
  expect(await isWorthCompressing(treeEntries(directory, ""), new AbortController().signal)).toBe(
    expected,
  );
});
