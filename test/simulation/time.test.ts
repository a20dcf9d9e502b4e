import { expect, test } from "vitest";
import { countedRuns } from "../../core/model/slots.ts";
import { SimulatedFleet, sleepJob } from "./fleet.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const DAY = 1440 * MINUTE;

const statesOf = (fleet, jobId) =>
  fleet.executions(jobId).map(({ nodeId, state }) => `${nodeId} ${state}`);
const isConnected = (fleet, nodeId) => fleet.orchestrator.writer.state.presence(nodeId).connected;

test("an idle fleet sends one heartbeat a minute, and writes nothing", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  await fleet.submit();
  await fleet.time.advance(MINUTE);
  const commits = () => [fleet.hub.disk.commits, fleet.nodes[0].disk.commits];
  const before = commits();
  fleet.network.sent = [];
  await fleet.time.advance(100 * MINUTE);
  expect(fleet.network.sent.map(({ type }) => type)).toEqual(Array(100).fill("heartbeat"));
  expect(commits()).toEqual(before);
});

test("a job that leaves the node nothing to decide takes one message each way", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  fleet.network.sent = [];
  const jobId = await fleet.submit({ ms: 1 });
  await fleet.time.advance(10);
  expect(fleet.job(jobId).state).toBe("Completed");
  // The last one only acknowledges the report.
  expect(fleet.network.sent.map(({ type }) => type)).toEqual(["desired", "reports", "desired"]);
});

test("a node is disconnected after 150 s of silence, and not before", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  fleet.cutOff(fleet.nodes[0], DAY);
  await fleet.time.advance(149 * SECOND);
  expect(isConnected(fleet, "n0")).toBe(true);
  await fleet.time.advance(2 * SECOND);
  expect(isConnected(fleet, "n0")).toBe(false);
});

test("a late last will does not disconnect a node that is back", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  fleet.network.sever(fleet.nodes[0].life, 10 * SECOND);
  await fleet.time.advance(11 * SECOND);
  expect(fleet.network.sent.at(-1).type).toBe("offline");
  expect(isConnected(fleet, "n0")).toBe(true);
});

test("a disconnected node keeps its work until ReplaceAfter, and a result that comes second does not count", async () => {
  const fleet = await SimulatedFleet.start(1, 2);
  const jobId = await fleet.submit({ ms: MINUTE });
  await fleet.time.advance(SECOND);
  fleet.cutOff(fleet.nodes[0]);
  await fleet.time.advance(5 * MINUTE - SECOND);
  expect(statesOf(fleet, jobId)).toEqual(["n0 Running"]);
  await fleet.time.advance(5 * SECOND);
  expect(statesOf(fleet, jobId)).toEqual(["n0 Failed", "n1 Running"]);

  await fleet.time.advance(2 * MINUTE);
  fleet.nodes[0].life.isCutOff = false;
  await fleet.time.advance(5 * MINUTE);
  const [lost, replacement] = fleet.executions(jobId);
  expect(lost).toMatchObject({
    state: "Failed",
    failure: { type: "NodeFailed" },
    output: { exitCode: 0 },
  });
  // Its result stays within reach, since the node may have deleted the sources.
  expect(lost.published).toBeDefined();
  expect(countedRuns(fleet.job(jobId).spec, [lost, replacement])).toEqual([replacement]);
  expect(replacement).toMatchObject({ state: "Completed", previousId: lost.id, partition: 0 });
});

test("a lost node that brings its result first is counted, and its replacement is stopped", async () => {
  const fleet = await SimulatedFleet.start(1, 2);
  const jobId = await fleet.submit({ ms: 4 * MINUTE });
  await fleet.time.advance(SECOND);
  fleet.cutOff(fleet.nodes[0]);
  await fleet.time.advance(6 * MINUTE);
  fleet.nodes[0].life.isCutOff = false;
  await fleet.time.advance(2 * MINUTE);
  expect(statesOf(fleet, jobId)).toEqual(["n0 Completed", "n1 Cancelled"]);
  expect(countedRuns(fleet.job(jobId).spec, fleet.executions(jobId))).toMatchObject([
    { nodeId: "n0", published: { Type: "local" } },
  ]);
  expect(fleet.executions(jobId)[0].failure).toBeUndefined();
  expect(fleet.job(jobId).state).toBe("Completed");
});

