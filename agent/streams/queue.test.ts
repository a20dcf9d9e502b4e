import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { scratch } from "../../test/support/environment.ts";
import { Queue } from "./queue.ts";

async function realStore() {
  const store = await openLevelStore(scratch());
  onTestFinished(() => store.close());
  return store;
}

/** A queue of numbers. `reopen` simulates a crash, and resumes from the last commit. */
function queueIn(store, prefix) {
  const harness = { lost: 0 };
  harness.reopen = () => {
    harness.queue = new Queue({
      ...{ store, prefix, totals: harness.totals, onChange() {}, onReadable() {} },
      read: (attempt) => attempt().catch(() => undefined),
      onLoss: (messages) => (harness.lost += messages),
    });
    harness.queue.blockMessagesMax = 4;
  };
  harness.push = (n) => harness.queue.push({ atMs: n, topic: "t", payload: Buffer.from([n, 255]) });
  harness.commit = async () => {
    const { changes, onCommitted } = harness.queue.changes();
    harness.totals = { ...harness.queue.totals };
    await store.commit(changes, { sync: false });
    onCommitted();
  };
  harness.take = async () => (await harness.queue.takeAll().next()).value;
  harness.reopen();
  return harness;
}

test("it gives each message once and in order, and after a crash those that were not finished", async () => {
  const store = await realStore();
  const move = fc.constantFrom(
    ...["push", "push", "push", "take", "take", "finish", "finish", "rewind", "commit", "crash"],
  );
  let runs = 0;
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.tuple(move, fc.nat()), { minLength: 60, maxLength: 120 }),
      async (moves) => {
        const prefix = `${runs++}/`;
        const real = queueIn(store, prefix);
        let [unfinished, committed, taken, next] = [[], [], [], 0];
        for (const [name, choice] of moves) {
          if (name === "push") {
            unfinished.push(next);
            real.push(next++);
          } else if (name === "take") {
            const entry = await real.take();
            const expected = unfinished.find(
              (n) => !taken.some(({ message }) => message.atMs === n),
            );
            expect(entry?.message.atMs).toBe(expected);
            if (entry) expect([...entry.message.payload]).toEqual([expected, 255]);
            if (entry) taken.push(entry);
          } else if (name === "finish" && taken.length > 0) {
            const [entry] = taken.splice(choice % taken.length, 1);
            real.queue.finish(entry);
            unfinished = unfinished.filter((n) => n !== entry.message.atMs);
          } else if (name === "rewind") {
            real.queue.rewind();
            taken = [];
          } else if (name === "commit") {
            await real.commit();
            committed = [...unfinished];
          } else if (name === "crash") {
            real.reopen();
            [unfinished, taken] = [[...committed], []];
          }
          expect(real.queue.totals.messages).toBe(unfinished.length);
        }
        real.queue.rewind();
        for await (const entry of real.queue.takeAll()) real.queue.finish(entry);
        await real.commit();
        expect(real).toMatchObject({ lost: 0, queue: { totals: { messages: 0, bytes: 0 } } });
        expect(await store.list({ prefix })).toEqual([]);
      },
    ),
  );
});

test("a block that can't be read is passed over, and its messages are counted", async () => {
  const store = await realStore();
  const damaged = {
    ...store,
    async list(range) {
      const found = await store.list(range);
      if (found[0]?.key.endsWith("1")) throw new Error("Corruption");
      return found;
    },
  };
  const real = queueIn(damaged, "q/");
  for (let n = 0; n < 12; n++) real.push(n);
  await real.commit();
  real.reopen();
  const read = [];
  for await (const entry of real.queue.takeAll()) {
    read.push(entry.message.atMs);
    real.queue.finish(entry);
  }
  expect(read).toEqual([0, 1, 2, 3, 8, 9, 10, 11]);
  expect([real.lost, real.queue.totals.messages]).toEqual([4, 0]);

  // If the block could be read again later, its messages would be counted twice.
  damaged.list = store.list;
  await real.commit();
  real.reopen();
  expect(await real.take()).toBeUndefined();
});
