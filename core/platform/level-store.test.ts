import { expect, onTestFinished, test } from "vitest";
import { scratch } from "../../test/support/environment.ts";
import { openLevelStore } from "./level-store.ts";
import { ensureFormat } from "./store.ts";

async function open(directory = scratch()) {
  const store = await openLevelStore(directory);
  onTestFinished(() => store.close());
  return store;
}

test("a store keeps its format version, and refuses another", async () => {
  const directory = scratch();
  const first = await open(directory);
  await ensureFormat(first, 2);
  await first.close();
  const again = await open(directory);
  await ensureFormat(again, 2);
  await expect(ensureFormat(again, 1)).rejects.toThrow(
    "has format 2, and this Dunlin reads format 1",
  );
});
