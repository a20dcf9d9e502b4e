import { describe, expect, test } from "vitest";
import { isLive } from "../../core/model/execution.ts";
import { nodeOutcomes } from "../../orchestrator/api/views/node-outcomes.ts";
import { explainWaiting } from "../../orchestrator/scheduler/queries/explain.ts";
import { SimulatedFleet } from "./fleet.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const FOR_EVER = 1e12;
const IN_OSLO = [{ Key: "site", Operator: "=", Values: ["oslo"] }];

const liveOn = (fleet, jobId) =>
  fleet
    .executions(jobId)
    .filter(isLive)
    .map(({ nodeId }) => nodeId)
    .sort();

function rowsOf(fleet, jobId) {
  const { writer, now } = fleet.orchestrator;
  const rows = nodeOutcomes(
    fleet.job(jobId),
    fleet.executions(jobId),
    (nodeId) => writer.state.presence(nodeId).connected,
    explainWaiting(writer.state, jobId, now()),
  );
  return rows.map(({ NodeID, State, Reason }) => `${NodeID} ${State} ${Reason}`.trim());
}

async function relabel(fleet, node, labels) {
  fleet.crash(node);
  await fleet.boot(Object.assign(node, { labels }));
  await fleet.time.advance(SECOND);
}

describe("an ops job", () => {
  test("runs once on each matching node, waits for a busy one, and skips one that is offline", async () => {
    const fleet = await SimulatedFleet.start(1, 4);
    for (const node of fleet.nodes.slice(0, 3)) await relabel(fleet, node, { site: "oslo" });
    fleet.crash(fleet.nodes[2]);
    await fleet.time.advance(SECOND);
    await fleet.submit({ CPU: 1, ms: MINUTE });

    const jobId = await fleet.submit({ Type: "ops", Constraints: IN_OSLO });
    await fleet.time.advance(5 * SECOND);
    expect(rowsOf(fleet, jobId)).toEqual([
      "n0 Waiting does not have 0.5 CPU free",
      "n1 Completed",
      "n2 Skipped is disconnected",
    ]);
    await relabel(fleet, fleet.nodes[3], { site: "oslo" });
    await fleet.time.advance(MINUTE);
    expect(fleet.job(jobId)).toMatchObject({
      state: "Completed",
      message: "2 of 3 nodes completed, 1 skipped",
    });
  });

  test("runs on a node that returns within its QueueTimeout, and skips one that does not", async () => {
    const fleet = await SimulatedFleet.start(1, 2);
    for (const node of fleet.nodes) fleet.crash(node);
    await fleet.time.advance(SECOND);
    const jobId = await fleet.submit({ Type: "ops", Timeouts: { QueueTimeout: "10m" } });
    await fleet.time.advance(9 * MINUTE);
    await fleet.boot(fleet.nodes[0]);
    await fleet.time.advance(59 * SECOND);
    expect(rowsOf(fleet, jobId)).toEqual(["n0 Completed", "n1 Waiting is disconnected"]);
    await fleet.time.advance(2 * SECOND);
    expect(rowsOf(fleet, jobId)).toEqual(["n0 Completed", "n1 Skipped is disconnected"]);
  });

  test("skips a node whose link died unnoticed, and none that is still finding a restarted orchestrator", async () => {
    const fleet = await SimulatedFleet.start(1, 2);
    fleet.crash(fleet.hub);
    await fleet.boot(fleet.hub);
    const early = await fleet.submit({ Type: "ops" });
    await fleet.time.advance(30 * SECOND);
    expect(fleet.job(early).message).toBe("2 of 2 nodes completed");

    fleet.crash(fleet.nodes[1], FOR_EVER);
    const late = await fleet.submit({ Type: "ops" });
    await fleet.time.advance(3 * MINUTE);
    expect(fleet.job(late).message).toBe("1 of 2 nodes completed, 1 skipped");
  });

  test("runs on a node that comes back while it is still taken for connected", async () => {
    const fleet = await SimulatedFleet.start(1, 1);
    const [node] = fleet.nodes;
    await fleet.time.advance(10 * SECOND);
    // Its last will comes only as it dials again.
    fleet.crash(node, 20 * SECOND);
    const jobId = await fleet.submit({ Type: "ops" });
    await fleet.time.advance(19 * SECOND);
    expect(rowsOf(fleet, jobId)).toEqual(["n0 Waiting has not answered yet"]);
    await fleet.time.advance(2 * SECOND);
    await fleet.boot(node);
    await fleet.time.advance(10 * SECOND);
    expect(rowsOf(fleet, jobId)).toEqual(["n0 Completed"]);
  });

  test("is retried on the same node, and fails if any node does, or if none ran it", async () => {
    const fleet = await SimulatedFleet.start(1, 2);
    const failing = await fleet.submit({ Type: "ops", exitCode: 3, Retry: { Attempts: 1 } });
    const tooLarge = await fleet.submit({ Type: "ops", CPU: 8 });
    const nowhere = await fleet.submit({ Type: "ops", Constraints: IN_OSLO });
    await fleet.time.advance(MINUTE);
    expect(fleet.starts.map(({ nodeId }) => nodeId).sort()).toEqual(["n0", "n0", "n1", "n1"]);
    expect([failing, tooLarge, nowhere].map((id) => fleet.job(id))).toMatchObject([
      { state: "Failed", message: "0 of 2 nodes completed, 2 failed" },
      { state: "Failed", message: "0 of 2 nodes completed, 2 skipped" },
      {
        state: "Failed",
        message: "No node matches this job: each of n0, n1 does not match site=oslo",
      },
    ]);
  });
});

