import { expect, test } from "vitest";
import { SimulatedFleet } from "./fleet.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const RETRY_TWICE = { Retry: { Attempts: 2, Backoff: "1m" } };

const attemptsOf = (fleet, jobId) =>
  fleet
    .executions(jobId)
    .map(({ nodeId, state, failure }) => `${nodeId} ${failure?.type ?? state}`);
const waitsOf = ({ starts }) =>
  starts.slice(1).map(({ atMs }, index) => Math.round((atMs - starts[index].atMs) / SECOND));

test.for([
  { type: "NonZeroExit", job: { exitCode: 1 }, waits: [60, 60] },
  { type: "TaskError", job: { failsWith: "Trap" }, waits: [60, 60] },
  { type: "NodeError", job: { failsWith: "RunnerDied" }, waits: [1, 2, 4, 8, 16] },
  { type: "ResourcesMissing", job: { failsWith: "InputMissing" }, waits: [1, 2, 4, 8, 16] },
  { type: "InvalidRequest", job: { failsWith: "InvalidModule" }, waits: [] },
  { type: "Aborted", job: { ms: 1e9, Timeouts: { TotalTimeout: "1m" } }, waits: [] },
])("$type is tried again after $waits seconds, and ends the job", async ({ type, job, waits }) => {
  const fleet = await SimulatedFleet.start(1, 2);
  const jobId = await fleet.submit({ ms: 0, ...job, ...RETRY_TWICE });
  await fleet.time.advance(60 * MINUTE);
  expect(waitsOf(fleet)).toEqual(waits);
  expect(fleet.job(jobId)).toMatchObject({ state: "Failed", failure: { type } });
});

test("each of the system's failures is retried elsewhere, and none counts against Retry.Attempts", async () => {
  const fleet = await SimulatedFleet.start(1, 6);
  const { time, nodes } = fleet;
  nodes[0].failsWith = "RunnerDied";
  nodes[1].failsWith = "InputMissing";
  const jobId = await fleet.submit({ ms: 20 * MINUTE, exitCode: 1, Retry: { Attempts: 1 } });
  await time.advance(MINUTE);
  for (let reboots = 0; reboots < 5; reboots++) {
    await fleet.reboot(nodes[2]);
    await time.advance(SECOND);
  }
  await time.advance(MINUTE);
  fleet.crash(nodes[3]);
  await time.advance(60 * MINUTE);
  expect(attemptsOf(fleet, jobId)).toEqual([
    "n0 NodeError",
    "n1 ResourcesMissing",
    "n2 RestoreError",
    "n3 NodeFailed",
    "n4 NonZeroExit",
    "n5 NonZeroExit",
  ]);
  expect(fleet.job(jobId).failure.type).toBe("NonZeroExit");
});
