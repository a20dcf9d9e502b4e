import { expect, test } from "vitest";
import { NODE_HISTORIES_MAX, TriggerActivity } from "../../orchestrator/fleet/trigger-activity.ts";
import { relayFleet } from "./relay.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const YEAR = 365 * 24 * 60 * MINUTE;

async function watchedRelay(job) {
  const relay = await relayFleet(1, job);
  const { fleet, id, node } = relay;
  const { triggerActivity } = fleet.orchestrator;
  const pace = () => triggerActivity.paceOf(id, node.id);
  return { ...relay, pace, history: (nodeId) => triggerActivity.historyOf(id, nodeId) };
}

test("the rate follows the readings, falls to 0 after them, and is unknown while the node is away", async () => {
  const { fleet, node, publish, pace, history } = await watchedRelay();
  await publish(2000, 100);
  expect(pace().runsPerSecond).toBeCloseTo(10, 0);
  expect(history().at(-2).runsPerSecond).toBeCloseTo(10, 0);
  expect(history(node.id)).toEqual(history());
  await fleet.time.advance(80 * SECOND);
  expect(pace()).toEqual({ runsPerSecond: 0, oldestAgeMs: 0 });
  fleet.crash(node);
  await fleet.time.advance(5 * MINUTE);
  expect(pace().runsPerSecond).toBeUndefined();
});

test.for([0, YEAR, -YEAR])(
  "a stuck message has its true age after the device's clock is set by %i ms",
  async (stepMs) => {
    const { fleet, node, publish, pace, history } = await watchedRelay({ ms: 1e12 });
    await fleet.time.advance(30 * MINUTE);
    await publish(3);
    await fleet.time.advance(5 * SECOND);
    node.life.wallOffsetMs += stepMs;
    await fleet.time.advance(MINUTE);
    fleet.network.sent = [];
    const commits = node.disk.commits + node.queueDisk.commits;
    await fleet.time.advance(4 * MINUTE);
    expect(pace().oldestAgeMs / SECOND).toBeGreaterThan(290);
    expect(pace().oldestAgeMs / SECOND).toBeLessThanOrEqual(305);
    expect(history().at(-1).queued).toBe(3);
    // The age grows with no further writes, and no messages but the heartbeats.
    expect(node.disk.commits + node.queueDisk.commits).toBe(commits);
    expect(fleet.network.sent.filter(({ type }) => type === "heartbeat")).toHaveLength(4);
  },
);

test("the history has each failure once, also those of an outage, and ends with the job", async () => {
  const { fleet, node, id, publish, history } = await watchedRelay({ exitCode: 1 });
  await publish(7, 20 * SECOND);
  fleet.cutOff(node);
  await publish(30, 20 * SECOND);
  fleet.mend(node);
  await fleet.time.advance(10 * MINUTE);
  expect(history().reduce((sum, { failed }) => sum + failed, 0)).toBe(37);
  void fleet.orchestrator.jobs.stop(id, "Stopped");
  await fleet.time.advance(3 * MINUTE);
  expect(history()).toEqual([]);
});

test("a large fleet has its totals, and a bounded number of histories by node", () => {
  let [nowMs, vitals] = [0];
  const state = {
    job: (id) => (id === "job" ? { spec: { Trigger: {} }, createdAtMs: 0 } : undefined),
    node: () => ({}),
    presence: () => ({ connected: true, vitals }),
  };
  const activity = new TriggerActivity(
    () => state,
    () => ({ wallMs: nowMs, steadyMs: nowMs }),
  );
  const nodeIds = Array.from({ length: 5000 }, (_, index) => `n${index}`);
  for (let minute = 1; minute <= 4; minute++) {
    nowMs = minute * MINUTE + SECOND;
    const queue = { waiting: 1, unsent: 2, oldestAtMs: nowMs - SECOND };
    const stats = { runs: 120 * minute, failed: 0, dropped: minute, queue };
    vitals = { wallMs: nowMs, tallies: { job: stats, unknown: stats } };
    for (const nodeId of nodeIds) activity.add(nodeId, vitals);
  }
  expect(activity.historyOf("job").at(-2)).toMatchObject({
    runsPerSecond: 10_000,
    queued: 15_000,
    oldestAgeMs: 51 * SECOND,
    dropped: 5000,
  });
  const withHistory = nodeIds.filter((nodeId) => activity.historyOf("job", nodeId).length > 1);
  expect(withHistory).toHaveLength(NODE_HISTORIES_MAX);
  expect(activity.historyOf("unknown")).toEqual([]);
});
