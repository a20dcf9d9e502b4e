import { describe, expect, test } from "vitest";
import { groupBy } from "../../core/base/group-by.ts";
import { GiB } from "../../core/base/units.ts";
import { jobExplainer } from "../../orchestrator/scheduler/queries/explain.ts";
import { poolShares } from "../../orchestrator/scheduler/queries/pool-shares.ts";
import { DEFAULT_DELAYS, scalingSignals } from "../../orchestrator/scheduler/queries/scaling.ts";
import { SimulatedFleet } from "./fleet.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const FOR_EVER = 1e12;
const WEIGHTS = { a: 1, b: 2, c: 3 };

async function fleetOf(nodeCount, queues = {}, traitsOf = undefined) {
  const fleet = await SimulatedFleet.start(1, nodeCount, {}, traitsOf);
  for (const [name, settings] of Object.entries(queues))
    await fleet.setQueue(name, typeof settings === "number" ? { weight: settings } : settings);
  return fleet;
}

const stateOf = (fleet) => fleet.orchestrator.writer.state;
const queueOf = (fleet, { jobId }) => fleet.job(jobId).spec.Queue;
const namesStarted = (fleet) => fleet.starts.map(({ jobId }) => fleet.job(jobId).spec.Name);

function cpuByQueue(fleet) {
  const groups = [...groupBy(fleet.running(), (task) => queueOf(fleet, task))];
  return Object.fromEntries(
    groups.map(([queue, tasks]) => [
      queue,
      Math.round(100 * tasks.reduce((sum, { cpu }) => sum + cpu, 0)) / 100,
    ]),
  );
}

describe("with weights 1:2:3 under saturation", () => {
  test.for([
    ["room for 12 tasks", 3, { a: 0.25, b: 0.25, c: 0.25 }],
    ["room for 7", 7, { a: 1, b: 1, c: 1 }],
    ["room for 3", 3, { a: 1, b: 1, c: 1 }],
    ["room for 1", 1, { a: 1, b: 1, c: 1 }],
    ["tasks of three sizes", 6, { a: 0.5, b: 0.25, c: 0.125 }],
  ])("and %s, each queue's share ends within 5%% of its own", async ([, nodeCount, sizes]) => {
    const fleet = await fleetOf(nodeCount, WEIGHTS);
    const totals = { a: 0, b: 0, c: 0 };
    const waitingIn = (queue) =>
      [...stateOf(fleet).waiting.lanes()]
        .flatMap(({ jobs }) => jobs)
        .filter(({ spec }) => spec.Queue === queue).length;
    for (let tick = 0; tick < 900; tick++) {
      for (const [Queue, CPU] of Object.entries(sizes))
        while (waitingIn(Queue) < 12)
          await fleet.submit({
            Queue,
            CPU,
            ms: (nodeCount > 3 ? 2 : 1) * (10 + 20 * fleet.random.fraction()) * SECOND,
          });
      await fleet.time.advance(2 * SECOND);
      for (const [queue, cpu] of tick < 100 ? [] : Object.entries(cpuByQueue(fleet)))
        totals[queue] += cpu;
    }
    const all = totals.a + totals.b + totals.c;
    for (const [queue, weight] of Object.entries(WEIGHTS))
      expect(Math.abs(totals[queue] / all / (weight / 6) - 1), queue).toBeLessThan(0.05);
    expect(all / 800 / nodeCount).toBeGreaterThan(0.9);
  });

  test("a job of many partitions takes no more than its turn of a new node", async () => {
    const fleet = await fleetOf(1, WEIGHTS, () => ({
      info: { capacity: { CPU: 6, Memory: 64 * GiB, Disk: 0, GPU: 0 } },
    }));
    fleet.crash(fleet.nodes[0]);
    await fleet.time.advance(SECOND);
    for (const Queue of ["a", "b", "c"]) await fleet.submit({ Queue, Count: 100, ms: FOR_EVER });
    await fleet.boot(fleet.nodes[0]);
    await fleet.time.advance(SECOND);
    expect(cpuByQueue(fleet)).toEqual({ a: 1, b: 2, c: 3 });
  });
});

