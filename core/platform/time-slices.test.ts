import { expect, test } from "vitest";
import { shareEventLoop } from "./time-slices.ts";

test("work that never waits for anything else still lets a timer run", async () => {
  let hasFired = false;
  setTimeout(() => (hasFired = true), 1);
  const endMs = performance.now() + 10_000;
  const work = async () => {
    while (!hasFired && performance.now() < endMs) await shareEventLoop();
  };
  await Promise.all([work(), work()]);
  expect(hasFired).toBe(true);
});
