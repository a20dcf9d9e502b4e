import { expect, test } from "vitest";
import { Pacer } from "./pacer.ts";

test("callers share each slice, and the event loop runs between slices", async () => {
  let [nowMs, isDone] = [0, false];
  const pacer = new Pacer({ monotonicMs: () => nowMs }, 10);
  const turnsAtMs = [];
  const noteTurn = () => isDone || (turnsAtMs.push(nowMs) && setImmediate(noteTurn));
  noteTurn();
  async function work() {
    for (let piece = 0; piece < 50; piece++) {
      await pacer.pause();
      nowMs++;
    }
  }
  await Promise.all([work(), work(), work()]);
  isDone = true;
  const heldMs = [...turnsAtMs.slice(1), nowMs].map((atMs, turn) => atMs - turnsAtMs[turn]);
  // Each caller may have begun a piece just before the slice ended.
  expect(Math.max(...heldMs)).toBeLessThanOrEqual(13);
  expect(heldMs.filter((ms) => ms > 0).length).toBeLessThanOrEqual(15);
});
