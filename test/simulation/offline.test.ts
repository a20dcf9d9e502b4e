import { describe, expect, test } from "vitest";
import { isLive, RUNS_MAX } from "../../core/model/execution.ts";
import { SimulatedFleet } from "./fleet.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const SERVICE = { Name: "web", Type: "service", ms: 1e12, CPU: 0.1 };
const NEVER = { Disconnect: { ReplaceAfter: "never" } };

const statesOf = (fleet, jobId) =>
  fleet.executions(jobId).map(({ nodeId, state }) => `${nodeId} ${state}`);
const copiesOf = (fleet, jobId) =>
  fleet.running(jobId).map(({ nodeId, version }) => `${nodeId} v${version}`);

function historyOf({ hub: { disk } }, jobId) {
  const events = disk.keys(`event/${jobId}/`).map((key) => disk.read(key));
  return events.filter(({ executionId }) => executionId).map(({ newState }) => newState);
}

/** A fleet whose first node runs the job. */
async function fleetWith(job, nodeCount = 1) {
  const fleet = await SimulatedFleet.start(1, nodeCount);
  const jobId = await fleet.submit(job);
  await fleet.time.advance(SECOND);
  return { fleet, jobId, node: fleet.nodes[0], time: fleet.time };
}

/** Ends the job's one task, and waits for long enough that its node starts it again. */
async function crashTask(fleet, jobId, waitMs = 6 * MINUTE) {
  fleet.running(jobId)[0].exit(1);
  await fleet.time.advance(waitMs);
}

describe("with no uplink", () => {
  test("an agent finishes its work and keeps its service up, through a reboot, and reports it all later, once and in order", async () => {
    const { fleet, jobId: service, node, time } = await fleetWith({ ...SERVICE, ...NEVER });
    const batch = await fleet.submit({ ms: MINUTE, uploads: true, ...NEVER });
    await time.advance(SECOND);
    fleet.cutOff(node);

    await crashTask(fleet, service);
    expect(copiesOf(fleet, service)).toEqual(["n0 v1"]);
    await fleet.reboot(node);
    await time.advance(MINUTE);
    expect(copiesOf(fleet, service)).toEqual(["n0 v1"]);
    expect([service, batch].map((id) => statesOf(fleet, id))).toEqual([
      ["n0 Running"],
      ["n0 Running"],
    ]);

    const [copy] = fleet.running(service);
    // Every message now comes twice, and the second copy is late.
    fleet.network.delaysMs = () => [1, 7 * SECOND];
    fleet.mend(node);
    await time.advance(5 * MINUTE);
    expect(historyOf(fleet, batch)).toEqual(["Assigned", "Running", "Publishing", "Completed"]);
    expect(historyOf(fleet, service)).toEqual([
      ...["Assigned", "Running", "Failed"],
      ...["Assigned", "Running", "Running"],
    ]);
    expect(fleet.starts.filter(({ jobId }) => jobId === batch)).toHaveLength(1);
    expect(fleet.running()).toEqual([copy]);
  });

  test.for(["service", "daemon"])("a %s outlasts any number of reboots", async (Type) => {
    const { fleet, jobId, node, time } = await fleetWith({ ...SERVICE, ...NEVER, Type });
    fleet.cutOff(node);
    for (let reboots = 0; reboots < 4 * RUNS_MAX; reboots++) {
      await fleet.reboot(node);
      await time.advance(MINUTE);
      expect(copiesOf(fleet, jobId)).toEqual(["n0 v1"]);
    }
    const [copy] = fleet.running();
    fleet.mend(node);
    await time.advance(5 * MINUTE);
    expect(fleet.running()).toEqual([copy]);
    expect(fleet.executions(jobId).filter(isLive)).toMatchObject([{ id: copy.executionId }]);
  });

  test("a daemon that keeps crashing is started ever more slowly, and a long backlog disturbs no copy", async () => {
    const { fleet, jobId, node, time } = await fleetWith({ ...SERVICE, Type: "daemon" });
    fleet.cutOff(node);
    node.failsWith = "Trap";
    await crashTask(fleet, jobId, 600 * MINUTE);
    const gaps = fleet.starts
      .slice(2)
      .map(({ atMs }, index) => Math.round((atMs - fleet.starts[index + 1].atMs) / SECOND));
    expect([...gaps.slice(0, 3), gaps.at(-1)]).toEqual([10, 20, 40, 300]);

    node.failsWith = undefined;
    await time.advance(6 * MINUTE);
    const [copy] = fleet.running();
    fleet.network.delaysMs = () => [2 * SECOND];
    fleet.mend(node);
    await time.advance(10 * MINUTE);
    expect(fleet.running()).toEqual([copy]);
    const ran = fleet.executions(jobId).filter(({ run }) => run > 0);
    expect(ran.map(({ id }) => id)).toEqual(fleet.starts.map(({ executionId }) => executionId));
  });

  test("a service that can never work is not started again", async () => {
    const { fleet, jobId, node } = await fleetWith(SERVICE);
    fleet.cutOff(node);
    node.failsWith = "InvalidModule";
    await crashTask(fleet, jobId, 60 * MINUTE);
    expect(fleet.starts).toHaveLength(2);
  });

  test("a stop that was issued meanwhile takes effect on return", async () => {
    const { fleet, jobId, node, time } = await fleetWith(SERVICE);
    fleet.cutOff(node);
    await fleet.orchestrator.jobs.stop(jobId, "stop");
    await crashTask(fleet, jobId);
    expect(copiesOf(fleet, jobId)).toEqual(["n0 v1"]);

    fleet.mend(node);
    await time.advance(2 * MINUTE);
    expect([fleet.running(), node.disk.keys("execution/")]).toEqual([[], []]);
    expect(statesOf(fleet, jobId)).toEqual(["n0 Cancelled", "n0 Cancelled"]);
  });

  test("an update that was issued meanwhile takes effect on return, once the old version has ended", async () => {
    const { fleet, jobId, node, time } = await fleetWith(SERVICE);
    fleet.cutOff(node);
    await fleet.submit({ ...SERVICE, Meta: { release: "2" } });
    await crashTask(fleet, jobId);
    expect(copiesOf(fleet, jobId)).toEqual(["n0 v1"]);

    fleet.mend(node);
    await time.advance(2 * MINUTE);
    expect(copiesOf(fleet, jobId)).toEqual(["n0 v2"]);
    expect(node.peakCpu).toBe(SERVICE.CPU);
  });

  test("a power cut does not bring back a restart that was called off", async () => {
    const { fleet, jobId, node, time } = await fleetWith(SERVICE, 2);
    await crashTask(fleet, jobId, MINUTE);
    fleet.cutOff(node);
    await fleet.reboot(node);
    await time.advance(MINUTE);
    expect(copiesOf(fleet, jobId)).toEqual(["n1 v1"]);
  });
});