test("a link that drops during bidding is not held against the node", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  const jobId = await fleet.submit({ Count: 25, CPU: 0.01, bids: true });
  fleet.network.sever(fleet.nodes[0].life);
  await fleet.time.advance(5 * SECOND);
  expect(fleet.job(jobId).state).toBe("Completed");
});

test("a node whose card is restored from an image rejoins, however often", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  const [node] = fleet.nodes;
  const restore = node.disk.backUp();
  for (let round = 0; round < 4; round++) {
    const jobId = await fleet.submit();
    await fleet.time.advance(MINUTE);
    expect(fleet.job(jobId).state).toBe("Completed");
    fleet.crash(node);
    restore();
    await fleet.boot(node);
  }
});

test("a last will counts even if it overtakes the commit of its own hello", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  const [node] = fleet.nodes;
  fleet.crash(node);
  await fleet.time.advance(SECOND);
  fleet.hub.disk.latencyMs = () => 100;
  fleet.orchestrator.jobs.submit(sleepJob());
  await fleet.boot(node);
  await fleet.time.advance(10);
  fleet.crash(node);
  await fleet.time.advance(SECOND);
  expect(isConnected(fleet, "n0")).toBe(false);
});

test("a last will that comes while the store refuses writes still starts the wait for ReplaceAfter", async () => {
  const fleet = await SimulatedFleet.start(1, 2);
  const jobId = await fleet.submit({ ms: 10 * MINUTE });
  await fleet.time.advance(SECOND);
  const refusals = ["after"];
  Object.assign(fleet.hub.disk, { latencyMs: () => 100, refusal: () => refusals.pop() });
  fleet.orchestrator.jobs.submit(sleepJob({ bids: true, Count: 9 })).catch(() => {});
  fleet.crash(fleet.nodes[0], 150);
  await fleet.time.advance(20 * MINUTE);
  expect(statesOf(fleet, jobId)).toEqual(["n0 Failed", "n1 Completed"]);
});

test("whoever waits for a job hears of its end, even from a commit that seemed to fail", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  const jobId = await fleet.submit();
  await fleet.time.advance(100);
  const refusals = ["after"];
  fleet.hub.disk.refusal = () => refusals.pop();
  const ended = fleet.orchestrator.jobs.waitForEnd(
    { jobId, version: 1 },
    DAY,
    new AbortController().signal,
  );
  await fleet.time.advance(2 * SECOND);
  expect(await Promise.race([ended, "still waiting"])).toMatchObject({ state: "Completed" });
});

test("with ReplaceAfter never, a result that was finished offline arrives a week and a reboot later", async () => {
  const fleet = await SimulatedFleet.start(1, 2);
  const [node] = fleet.nodes;
  const jobId = await fleet.submit({ ms: MINUTE, Disconnect: { ReplaceAfter: "never" } });
  await fleet.time.advance(SECOND);
  fleet.cutOff(node);
  await fleet.time.advance(2 * MINUTE);
  for (const machine of [node, fleet.nodes[1]]) fleet.crash(machine);
  await fleet.time.advance(7 * DAY);
  await fleet.boot(node);
  await fleet.time.advance(SECOND);
  expect(statesOf(fleet, jobId)).toEqual(["n0 Completed"]);
  expect(fleet.starts).toHaveLength(1);
});

test("an agent that restarts with no link runs an interrupted task again, as its second run", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  await fleet.submit({ ms: MINUTE });
  await fleet.time.advance(SECOND);
  for (const machine of [fleet.hub, fleet.nodes[0]]) fleet.crash(machine);
  await fleet.boot(fleet.nodes[0]);
  await fleet.time.advance(SECOND);
  expect(fleet.starts.map(({ run }) => run)).toEqual([1, 2]);
});

test("the orchestrator's absence does not count as a node's silence", async () => {
  const fleet = await SimulatedFleet.start(1, 2);
  const jobId = await fleet.submit({ ms: 30 * MINUTE, Disconnect: { ReplaceAfter: "1s" } });
  await fleet.time.advance(SECOND);
  fleet.crash(fleet.hub);
  await fleet.time.advance(20 * MINUTE);
  await fleet.boot(fleet.hub);
  await fleet.time.advance(11 * MINUTE);
  expect(statesOf(fleet, jobId)).toEqual(["n0 Completed"]);
});

