import {
  appendFileSync,
  linkSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sha256 } from "../../core/platform/ids.ts";
import { platform, scratch } from "../../test/support/environment.ts";
import { inline } from "../../test/support/guests.ts";
import { inlineSource } from "../sources/inline.ts";
import { FileCache } from "./file-cache.ts";

const { signal } = new AbortController();
const open = (directory, bytesMax = 30_000) => FileCache.open(directory, bytesMax, platform);
const keysIn = (directory) => readdirSync(directory).filter((name) => !name.includes("."));

/** Returns whether the file had to be filled. */
function want(cache, key, size = 10_000) {
  return cache.use(key, signal, async (file) => {
    if (file.isWhole) return false;
    await file.begin({ etag: key });
    await file.complete([Buffer.alloc(size, key)]);
    return true;
  });
}

async function cutAfter(cache, key, text) {
  async function* cut() {
    yield Buffer.from(text);
    throw new Error("cut");
  }
  const filling = cache.use(key, signal, async (file) => {
    await file.begin({ etag: "v1" });
    await file.complete(cut());
  });
  await expect(filling).rejects.toThrow("cut");
}

test("concurrent users of a file share one fill", async () => {
  const cache = await open(scratch());
  expect(await Promise.all([1, 2, 3].map(() => want(cache, "a")))).toEqual([true, false, false]);
  await cache.close();
});

test("the least recently used file goes first, unless it is pinned", async () => {
  const directory = scratch();
  const cache = await open(directory);
  cache.pin("pinned");
  for (const key of ["pinned", "used", "unused", "used", "fresh"]) await want(cache, key);
  await cache.close();
  expect(keysIn(directory)).toEqual(["fresh", "pinned", "used"]);
  await open(directory, 10_000);
  expect(readdirSync(directory)).toHaveLength(2);
});

test("a file larger than the cache passes through, and displaces nothing", async () => {
  const directory = scratch();
  const cache = await open(directory);
  await want(cache, "small");
  await want(cache, "huge", 30_001);
  await cache.close();
  expect(keysIn(directory)).toEqual(["small"]);
});

test("after a restart only the bytes that were synced count", async () => {
  const directory = scratch();
  const before = await open(directory);
  await cutAfter(before, "a", "synced");
  await before.close();
  appendFileSync(join(directory, "a"), "\0\0\0");
  writeFileSync(join(directory, "unnoted"), "anything");

  const cache = await open(directory);
  expect(await cache.peek("a")).toMatchObject({ bytes: 6, isWhole: false, origin: { etag: "v1" } });
  expect(readFileSync(join(directory, "a"), "utf8")).toBe("synced");
  expect(await cache.peek("unnoted")).toMatchObject({ isWhole: false, origin: undefined });
});

test("the directory may be deleted under a running agent", async () => {
  const directory = scratch();
  const cache = await open(directory);
  await want(cache, "a");
  await cache.close();
  rmSync(directory, { recursive: true });
  expect(await want(cache, "a")).toBe(true);
  await cache.close();
});

test("a user that waits for a file can abort", async () => {
  const cache = await open(scratch());
  void cache.use("a", signal, () => new Promise(() => {}));
  await expect(cache.use("a", AbortSignal.timeout(1), async () => {})).rejects.toThrow("timeout");
});

test("inline data that a power cut left wrong is written again", async () => {
  const directory = scratch();
  writeFileSync(join(directory, sha256("right")), "wrong");
  const context = { workspace: { hold() {} }, traffic: { fetchedBytes: 0, localBytes: 0 }, signal };
  const { hostPath } = await inlineSource(await open(directory)).stage(
    inline("right").Params,
    context,
  );
  expect(readFileSync(hostPath, "utf8")).toBe("right");
});

test("the order of the files outlasts a restart after the clock has been set back", async () => {
  const directory = scratch();
  const tomorrow = Date.now() / 1000 + 86_400;
  const first = await open(directory);
  await want(first, "older");
  await first.close();
  utimesSync(join(directory, "older"), tomorrow, tomorrow);
  const second = await open(directory);
  await want(second, "newer");
  await second.close();
  const third = await FileCache.open(directory, 15_000, platform);
  expect(["older", "newer"].map((key) => third.bytesUnder(key))).toEqual([0, 10_000]);
});

test("a file that a service has linked is not truncated to older metadata", async () => {
  const directory = scratch();
  const first = await open(directory);
  await want(first, "a");
  await first.close();
  const linked = join(scratch(), "a");
  linkSync(join(directory, "a"), linked);
  const older = { origin: { etag: "a" }, bytes: 10, isWhole: false };
  writeFileSync(join(directory, "a.json"), JSON.stringify(older));
  const second = await open(directory);
  expect(await second.peek("a")).toMatchObject({ origin: undefined });
  expect(statSync(linked).size).toBe(10_000);
});