test("shares go by each queue's dominant resource", async () => {
  const capacity = { CPU: 9, Memory: 18 * GiB, Disk: 0, GPU: 0 };
  const fleet = await fleetOf(1, { a: 1, b: 1 }, () => ({ info: { capacity } }));
  const blocker = await fleet.submit({ CPU: 9, ms: FOR_EVER });
  await fleet.submit({ Queue: "a", Count: 9, CPU: 1, Memory: "4GiB", ms: FOR_EVER });
  await fleet.submit({ Queue: "b", Count: 9, CPU: 3, Memory: "1GiB", ms: FOR_EVER });
  fleet.orchestrator.jobs.stop(blocker, "Stopped");
  await fleet.time.advance(SECOND);
  expect(cpuByQueue(fleet)).toEqual({ a: 3, b: 6 });
});

test("idle share is lent, and comes back as tasks end", async () => {
  const fleet = await fleetOf(2, { a: 1, b: 3 });
  await fleet.submit({ Queue: "a", Count: 50, ms: MINUTE });
  await fleet.time.advance(SECOND);
  expect(cpuByQueue(fleet)).toEqual({ a: 2 });
  await fleet.submit({ Queue: "b", Count: 50, ms: MINUTE, Priority: -5 });
  const shares = () =>
    poolShares(stateOf(fleet))[0].queues.map(({ usedShare, fairShare }) => [usedShare, fairShare]);
  expect(shares()).toEqual([
    [0, 0],
    [1, 0.25],
    [0, 0.75],
  ]);
  await fleet.time.advance(MINUTE);
  expect(cpuByQueue(fleet)).toEqual({ a: 0.5, b: 1.5 });
});

describe("a quota", () => {
  test("holds on an idle fleet and through a restart, and lets the next task go to any node", async () => {
    const fleet = await fleetOf(3, { a: { quota: { CPU: 1 } } }, (index) => ({
      labels: { n: `${index}` },
    }));
    const on = (n) => ({ Queue: "a", Constraints: [{ Key: "n", Operator: "=", Values: [n] }] });
    await fleet.submit({ ...on("0"), Count: 2, ms: MINUTE });
    const next = await fleet.submit({ ...on("2"), Count: 3, CPU: 0.4, ms: FOR_EVER });
    await fleet.reboot(fleet.hub);
    await fleet.time.advance(30 * SECOND);
    expect(
      jobExplainer(stateOf(fleet), fleet.orchestrator.now())(stateOf(fleet).job(next)),
    ).toContain("past its quota of 1 CPU");
    await fleet.time.advance(MINUTE);
    expect(fleet.running().map(({ nodeId }) => nodeId)).toEqual(["n2", "n2"]);
  });

  test("fails a task that is larger, holds all at zero, and lets them go when it is lifted", async () => {
    const fleet = await fleetOf(3, { a: { quota: { CPU: 0.6 } }, b: { quota: { CPU: 0 } } });
    expect(fleet.job(await fleet.submit({ Queue: "a", CPU: 1 })).state).toBe("Failed");
    await fleet.submit({ Queue: "a", Type: "daemon", ms: FOR_EVER });
    await fleet.submit({ Queue: "b", Count: 2, ms: FOR_EVER });
    await fleet.time.advance(SECOND);
    expect(cpuByQueue(fleet)).toEqual({ a: 0.5 });
    for (const name of ["a", "b"]) await fleet.setQueue(name, { quota: undefined });
    await fleet.time.advance(SECOND);
    expect(cpuByQueue(fleet)).toEqual({ a: 1.5, b: 1 });
  });
});

test("a pool takes only its own batch jobs, is shared apart, and still gets ops jobs", async () => {
  const fleet = await fleetOf(2, { a: 1 }, (index) => index === 1 && { labels: { Pool: "gpu" } });
  const nodesOf = async (job) => {
    const id = await fleet.submit({ CPU: 0.25, ms: FOR_EVER, ...job });
    await fleet.time.advance(SECOND);
    return fleet.running(id).map(({ nodeId }) => nodeId);
  };
  expect(await nodesOf({ Count: 2 })).toEqual(["n0", "n0"]);
  expect(await nodesOf({ Pool: "gpu", Queue: "a" })).toEqual(["n1"]);
  expect(await nodesOf({ Type: "ops" })).toEqual(["n0", "n1"]);
  expect(await nodesOf({ Type: "ops", Pool: "gpu" })).toEqual(["n1"]);
  expect(
    poolShares(stateOf(fleet)).map(({ pool, queues }) => [
      pool,
      ...queues.map(({ used }) => used.CPU),
    ]),
  ).toEqual([
    ["default", 0.75, 0],
    ["gpu", 0.5, 0.25],
  ]);
});

