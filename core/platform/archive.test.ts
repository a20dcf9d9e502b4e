import { randomBytes } from "node:crypto";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { filesIn } from "../../test/support/api.ts";
import { scratch } from "../../test/support/environment.ts";
import { packArchive } from "./archive.ts";
import { treeEntries } from "./tree-entries.ts";
import { unpackArchive } from "./unpack-archive.ts";

const FILES = { empty: "", [`deep/${"ø".repeat(100)}`]: "long name", large: "x".repeat(300_000) };

function tree() {
  const directory = scratch();
  mkdirSync(join(directory, "deep"));
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(directory, name), text);
  symlinkSync("..", join(directory, "link"));
  return directory;
}

test("a tree survives packing and unpacking, however fast the archive arrives", async () => {
  const archive = await buffer(packArchive(treeEntries(tree(), "")));
  const targets = Array.from({ length: 20 }, () => join(scratch(), "not/yet/made"));
  await Promise.all(targets.map((target) => unpackArchive([archive], target)));
  for (const target of targets) expect(filesIn(target)).toEqual(FILES);
});

test("packing waits for a slow reader, even with nothing but headers to send", async () => {
  let produced = 0;
  async function* directories() {
    for (; produced < 20_000; produced++) {
      await setImmediate();
      yield { name: randomBytes(1000).toString("hex") };
    }
  }
  const archive = packArchive(directories());
  for (let turn = 0; turn < 30_000; turn++) await setImmediate();
  expect(produced).toBeLessThan(2000);
  archive.destroy();
});

test("an archive that is cut anywhere is an error, never a hang or a short file", async () => {
  const archive = await buffer(packArchive(treeEntries(tree(), "")));
  for (let length = 0; length < archive.length; length += 13) {
    await expect(unpackArchive([archive.subarray(0, length)], scratch())).rejects.toThrow();
  }
});