test("a node that does not answer holds a job up only briefly", async () => {
  const fleet = await SimulatedFleet.start(1, 2);
  await fleet.time.advance(10 * SECOND);
  fleet.cutOff(fleet.nodes[0], DAY);
  const jobId = await fleet.submit();
  await fleet.time.advance(1.9 * SECOND);
  expect(statesOf(fleet, jobId)).toEqual(["n0 AskedForBid"]);
  await fleet.time.advance(2 * SECOND);
  expect(statesOf(fleet, jobId)).toEqual(["n0 BidRejected", "n1 Completed"]);
});

test("a bid that goes unanswered expires", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  fleet.cutOff(fleet.nodes[0], DAY);
  const jobId = await fleet.submit({ bids: true });
  await fleet.time.advance(29.9 * SECOND);
  expect(statesOf(fleet, jobId)).toEqual(["n0 AskedForBid"]);
  await fleet.time.advance(0.2 * SECOND);
  expect(statesOf(fleet, jobId)).toEqual(["n0 BidRejected"]);
});

test.for([DAY, -DAY])(
  "TotalTimeout holds across a restart and a clock jump of %i ms",
  async (jumpMs) => {
    const fleet = await SimulatedFleet.start(1, 1);
    const jobId = await fleet.submit({ ms: DAY, Timeouts: { TotalTimeout: "10m" } });
    fleet.hub.life.wallOffsetMs += jumpMs;
    await fleet.time.advance(4 * MINUTE);
    fleet.crash(fleet.hub);
    await fleet.time.advance(MINUTE);
    await fleet.boot(fleet.hub);
    await fleet.time.advance(5 * MINUTE - SECOND);
    expect(fleet.job(jobId).state).toBe("Running");
    await fleet.time.advance(2 * SECOND);
    expect(fleet.job(jobId).failure.code).toBe("TotalTimeout");
  },
);

test("a task's own failure is retried only as Retry says", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  const jobId = await fleet.submit({ ms: 0, exitCode: 1, Retry: { Attempts: 2, Backoff: "1m" } });
  await fleet.time.advance(10 * MINUTE);
  expect(fleet.starts.map(({ atMs }) => Math.round(atMs / MINUTE))).toEqual([0, 1, 2]);
  expect(fleet.job(jobId)).toMatchObject({ state: "Failed", failure: { type: "NonZeroExit" } });
});

test("the room of a stopped task is used only once that task is gone", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  const [first, second] = [await fleet.submit({ CPU: 1, ms: DAY }), await fleet.submit({ CPU: 1 })];
  await fleet.time.advance(SECOND);
  await fleet.orchestrator.jobs.stop(first, "stop");
  await fleet.time.advance(2 * SECOND);
  expect(statesOf(fleet, second)).toEqual(["n0 Completed"]);
  expect(fleet.nodes[0].peakCpu).toBe(1);
});

test("submissions that arrive during a sync share the next one", async () => {
  const fleet = await SimulatedFleet.start(1, 0);
  const { disk } = fleet.hub;
  disk.latencyMs = () => 100;
  const before = disk.commits;
  let answered = 0;
  for (let n = 0; n < 50; n++) {
    fleet.orchestrator.jobs.submit(sleepJob()).then(() => answered++);
    await fleet.time.advance(1);
  }
  expect(answered).toBe(0);
  await fleet.time.advance(SECOND);
  expect([answered, disk.commits - before]).toEqual([50, 2]);
});

test("a refused commit is a retryable error, and no node hears of it", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  fleet.hub.disk.refusal = () => "before";
  await expect(fleet.orchestrator.jobs.submit(sleepJob())).rejects.toMatchObject({
    retryable: true,
  });
  await fleet.time.advance(MINUTE);
  expect(fleet.starts).toEqual([]);

  fleet.hub.disk.refusal = () => undefined;
  const jobId = await fleet.submit({ CPU: 1 });
  await fleet.time.advance(MINUTE);
  expect(fleet.job(jobId).state).toBe("Completed");
});
