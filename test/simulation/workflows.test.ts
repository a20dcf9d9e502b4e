import { expect, test } from "vitest";
import { runWorkflowStorm } from "./workflow-storm.ts";

// To replay one: npm run simulate -- --workflows --seed N
test("workflows keep their promises through crashes of either side", async () => {
  const tallies = [];
  for (let seed = 0; seed < 12; seed++) {
    const { referee } = await runWorkflowStorm(seed).catch((cause) => {
      throw new Error(`Seed ${seed}: ${cause.message}`, { cause });
    });
    tallies.push(referee.tally);
  }
  for (const what of ["steps", "skipped", "reruns"])
    expect(tallies.filter((tally) => tally[what] > 0).length, what).toBeGreaterThan(3);
});