test("pack fills one node before the next, and a node's minimum keeps small tasks off", async () => {
  const fleet = await fleetOf(
    3,
    {},
    (index) => index === 0 && { info: { minimum: { CPU: 0.5, Memory: 0 } } },
  );
  await fleet.submit({ Placement: "pack", Count: 5, CPU: 0.25, ms: FOR_EVER });
  await fleet.submit({ Placement: "pack", CPU: 0.5, ms: FOR_EVER });
  await fleet.time.advance(SECOND);
  expect(fleet.nodes.map(({ tasks }) => tasks.size)).toEqual([0, 4, 2]);
});

test("memory that other programs take is not offered, until they give it back", async () => {
  const fleet = await fleetOf(1, {}, () => ({ outside: { CPU: 0, Memory: 3.5 * GiB } }));
  const id = await fleet.submit({ Memory: "1GiB" });
  await fleet.time.advance(3 * MINUTE);
  expect(fleet.job(id).message).toContain("other programs use 3.5 GiB");
  fleet.nodes[0].outside = { CPU: 0, Memory: GiB };
  await fleet.time.advance(2 * MINUTE);
  expect(fleet.job(id).state).toBe("Completed");
});

test("waiting jobs know their places, and keep a move or a new priority through a restart", async () => {
  const fleet = await fleetOf(1);
  await fleet.submit({ Name: "first", CPU: 1, ms: MINUTE });
  const ids = {};
  for (const [Name, CPU] of Object.entries({ a: 1, b: 0.9, c: 1, d: 0.8, e: 1 }))
    ids[Name] = await fleet.submit({ Name, CPU });
  for (const [name, move] of [
    ["b", { priority: 5 }],
    ["e", { side: "ahead", of: ids.b }],
    ["d", { side: "ahead", of: ids.b }],
    ["a", { side: "behind", of: ids.c }],
  ])
    fleet.orchestrator.queues.move(ids[name], move, "a test");
  await fleet.time.advance(SECOND);
  await fleet.reboot(fleet.hub);
  expect([..."edbca"].map((name) => stateOf(fleet).waiting.positionOf(ids[name]))).toEqual([
    1, 2, 3, 4, 5,
  ]);
  await fleet.time.advance(2 * MINUTE);
  expect(namesStarted(fleet)).toEqual(["first", ..."edbca"]);
});

describe("backfill", () => {
  /** Keeps a node's spare room full of short tasks that never all end at once. */
  async function trickle(fleet, seconds, job = {}) {
    for (let second = 0; second < seconds; second += 3) {
      await fleet.submit({ CPU: 0.25, ms: 5 * SECOND, ...job });
      await fleet.time.advance(3 * SECOND);
    }
  }

  test.for(["default", "other"])(
    "small jobs of the %s queue pass a large one only while older work holds it up",
    async (Queue) => {
      const fleet = await fleetOf(1, { other: 1 });
      await fleet.submit({ ms: MINUTE });
      const large = await fleet.submit({ CPU: 1 });
      await trickle(fleet, 57, { Queue });
      expect(fleet.starts).toHaveLength(20);
      await trickle(fleet, 15, { Queue });
      expect(fleet.job(large).state).toBe("Completed");
      await fleet.time.advance(MINUTE);
      expect(stateOf(fleet).jobCount).toBe(0);
    },
  );

  test("one node is kept for it and no more, and is given back if it stops waiting", async () => {
    const fleet = await fleetOf(3);
    await fleet.submit({ Count: 3, ms: 10 * SECOND });
    const large = await fleet.submit({ CPU: 1 });
    await fleet.submit({ Count: 3, CPU: 0.25, ms: FOR_EVER });
    await fleet.time.advance(20 * SECOND);
    const small = await fleet.submit({ Count: 9, CPU: 0.25, ms: FOR_EVER });
    await fleet.time.advance(SECOND);
    expect(fleet.running(small)).toHaveLength(6);
    expect(fleet.job(small).message).toContain(`is reserved for ${large.slice(0, 10)}`);
    fleet.orchestrator.jobs.stop(large, "Stopped");
    await fleet.time.advance(SECOND);
    expect(fleet.running(small)).toHaveLength(9);
  });

  test("a gang is not starved either", async () => {
    const fleet = await fleetOf(2);
    await fleet.submit({ Count: 2, ms: 10 * SECOND });
    const gang = await fleet.submit({ roles: { worker: { Count: 2, CPU: 1 } } });
    await trickle(fleet, 30, { Count: 2 });
    expect(fleet.job(gang).state).toBe("Completed");
  });
});

