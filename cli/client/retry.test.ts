import { expect, test } from "vitest";
import { retryRequest, retryStream } from "./retry.ts";

const policy = {
  backoff: { firstMs: 1, maxMs: 1 },
  shouldRetry: (_, failures) => failures < 3,
};

test("a stream announces each outage once, and progress resets its count of failures", async () => {
  const attempts = ["a", undefined, "b", undefined, undefined, "too late"];
  const items = [];
  const stream = retryStream({ ...policy, outageNotice: () => "lost" }, async function* (progress) {
    const item = attempts.shift();
    if (item) {
      progress();
      yield item;
    }
    throw new Error("cut");
  });
  await expect(async () => {
    for await (const item of stream) items.push(item);
  }).rejects.toThrow("cut");
  expect([items, attempts]).toEqual([["a", "lost", "b", "lost"], ["too late"]]);
});

test("a request is retried until its policy gives up", async () => {
  const failing = (times) => async () => (times-- > 0 ? Promise.reject(new Error("cut")) : "reply");
  expect(await retryRequest(policy, failing(2))).toBe("reply");
  await expect(retryRequest(policy, failing(3))).rejects.toThrow("cut");
});
