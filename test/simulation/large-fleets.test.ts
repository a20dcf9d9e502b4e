import { expect, test } from "vitest";
import { SimulatedFleet, sleepJob } from "./fleet.ts";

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
  const id = await fleet.submit({ Count: NODES });
  while (fleet.executions(id).some(({ state }) => state !== "Completed"))
    await fleet.time.advance(5);
  expect(fleet.job(id).state).toBe("Running");
  await fleet.reboot(fleet.hub);
  expect(fleet.job(id).state).toBe("Completed");
});

test("a pass that a crash cuts short goes on, and no node runs the job twice", async () => {
  const fleet = await SimulatedFleet.start(1, NODES);
  fleet.hub.disk.latencyMs = () => 10;
  const receipt = fleet.orchestrator.jobs.submit(sleepJob({ Type: "ops" }));
  await fleet.time.advance(11);
  const { jobId } = await receipt;
  expect(fleet.executions(jobId).length).toBeLessThan(NODES);
  await fleet.reboot(fleet.hub);
  await fleet.time.advance(90 * SECOND);
  expect([fleet.job(jobId).state, fleet.starts.length]).toEqual(["Completed", NODES]);
});

test("a quota lets an ops job through a few nodes at a time", async () => {
  const fleet = await SimulatedFleet.start(1, NODES);
  await fleet.setQueue("default", { quota: { CPU: 20 } });
  let most = 0;
  fleet.onStart = () => {
    most = Math.max(most, fleet.running().length + 1);
  };
  const id = await fleet.submit({ Type: "ops" });
  await fleet.time.advance(10 * SECOND);
  expect([fleet.job(id).message, most]).toEqual([`${NODES} of ${NODES} nodes completed`, 40]);
});

test("the index finds a node by its label or its path, and follows a change of labels", async () => {
  const fleet = await SimulatedFleet.start(1, NODES, {}, (index) => ({
    labels: { site: `s${index}` },
    lacksPath: index !== 7,
    info: { allowedPaths: index === 7 ? ["/data"] : ["/other"] },
  }));
  const askedFor = async (job) => {
    const id = await fleet.submit(job);
    await fleet.time.advance(2 * SECOND);
    return { job: fleet.job(id), nodeIds: fleet.executions(id).map(({ nodeId }) => nodeId) };
  };
  expect((await askedFor({ Constraints: ["site=s250"] })).nodeIds).toEqual(["n250"]);
  expect((await askedFor({ Constraints: ["favour_site=s9"] })).nodeIds).toEqual(["n9"]);
  expect((await askedFor({ Constraints: ["favour_site=none"] })).job.state).toBe("Completed");
  expect((await askedFor({ bids: true })).nodeIds).toEqual(["n7"]);

  const relabel = () => ({ labels: { site: "moved" } });
  void fleet.orchestrator.nodeRegistry.updateOverrides("n250", "Changed", "a test", relabel);
  expect((await askedFor({ Constraints: ["site in (moved,none)"] })).nodeIds).toEqual(["n250"]);
  expect((await askedFor({ Constraints: ["site=s250"] })).job.message).toMatch(
    /does not match site=s250; every other node does not fit the job$/,
  );
});

test("no node is taken for lost while others are still finding a restarted orchestrator", async () => {
  const fleet = await SimulatedFleet.start(1, 12);
  const job = { Type: "daemon", ms: 1e12, Disconnect: { ReplaceAfter: "10s" } };
  const id = await fleet.submit(job);
  await fleet.time.advance(SECOND);
  fleet.crash(fleet.hub);
  for (const node of fleet.nodes) fleet.cutOff(node);
  await fleet.boot(fleet.hub);
  for (const node of fleet.nodes) {
    await fleet.time.advance(40 * SECOND);
    fleet.mend(node);
    await fleet.reboot(node);
    expect(fleet.executions(id).filter(({ failure }) => failure?.code === "NodeLost")).toEqual([]);
  }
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

test("nodes that keep arriving after a restart do not put off the loss of a dead node for ever", async () => {
  const fleet = await SimulatedFleet.start(1, 18);
  const id = await fleet.submit({ ms: 1e12, Disconnect: { ReplaceAfter: "10s" } });
  await fleet.time.advance(SECOND);
  fleet.crash(fleet.hub);
  for (const node of fleet.nodes) fleet.crash(node);
  await fleet.boot(fleet.hub);
  for (const node of fleet.nodes.filter((each) => each.id !== fleet.executions(id)[0].nodeId)) {
    await fleet.time.advance(40 * SECOND);
    await fleet.boot(node);
  }
  expect(fleet.executions(id).map(({ state }) => state)).toEqual(["Failed", "Running"]);
});

test.each([3, 12])(
  "a slot that waits for its node and then for quota runs, with %i nodes",
  async (count) => {
    const fleet = await SimulatedFleet.start(1, count);
    await fleet.setQueue("other", {});
    await fleet.setQueue("default", { quota: { CPU: 0.5 } });
    await fleet.submit({ Type: "ops", Nodes: ["n0"], Queue: "other", CPU: 1, ms: 1500 });
    const ids = [await fleet.submit({ Type: "ops" }), await fleet.submit({ Type: "ops" })];
    await fleet.time.advance(30 * SECOND);
    expect(ids.map((id) => fleet.job(id).state)).toEqual(["Completed", "Completed"]);
  },
);

test("a large fleet places and refuses jobs as a small one does", async () => {
  const fleet = await SimulatedFleet.start(1, NODES, {}, (index) => ({
    labels: { site: `s${index}` },
    lacksPath: index !== 7,
    info: { allowedPaths: index === 7 ? ["/data"] : ["/other"] },
  }));
  const run = async (job) => {
    const id = await fleet.submit(job);
    await fleet.time.advance(4 * SECOND);
    return { ...fleet.job(id), nodeIds: fleet.executions(id).map(({ nodeId }) => nodeId) };
  };
  const Constraints = ["favour_site=s9"];
  const retried = await run({ Constraints, exitCode: 1, Retry: { Attempts: 1, Backoff: "1s" } });
  expect(retried.nodeIds.map((id) => id === "n9")).toEqual([true, false]);
  const spread = await run({ Constraints, Count: 3, CPU: 0.1 });
  expect([spread.nodeIds[0], new Set(spread.nodeIds).size]).toEqual(["n9", 3]);
  expect((await run({ Constraints, bids: true })).nodeIds[0]).toBe("n7");
  const unfit = await run({ Constraints: ["site=s250"], needs: { GPU: 1 } });
  expect(unfit.message).toContain("n250 offers 0 GPU");

  await fleet.setQueue("default", { quota: { CPU: 0.1 } });
  expect((await run({ Type: "ops" })).state).toBe("Failed");
});
