import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { systemClock } from "../../core/platform/clock.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { scratch } from "../../test/support/environment.ts";
import { DiskBackend } from "./backend.ts";
import { BlobStore } from "./blob-store.ts";
import { DiskBudget } from "./disk-budget.ts";

const UPLOAD = { jobId: "j", jobVersion: 1, executionId: "e", run: 1, kind: "log" };
const append = (store, offset, part) => store.append(UPLOAD, offset, [Buffer.from(part)], 10);

async function openStore(directory = scratch()) {
  const budget = new DiskBudget(directory, systemClock);
  return BlobStore.open(directory, await DiskBackend.open(directory, budget));
}

test("an upload takes each byte once, and its commit can be repeated at any time", async () => {
  const store = await openStore();
  const commit = () => store.commit(UPLOAD, sha256("abcdef"), 6);
  expect([
    await append(store, 0, "abc"),
    await append(store, 0, "abc"),
    await append(store, 5, "f"),
  ]).toEqual([3, 3, 3]);
  expect(await commit()).toEqual({ size: 3, committed: false });
  await append(store, 3, "def");
  expect(await Promise.all([commit(), commit()])).toEqual(
    Array(2).fill({ size: 6, committed: true }),
  );
  expect(await text(store.read(sha256("abcdef"), 2))).toBe("cdef");
});

test("an upload that is wrong starts over, and one that is too large is refused", async () => {
  const store = await openStore();
  await append(store, 0, "abX");
  expect(await store.commit(UPLOAD, sha256("abc"), 3)).toEqual({ size: 0, committed: false });
  await expect(append(store, 0, "x".repeat(11))).rejects.toMatchObject({ code: "TooLarge" });
});
