import { expect, test } from "vitest";
import { RunError } from "../../core/base/failure.ts";
import { refusalFor } from "../../core/remote/refusals.ts";
import { platform } from "../../test/support/environment.ts";
import { furthestOnly, retryingFor } from "./transfer-retry.ts";

/** Each try takes a second, and then fails. Gives how many there were. */
async function triesUntilGivingUp(answers, attempt = async () => {}) {
  let tries = 0;
  const clock = {
    monotonicMs: () => tries * 1000,
    after: (_ms, callback) => platform.clock.after(0, callback),
  };
  const withRetry = retryingFor(
    { ...platform, clock, isLinked: () => true, answers: async () => answers(tries) },
    2000,
  );
  const trying = withRetry({ signal: new AbortController().signal }, async (madeProgress) => {
    await attempt(++tries, madeProgress);
    throw new RunError("TransferFailed", "cut", "");
  });
  await expect(trying).rejects.toThrow("cut");
  return tries;
}

test("a transfer does not give up while the link only seems to be up", async () => {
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

test("progress resets the backoff, and sending the same bytes again does not", async () => {
  const waits = [];
  const clock = {
    monotonicMs: () => 0,
    after: (ms, callback) => waits.push(ms) && platform.clock.after(0, callback),
  };
  const random = { fraction: () => 1 };
  const withRetry = retryingFor({ ...platform, clock, random, isLinked: () => true }, 60_000);
  const watched = furthestOnly();
  const sizes = [1, 2, 3, 3, 3, 3, 4, 5];
  await withRetry({ signal: new AbortController().signal }, async (madeProgress) => {
    if (sizes.length === 0) return;
    for await (const _ of watched([Buffer.alloc(sizes.shift())], madeProgress));
    throw new RunError("TransferFailed", "cut", "");
  });
  expect(waits).toEqual([250, 250, 250, 500, 1000, 2000, 250, 250]);
});

const NOON = "Thu, 01 Jan 2004 12:00:00 GMT";

test.for([
  [{}, 0],
  [{ "retry-after": "7" }, 7000],
  [{ "retry-after": "86400" }, 60_000],
  [{ "retry-after": "9".repeat(400) }, 60_000],
  [{ "retry-after": NOON.replace(":00 ", ":20 "), date: NOON }, 20_000],
  [{ "retry-after": NOON.replace("12:", "11:"), date: NOON }, 0],
  [{ "retry-after": "soon", date: NOON }, 0],
])("a busy server that sends %j adds %i ms to the backoff", async ([headers, addedMs]) => {
  const waits = [];
  const clock = {
    monotonicMs: () => 0,
    after: (ms, callback) => waits.push(ms) && platform.clock.after(0, callback),
  };
  const random = { fraction: () => 1 };
  const withRetry = retryingFor({ ...platform, clock, random, isLinked: () => true }, 60_000);
  await withRetry({ signal: new AbortController().signal }, async () => {
    if (waits.length === 0) throw refusalFor({ status: 429, headers }, "a file");
  });
  expect(waits).toEqual([250 + addedMs]);
});
