import { expect, test } from "vitest";
import { RunError } from "../../core/model/failure.ts";
import { platform } from "../../test/support/environment.ts";
import { furthestOnly, persevering } from "./persistence.ts";

/** Each try takes a second, and then fails. Gives how many there were. */
async function triesUntilGivingUp(answers, attempt = async () => {}) {
  let tries = 0;
  const clock = {
    monotonicMs: () => tries * 1000,
    after: (_ms, callback) => platform.clock.after(0, callback),
  };
  const persevere = persevering(
    { ...platform, clock, isLinked: () => true, answers: async () => answers(tries) },
    2000,
  );
  const trying = persevere({ signal: new AbortController().signal }, async (madeProgress) => {
    await attempt(++tries, madeProgress);
    throw new RunError("TransferFailed", "cut", "");
  });
  await expect(trying).rejects.toThrow("cut");
  return tries;
}

test("a transfer does not give up while the link only looks up", async () => {
  expect(await triesUntilGivingUp(() => true)).toBe(2);
  expect(await triesUntilGivingUp((tries) => tries > 10)).toBe(12);
});

test("an upload that gets further each time does not give up", async () => {
  const watched = furthestOnly();
  const attempt = async (tries, madeProgress) => {
    for await (const _ of watched([Buffer.alloc(Math.min(tries, 5))], madeProgress));
  };
  expect(await triesUntilGivingUp(() => true, attempt)).toBe(7);
});