describe("a daemon", () => {
  test("reaches a node that comes to match, leaves one that stops matching, and has no time limit", async () => {
    const fleet = await SimulatedFleet.start(1, 2);
    const jobId = await fleet.submit({ Type: "daemon", ms: FOR_EVER, Constraints: IN_OSLO });
    expect(fleet.job(jobId)).toMatchObject({
      state: "Queued",
      message: "Waiting for a node that matches",
    });
    for (const node of fleet.nodes) await relabel(fleet, node, { site: "oslo" });
    await fleet.time.advance(120 * MINUTE);
    expect([liveOn(fleet, jobId), fleet.starts.length]).toEqual([["n0", "n1"], 2]);

    await relabel(fleet, fleet.nodes[0], { site: "bergen" });
    expect(rowsOf(fleet, jobId)).toEqual([
      "n0 Stopped The node no longer matches the job's constraints",
      "n1 Running",
    ]);
    expect(fleet.nodes[0].disk.keys("execution/")).toEqual([]);
  });

  test("that keeps ending is started again ever more slowly, and its past leaves memory", async () => {
    const fleet = await SimulatedFleet.start(1, 1);
    const jobId = await fleet.submit({ Type: "daemon", ms: 0, exitCode: 1 });
    await fleet.time.advance(300 * MINUTE);
    const gaps = fleet.starts
      .slice(1)
      .map(({ atMs }, index) => Math.round((atMs - fleet.starts[index].atMs) / SECOND));
    expect([...gaps.slice(0, 4), gaps.at(-1)]).toEqual([1, 2, 4, 8, 300]);
    expect(rowsOf(fleet, jobId)).toEqual([
      "n0 Waiting starts again after a backoff. Its last try failed: The task exited with code 1",
    ]);
    expect(fleet.executions(jobId).length).toBeGreaterThan(60);
    expect([...fleet.orchestrator.writer.state.executionsOf(jobId)]).toHaveLength(32);
  });
});

describe("a service", () => {
  test("keeps its replicas on distinct nodes, and moves one whose node stays away", async () => {
    const fleet = await SimulatedFleet.start(1, 3);
    const jobId = await fleet.submit({
      Type: "service",
      Count: 2,
      ms: FOR_EVER,
      CPU: 0.1,
      bids: true,
    });
    await fleet.time.advance(MINUTE);
    expect(liveOn(fleet, jobId)).toEqual(["n0", "n1"]);
    fleet.crash(fleet.nodes[0]);
    await fleet.time.advance(6 * MINUTE);
    expect(liveOn(fleet, jobId)).toEqual(["n1", "n2"]);

    await fleet.boot(fleet.nodes[0]);
    await fleet.time.advance(SECOND);
    expect([liveOn(fleet, jobId), fleet.nodes[0].disk.keys("execution/")]).toEqual([
      ["n1", "n2"],
      [],
    ]);
  });

  test("waits for more nodes than there are, and can be scaled to zero", async () => {
    const fleet = await SimulatedFleet.start(1, 1);
    const service = { Name: "web", Type: "service", ms: FOR_EVER, CPU: 0.1 };
    const jobId = await fleet.submit({ ...service, Count: 2 });
    await fleet.time.advance(MINUTE);
    expect(fleet.job(jobId)).toMatchObject({
      state: "Running",
      message: "Waiting for a node: n0 already has a replica",
    });
    await fleet.submit({ ...service, Count: 0 });
    expect([fleet.job(jobId).message, liveOn(fleet, jobId)]).toEqual(["Scaled to zero", []]);
  });

  test("that ran for a good while is replaced without the backoff of its earlier ends", async () => {
    const fleet = await SimulatedFleet.start(1, 1);
    await fleet.submit({ Type: "service", ms: 2 * MINUTE });
    await fleet.time.advance(20 * MINUTE);
    const [beforeLast, last] = fleet.starts.slice(-2);
    expect(Math.round((last.atMs - beforeLast.atMs) / SECOND)).toBe(121);
  });
});

test("a change in a node is advertised without a restart, and disturbs nothing that runs there", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  const running = await fleet.submit({ ms: 5 * MINUTE });
  const daemon = await fleet.submit({ Type: "daemon", ms: FOR_EVER, Constraints: IN_OSLO });
  await fleet.time.advance(SECOND);
  fleet.nodes[0].labels = { site: "oslo" };
  await fleet.time.advance(61 * SECOND);
  expect([liveOn(fleet, running), liveOn(fleet, daemon), fleet.starts.length]).toEqual([
    ["n0"],
    ["n0"],
    2,
  ]);
});

test("an unhealthy node declines: an ops job skips it, and the others ask until it is well", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  fleet.nodes[0].concerns = ["is undervolted"];
  const [batch, ops] = [
    await fleet.submit({ CPU: 0.1 }),
    await fleet.submit({ Type: "ops", CPU: 0.1 }),
  ];
  const daemon = await fleet.submit({ Type: "daemon", ms: FOR_EVER, CPU: 0.1 });
  await fleet.time.advance(10 * MINUTE);
  expect(fleet.job(batch).message).toBe("Waiting for a node: n0 is undervolted");
  expect(rowsOf(fleet, ops)).toEqual(["n0 Skipped is undervolted"]);
  await fleet.time.advance(600 * MINUTE);
  expect(fleet.job(batch)).toMatchObject({
    state: "Failed",
    message: expect.stringContaining("n0 is undervolted"),
  });

  fleet.nodes[0].concerns = undefined;
  await fleet.time.advance(6 * MINUTE);
  expect(liveOn(fleet, daemon)).toEqual(["n0"]);
});
