import { expect, onTestFinished, test } from "vitest";
import { scratch } from "../../test/support/environment.ts";
import { openLevelStore } from "./level-store.ts";
import { claimFormat } from "./store.ts";

async function open(directory = scratch()) {
  const store = await openLevelStore(directory);
  onTestFinished(() => store.close());
  return store;
}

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
