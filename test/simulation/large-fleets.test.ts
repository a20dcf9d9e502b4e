import { expect, test } from "vitest";
import { SimulatedFleet } from "./fleet.ts";

const SECOND = 1000;
const NODES = 300;

/** Counts how often the scheduler reads all of a job's executions. */
async function countLooks({ orchestrator: { writer } }) {
  const looks = { count: 0 };
  const state = await writer.write((transaction) => transaction.state);
  const executionsOf = state.executionsOf.bind(state);
  state.executionsOf = (jobId) => ++looks.count && executionsOf(jobId);
  return looks;
}

test("an ops job on a large fleet is looked at a few times, and not once for each report", async () => {
  const fleet = await SimulatedFleet.start(1, NODES);
  await fleet.time.advance(10 * SECOND);
  const looks = await countLooks(fleet);
  const id = await fleet.submit({ Type: "ops" });
  await fleet.time.advance(2 * SECOND);
  expect(fleet.job(id).message).toBe(`${NODES} of ${NODES} nodes completed`);
  expect(looks.count).toBeGreaterThan(0);
  expect(looks.count).toBeLessThan(NODES / 10);
});

test("a look that was put off is made up for after a crash", async () => {
  const fleet = await SimulatedFleet.start(1, NODES);
  const id = await fleet.submit({ Type: "ops" });
  while (fleet.executions(id).some(({ state }) => state !== "Completed"))
    await fleet.time.advance(5);
  expect(fleet.job(id).state).toBe("Running");
  await fleet.reboot(fleet.hub);
  expect(fleet.job(id).state).toBe("Completed");
});

test("the one node with room is found, though a sample misses it", async () => {
  const fleet = await SimulatedFleet.start(1, NODES);
  await fleet.submit({ Count: NODES - 1, CPU: 1, ms: 1e9 });
  for (let round = 0; round < 10; round++) {
    const id = await fleet.submit({ CPU: 1 });
    await fleet.time.advance(2 * SECOND);
    expect(fleet.job(id).state).toBe("Completed");
  }
});

test("an ops job skips no node of a large fleet that is still finding a restarted orchestrator", async () => {
  const fleet = await SimulatedFleet.start(1, 120);
  fleet.crash(fleet.hub);
  await fleet.boot(fleet.hub);
  const jobId = await fleet.submit({ Type: "ops" });
  await fleet.time.advance(30 * SECOND);
  expect(fleet.job(jobId).message).toBe("120 of 120 nodes completed");
});