test("the scaling signal counts the nodes that waiting work needs, and names idle and absent ones", async () => {
  const fleet = await fleetOf(
    3,
    { capped: { quota: { CPU: 1 } } },
    (index) => index > 0 && { labels: { Pool: "spare" } },
  );
  await fleet.submit({ Type: "daemon", CPU: 0.1, Pool: "spare", ms: FOR_EVER });
  await fleet.submit({ Count: 4, CPU: 0.6, ms: FOR_EVER });
  await fleet.submit({ Count: 4, CPU: 0.4, ms: FOR_EVER });
  await fleet.submit({ Count: 50, CPU: 1, Queue: "capped" });
  await fleet.submit({ Pool: "empty", Timeouts: { QueueTimeout: "1d" } });
  fleet.crash(fleet.nodes[2]);
  const signals = () =>
    scalingSignals(stateOf(fleet), fleet.orchestrator.now().steadyMs, DEFAULT_DELAYS).map(
      ({ pool, nodesWanted, idle, disconnected }) =>
        `${pool} +${nodesWanted} idle:${idle.map(({ nodeId }) => nodeId)} gone:${disconnected.map(({ nodeId }) => nodeId)}`,
    );
  await fleet.time.advance(9 * MINUTE);
  expect(signals()).toEqual([
    "default +4 idle: gone:",
    "empty +1 idle: gone:",
    "spare +0 idle: gone:",
  ]);
  await fleet.time.advance(12 * MINUTE);
  expect(signals()[2]).toBe("spare +0 idle:n1 gone:n2");
});

test("a waiting gang wants only the nodes that it lacks, and those that it would use are not idle", async () => {
  const fleet = await fleetOf(3);
  await fleet.submit({
    roles: { worker: { Count: 4, CPU: 1, Timeouts: { QueueTimeout: "1d" } } },
  });
  await fleet.time.advance(30 * MINUTE);
  expect(
    scalingSignals(stateOf(fleet), fleet.orchestrator.now().steadyMs, DEFAULT_DELAYS),
  ).toMatchObject([{ nodesWanted: 1, idle: [] }]);
});

test("lowering a quota below a task's size stops nothing, and raising it lets all go on", async () => {
  const fleet = await fleetOf(1, { a: 1 });
  const batch = await fleet.submit({ Queue: "a", Count: 3, CPU: 0.4, ms: MINUTE });
  await fleet.setQueue("a", { quota: { CPU: 0.1 } });
  const daemon = await fleet.submit({ Queue: "a", Type: "daemon", CPU: 0.2, ms: FOR_EVER });
  await fleet.time.advance(5 * MINUTE);
  expect(fleet.executions(batch).map(({ state }) => state)).toEqual(["Completed", "Completed"]);
  await fleet.setQueue("a", { quota: undefined });
  await fleet.time.advance(2 * MINUTE);
  expect([fleet.job(batch).state, fleet.running(daemon).length]).toEqual(["Completed", 1]);
});

test("an update that moves a service to another queue needs room under that queue's quota", async () => {
  const fleet = await fleetOf(1, { a: 1, b: { quota: { CPU: 0.5 } } });
  const service = { Name: "service", Type: "service", CPU: 0.4, ms: FOR_EVER };
  await fleet.submit({ Queue: "b", CPU: 0.4, ms: FOR_EVER });
  const id = await fleet.submit({ ...service, Queue: "a" });
  await fleet.time.advance(SECOND);
  await fleet.submit({ ...service, Queue: "b", uploads: true });
  await fleet.time.advance(MINUTE);
  expect(fleet.running(id)).toMatchObject([{ version: 1 }]);
});

test("a claim is given up as soon as a quota rules it out", async () => {
  const fleet = await fleetOf(1, { a: 1 });
  await fleet.submit({ ms: 10 * SECOND });
  await fleet.submit({ Queue: "a", CPU: 1 });
  await fleet.submit({ ms: FOR_EVER });
  await fleet.time.advance(20 * SECOND);
  const small = await fleet.submit({ ms: FOR_EVER });
  expect(fleet.job(small).message).toContain("is reserved for");
  await fleet.setQueue("a", { quota: { CPU: 0 } });
  await fleet.time.advance(SECOND);
  expect(fleet.running(small)).toHaveLength(1);
});
