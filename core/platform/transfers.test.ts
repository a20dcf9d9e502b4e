import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { transferEach } from "./transfers.ts";

async function transfer(sizes) {
  const started = [];
  let [running, most] = [0, 0];
  const files = sizes.map((size, index) => ({ size, index }));
  await transferEach(files, 2, new AbortController().signal, async ({ index }) => {
    started.push(index);
    most = Math.max(most, ++running);
    await setImmediate();
    running--;
  });
  return { started, most };
}

test("sixteen small files move at once, and only a few large ones", async () => {
  expect((await transfer(Array(40).fill(32_768))).most).toBe(16);
  expect((await transfer(Array(40).fill(32_769))).most).toBe(2);
});

test("a small file does not start before a large one that is ahead of it", async () => {
  expect((await transfer([1e6, 1e6, 1e6, 1, 1e6, 1])).started).toEqual([0, 1, 2, 3, 4, 5]);
});
