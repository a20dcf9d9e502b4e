import { expect, test } from "vitest";
import { runSharingStorm } from "./sharing-storm.ts";

/**
 * In 60 and 158, the reservations of three jobs compete for one node. In 745, 938, 1123 and 2009, another job
 * makes one useless. In 950, one plan makes a job wait and then frees capacity for it.
 * In 2423, 3407 and 6719, three jobs could preempt each other in turn. In 7789, quota is freed for a
 * job with a reservation that is not the first of its lane.
 */
const SEEDS = [
  ...Array(10).keys(),
  60,
  158,
  745,
  938,
  950,
  1123,
  1227,
  2009,
  2423,
  3407,
  6719,
  7789,
];

// To replay one: npm run simulate -- --sharing --seed N
test("a fleet that teams compete for keeps every promise", { timeout: 900_000 }, async () => {
  const tallies = [];
  for (const seed of SEEDS) {
    const { referee } = await runSharingStorm(seed).catch((cause) => {
      throw new Error(`Seed ${seed}: ${cause.message}`, { cause });
    });
    tallies.push(referee.tally);
  }
  for (const what of ["evictions", "formations", "claims"])
    expect(tallies.filter((tally) => tally[what] > 0).length, what).toBeGreaterThan(
      SEEDS.length / 2,
    );
});
