import { expect, onTestFinished, test } from "vitest";
import { scratch } from "../../test/support/environment.ts";
import { openLevelStore } from "./level-store.ts";
import { CommitRefused, claimFormat } from "./store.ts";

async function open(directory = scratch()) {
  const store = await openLevelStore(directory);
  onTestFinished(() => store.close());
  return store;
}

const put = (store, entries) =>
  store.commit(
    Object.entries(entries).map(([key, value]) => ({ key, value })),
    { sync: true },
  );

test("lists a prefix in order, from a cursor, in either direction", async () => {
  const store = await open();
  await put(store, { a: 0, "b/2": 2, "b/1": 1, "b/3": 3, "b/4": 4, b0: 0 });
  await put(store, { "b/4": undefined });
  const values = async (range) =>
    (await store.list({ prefix: "b/", ...range })).map(({ value }) => value);
  expect(await values({})).toEqual([1, 2, 3]);
  expect(await values({ after: "b/1", limit: 1 })).toEqual([2]);
  expect(await values({ reverse: true, after: "b/3" })).toEqual([2, 1]);
  expect(await store.get("b/4")).toBeUndefined();
});

test("a refused commit changes nothing, and the store goes on", async () => {
  const store = await open();
  await expect(put(store, { good: 1, bad: 1n })).rejects.toBeInstanceOf(CommitRefused);
  expect(await store.get("good")).toBeUndefined();
  await put(store, { good: 2 });
  expect(await store.get("good")).toBe(2);
});

test("a store keeps its format version, and refuses another", async () => {
  const directory = scratch();
  const first = await open(directory);
  await claimFormat(first, 2);
  await first.close();
  const again = await open(directory);
  await claimFormat(again, 2);
  await expect(claimFormat(again, 1)).rejects.toThrow(
    "has format 2, and this Dunlin reads format 1",
  );
});