test("a service stays up while the log of an earlier run can't be uploaded", async () => {
  const { fleet, jobId, node, time } = await fleetWith({ ...SERVICE, uploads: true });
  node.stuckUpload = fleet.starts[0].executionId;
  await crashTask(fleet, jobId);
  await crashTask(fleet, jobId);
  expect(statesOf(fleet, jobId)).toEqual(["n0 Publishing", "n0 Failed", "n0 Running"]);
  node.stuckUpload = undefined;
  await time.advance(MINUTE);
  expect(statesOf(fleet, jobId)).toEqual(["n0 Failed", "n0 Failed", "n0 Running"]);
});

// For batch, where the first result wins, see time.test.ts.
describe("when a service's node is away", () => {
  test.for([0, 2])(
    "it is replaced after ReplaceAfter, and the replacement stays, after %i restarts on the old node",
    async (restarts) => {
      const job = { ...SERVICE, Disconnect: { ReplaceAfter: "30m" } };
      const { fleet, jobId, node, time } = await fleetWith(job, 2);
      fleet.cutOff(node);
      for (let count = 0; count < restarts; count++) await crashTask(fleet, jobId);
      await time.advance(30 * MINUTE - time.nowMs);
      expect(copiesOf(fleet, jobId)).toEqual(["n0 v1"]);
      await time.advance(MINUTE);
      expect(copiesOf(fleet, jobId)).toEqual(["n0 v1", "n1 v1"]);

      const [, replacement] = fleet.running();
      fleet.mend(node);
      await time.advance(2 * MINUTE);
      expect(fleet.running()).toEqual([replacement]);
    },
  );

  test("with never, there is no second copy, even if the link drops just as the task's end is heard", async () => {
    const { fleet, jobId, node, time } = await fleetWith({ ...SERVICE, ...NEVER }, 2);
    await crashTask(fleet, jobId, 1.5);
    fleet.cutOff(node);
    await time.advance(SECOND);
    expect(statesOf(fleet, jobId)[0]).toBe("n0 Failed");
    await time.advance(1440 * MINUTE);
    expect(copiesOf(fleet, jobId)).toEqual(["n0 v1"]);

    fleet.mend(node);
    await time.advance(2 * MINUTE);
    expect(statesOf(fleet, jobId)).toEqual(["n0 Failed", "n0 Running"]);
    expect(fleet.starts).toHaveLength(2);
  });
});

test("with never, a service moves once its node says that it can't start it again", async () => {
  const { fleet, jobId, node } = await fleetWith({ ...SERVICE, ...NEVER, bids: true }, 2);
  node.lacksPath = true;
  await crashTask(fleet, jobId);
  expect(copiesOf(fleet, jobId)).toEqual(["n1 v1"]);
});
