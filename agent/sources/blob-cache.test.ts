import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sha256 } from "../../core/platform/ids.ts";
import { scratch } from "../../test/support/environment.ts";
import { BlobCache } from "./blob-cache.ts";

function blob(letter) {
  const bytes = Buffer.alloc(10_000, letter);
  const wanted = { bytes, sha256: sha256(bytes), size: bytes.length, fills: 0 };
  return Object.assign(wanted, {
    async fill(path) {
      wanted.fills++;
      await appendFile(path, bytes);
    },
  });
}

test("those who want a file at once share one fill", async () => {
  const cache = await BlobCache.open(scratch());
  const wanted = blob("a");
  const paths = await Promise.all([1, 2, 3].map(() => cache.fetch(wanted)));
  expect([wanted.fills, readFileSync(paths[2])]).toEqual([1, wanted.bytes]);
});

test("the least recently used file goes first, unless it is pinned", async () => {
  const directory = scratch();
  const cache = await BlobCache.open(directory, 30_000);
  const [pinned, used, unused, fresh] = [..."abcd"].map(blob);
  cache.pin(pinned.sha256);
  for (const wanted of [pinned, used, unused, used, fresh]) await cache.fetch(wanted);
  expect(readdirSync(directory).sort()).toEqual(
    [pinned, used, fresh].map((each) => each.sha256).sort(),
  );
});

test("files that a power cut left wrong are fetched again", async () => {
  const directory = scratch();
  const wanted = blob("a");
  writeFileSync(join(directory, wanted.sha256), Buffer.alloc(wanted.size));
  writeFileSync(join(directory, `${wanted.sha256}.part`), "garbage");
  expect(readFileSync(await (await BlobCache.open(directory)).fetch(wanted))).toEqual(wanted.bytes);
});
