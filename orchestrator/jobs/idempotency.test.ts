import { expect, onTestFinished, test } from "vitest";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { scratch } from "../../test/support/environment.ts";
import { keys } from "../state/layout.ts";
import { Transaction } from "../state/transaction.ts";
import { forgetOldKeys, once } from "./idempotency.ts";

const DAY_MS = 86_400_000;

test("a key is kept for at least a day, and then leaves the store", async () => {
  const store = await openLevelStore(scratch());
  onTestFinished(() => store.close());
  let [steadyMs, runs] = [DAY_MS - 1, 0];
  const writer = {
    async write(work) {
      const transaction = new Transaction({ commits: 0 }, store, undefined, () => ({ steadyMs }));
      const outcome = await work(transaction);
      await transaction.commit();
      return outcome;
    },
  };
  const submit = (key) =>
    writer.write((transaction) =>
      once(transaction, key, { spec: { Namespace: "n" } }, async () => ++runs),
    );

  expect([await submit("a"), await submit("b")]).toEqual([1, 2]);
  steadyMs += DAY_MS;
  await forgetOldKeys(store, writer, steadyMs);
  expect([await submit("a"), await submit("c")]).toEqual([1, 3]);
  steadyMs += 1;
  await forgetOldKeys(store, writer, steadyMs);
  expect(await store.list({ prefix: keys.idempotency() })).toHaveLength(1);
  expect([await submit("a"), await submit("c")]).toEqual([4, 3]);
});
