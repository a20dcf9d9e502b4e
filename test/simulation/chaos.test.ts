import { expect, test } from "vitest";
import { runStorm } from "./storm.ts";

/** Each of these reaches a rare order of events, in which a pinned replica must not get a second copy. */
const RARE_SEEDS = [844, 1657, 6968];
const SEEDS = [...Array(200).keys(), ...RARE_SEEDS];

// To replay one: npm run simulate -- --seed N
test.for(SEEDS)("seed %i keeps every promise", async (seed) => {
  const { referee } = await runStorm(seed);
  expect(referee.accepted.length).toBeGreaterThanOrEqual(3);
});

test("a seed replays exactly", async () => {
  const messagesOf = async (seed) => {
    const sent = [];
    await runStorm(seed, ({ network }) => Object.assign(network, { sent }));
    return sent;
  };
  const first = await messagesOf(1);
  expect(first.length).toBeGreaterThan(100);
  expect(await messagesOf(1)).toEqual(first);
  expect(await messagesOf(2)).not.toEqual(first);
});
