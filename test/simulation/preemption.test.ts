import { expect, test } from "vitest";
import { SimulatedFleet } from "./fleet.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const SPARE = { Preemptible: true, ms: 30 * MINUTE };

const nameOf = (fleet, { jobId }) => fleet.job(jobId).spec.Name;
const running = (fleet) =>
  fleet
    .running()
    .map((task) => nameOf(fleet, task))
    .sort();

async function busyFleet(nodeCount, jobs, queues = {}) {
  const fleet = await SimulatedFleet.start(1, nodeCount);
  for (const [name, settings] of Object.entries(queues)) await fleet.setQueue(name, settings);
  fleet.ids = {};
  for (const [Name, job] of Object.entries(jobs))
    fleet.ids[Name] = await fleet.submit({ Name, Placement: "pack", ...job });
  await fleet.time.advance(SECOND);
  return fleet;
}

test("a victim has its grace, keeps its retries and its QueueTimeout, and runs again", async () => {
  const low = {
    ...SPARE,
    CPU: 1,
    GracePeriod: "30s",
    Disconnect: { ReplaceAfter: "never" },
    Timeouts: { QueueTimeout: 120 },
  };
  const fleet = await busyFleet(1, { low });
  await fleet.time.advance(5 * MINUTE);
  await fleet.submit({ Name: "high", Priority: 1, ms: MINUTE });
  await fleet.submit({ Name: "bystander", Priority: -1, ms: SECOND, CPU: 0.6 });
  await fleet.time.advance(20 * SECOND);
  await fleet.reboot(fleet.hub);
  await fleet.time.advance(9 * SECOND);
  expect(running(fleet)).toEqual(["low"]);
  await fleet.time.advance(10 * SECOND);
  expect(running(fleet)).toEqual(["high"]);
  await fleet.time.advance(40 * MINUTE);
  expect(fleet.executions(fleet.ids.low)).toMatchObject([
    { state: "Cancelled", message: expect.stringContaining("has a higher priority") },
    { state: "Completed" },
  ]);
});

test("one that ends within its grace has its result", async () => {
  const fleet = await busyFleet(1, { low: { ...SPARE, CPU: 1, ms: 5 * SECOND } });
  await fleet.submit({ Name: "high", Priority: 1, ms: MINUTE });
  await fleet.time.advance(5 * SECOND);
  expect([running(fleet), fleet.job(fleet.ids.low).state]).toEqual([["high"], "Completed"]);
});

test.for([
  ["work that is not preemptible", { Preemptible: false }, {}],
  ["its own priority", { Priority: 1 }, {}],
  ["another queue, by priority alone", { Queue: "other", CPU: 0.5 }, { CPU: 0.5 }],
  ["anything, if it would still not fit", {}, { CPU: 1 }],
])("a job does not displace %s", async ([, victim, job]) => {
  const fleet = await busyFleet(
    1,
    { fixed: { ms: 30 * MINUTE }, low: { ...SPARE, ...victim } },
    { other: {} },
  );
  await fleet.submit({ Priority: 1, ...job });
  await fleet.time.advance(MINUTE);
  expect(running(fleet)).toEqual(["fixed", "low"]);
  expect(fleet.starts).toHaveLength(2);
});

test("the fewest go, and among equals the lowest priority", async () => {
  const fleet = await busyFleet(2, {
    small: { ...SPARE, Count: 4, CPU: 0.25, Priority: -9 },
    valued: { ...SPARE, Priority: -1 },
    cheap: { ...SPARE, Priority: -2 },
  });
  await fleet.submit({ Name: "high", ms: 30 * MINUTE, Priority: -1, Preemptible: true });
  await fleet.time.advance(11 * SECOND);
  expect(running(fleet)).toEqual(["high", "small", "small", "small", "small", "valued"]);
});

test("with two scarce resources, it finds the pair that a greedy choice would miss", async () => {
  const task = (CPU, Memory) => ({ ...SPARE, CPU, Memory: `${Memory}MiB` });
  const fleet = await busyFleet(1, {
    both: task(0.3, 1200),
    cpu: task(0.4, 8),
    memory: task(0.01, 1600),
    fixed: { ...task(0.29, 1288), Preemptible: false },
  });
  await fleet.submit({ Name: "high", Priority: 1, CPU: 0.4, Memory: "1600MiB", ms: MINUTE });
  await fleet.time.advance(11 * SECOND);
  expect(running(fleet)).toEqual(["both", "fixed", "high"]);
});

test("a queue takes back its share and no more, and nobody takes it back again", async () => {
  const fleet = await busyFleet(
    2,
    { a: { ...SPARE, Queue: "a", Count: 20, CPU: 0.25 } },
    { a: { weight: 1 }, b: { weight: 3 } },
  );
  for (let count = 0; count < 20; count++) await fleet.submit({ ...SPARE, Queue: "b", CPU: 0.25 });
  await fleet.time.advance(10 * MINUTE);
  expect([fleet.running(fleet.ids.a).length, fleet.running().length, fleet.starts.length]).toEqual([
    2, 8, 14,
  ]);
  await fleet.setQueue("a", { weight: 3 });
  await fleet.time.advance(10 * MINUTE);
  expect([fleet.running(fleet.ids.a).length, fleet.starts.length]).toEqual([4, 16]);
});

test("it looks again when other work has made preempting worth it", async () => {
  const fleet = await busyFleet(1, { fixed: { ms: MINUTE }, low: SPARE });
  await fleet.submit({ Name: "high", Priority: 1, CPU: 1, ms: MINUTE });
  await fleet.time.advance(80 * SECOND);
  expect(running(fleet)).toEqual(["high"]);
});

test("priority preempts within a quota, though the node has room", async () => {
  const fleet = await busyFleet(
    1,
    { low: { ...SPARE, Queue: "a" } },
    { a: { quota: { CPU: 0.5 } } },
  );
  await fleet.submit({ Name: "high", Queue: "a", Priority: 1, ms: MINUTE });
  await fleet.time.advance(11 * SECOND);
  expect(running(fleet)).toEqual(["high"]);
});

test("an operator's preemption lets the next job go first, and a service comes back", async () => {
  const fleet = await busyFleet(1, {
    service: { ...SPARE, Type: "service", CPU: 1 },
    next: { ms: MINUTE },
  });
  fleet.orchestrator.queues.preempt(fleet.ids.service, "tests", "an admin");
  await fleet.time.advance(11 * SECOND);
  expect(running(fleet)).toEqual(["next"]);
  expect(fleet.executions(fleet.ids.service)[0].message).toBe("Preempted by an admin: tests");
  await fleet.time.advance(MINUTE);
  expect(running(fleet)).toEqual(["service"]);
});

test("a gang preempts only if all of it then fits, and is preempted whole", async () => {
  const pair = { roles: { worker: { Count: 2, CPU: 1 } }, ...SPARE };
  const fleet = await busyFleet(2, {
    fixed: { ms: MINUTE, CPU: 1 },
    low: { ...SPARE, CPU: 1, Priority: -1 },
    pair,
  });
  await fleet.time.advance(50 * SECOND);
  expect(running(fleet)).toEqual(["fixed", "low"]);
  await fleet.time.advance(30 * SECOND);
  expect(running(fleet)).toEqual(["pair", "pair"]);
  await fleet.submit({ Name: "high", Priority: 1, ms: MINUTE });
  await fleet.time.advance(11 * SECOND);
  expect(running(fleet)).toEqual(["high", "low"]);
  await fleet.time.advance(2 * MINUTE);
  expect(running(fleet)).toEqual(["pair", "pair"]);
});

const startsOf = (fleet, name) =>
  fleet.starts.filter((task) => nameOf(fleet, task) === name).length;

test("a victim counts against its quota until its grace is over", async () => {
  const fleet = await busyFleet(
    2,
    { low: { ...SPARE, Queue: "a", GracePeriod: "1m" } },
    { a: { quota: { CPU: 0.5 } } },
  );
  await fleet.submit({ Name: "high", Queue: "a", Priority: 1, ms: 5 * MINUTE });
  await fleet.setQueue("a", { weight: 2 });
  await fleet.time.advance(59 * SECOND);
  expect(running(fleet)).toEqual(["low"]);
  await fleet.time.advance(2 * SECOND);
  expect(running(fleet)).toEqual(["high"]);
});

test("a service's QueueTimeout starts over too", async () => {
  const fleet = await busyFleet(1, {
    service: { ...SPARE, Type: "service", CPU: 1, Timeouts: { QueueTimeout: 120 } },
  });
  await fleet.time.advance(5 * MINUTE);
  await fleet.submit({ Priority: 1, ms: MINUTE });
  await fleet.time.advance(2 * MINUTE);
  expect([running(fleet), startsOf(fleet, "service")]).toEqual([["service"], 2]);
});

test("a daemon does not take back its room while another victim still has its grace", async () => {
  const fleet = await busyFleet(1, {
    daemon: { ...SPARE, Type: "daemon" },
    slow: { ...SPARE, GracePeriod: "1m" },
  });
  await fleet.submit({ Name: "high", Priority: 1, CPU: 1, ms: MINUTE });
  await fleet.time.advance(61 * SECOND);
  expect([running(fleet), startsOf(fleet, "daemon")]).toEqual([["high"], 1]);
});

test("room that is kept for a lower priority does not keep a job from preempting", async () => {
  const fleet = await busyFleet(1, {
    first: { ms: 10 * SECOND },
    large: { CPU: 1 },
    small: SPARE,
  });
  await fleet.time.advance(10 * SECOND);
  await fleet.submit({ Name: "late" });
  expect(fleet.job(fleet.ids.large).claim).toBeDefined();
  await fleet.submit({ Name: "high", Priority: 1, CPU: 1, ms: MINUTE });
  await fleet.time.advance(11 * SECOND);
  expect(running(fleet)).toEqual(["high"]);
});

test.for([
  ["a move", (fleet) => fleet.orchestrator.queues.move(fleet.ids.old, { priority: -1 }, "a test")],
  ["a new version", (fleet, old) => fleet.submit({ ...old, Name: "old", Priority: -1 })],
])("when %s lowers a priority, a job that waits displaces it", async ([, lower]) => {
  const old = { ...SPARE, Type: "service", CPU: 1 };
  const fleet = await busyFleet(1, { old, next: { ms: MINUTE } });
  await lower(fleet, old);
  await fleet.time.advance(11 * SECOND);
  expect(running(fleet)).toEqual(["next"]);
});

test("a queue whose usage falls on one node gets its share on another", async () => {
  const fleet = await busyFleet(
    2,
    {
      hog: { ...SPARE, Queue: "a", Count: 2, CPU: 0.5 },
      fixed: { Queue: "a", CPU: 0.6, ms: 30 * MINUTE },
      short: { Queue: "b", CPU: 0.4, ms: MINUTE },
      next: { Queue: "b", CPU: 0.5, ms: 30 * MINUTE },
    },
    { a: { weight: 2 }, b: {} },
  );
  await fleet.time.advance(50 * SECOND);
  expect(running(fleet)).toEqual(["fixed", "hog", "hog", "short"]);
  await fleet.time.advance(MINUTE);
  expect(running(fleet)).toEqual(["fixed", "hog", "next"]);
});

test("the preemption of a rival bid does not win its job a retry", async () => {
  const fleet = await SimulatedFleet.start(1, 2, {}, (index) => ({
    labels: { n: `${index}` },
    missingBytes: () => 0,
    surveyMs: 500,
  }));
  const id = await fleet.submit({ ...SPARE, CPU: 1, ms: SECOND, exitCode: 1, fetches: true });
  await fleet.submit({ Priority: 1, Constraints: [{ Key: "n", Operator: "=", Values: ["1"] }] });
  await fleet.time.advance(MINUTE);
  expect(fleet.executions(id).map(({ state }) => state)).toEqual(["Failed", "BidRejected"]);
});

test("a job that is preempted again and again keeps only its latest executions in memory", async () => {
  const fleet = await busyFleet(1, { low: { ...SPARE, CPU: 1, GracePeriod: "0s" } });
  for (let round = 0; round < 50; round++) {
    await fleet.submit({ Priority: 1, ms: SECOND });
    await fleet.time.advance(2 * SECOND);
  }
  expect(fleet.executions(fleet.ids.low)).toHaveLength(51);
  expect([...fleet.orchestrator.writer.state.executionsOf(fleet.ids.low)]).toHaveLength(33);
});

test("room that is kept for an ops job in one pool does not help it preempt in another", async () => {
  const fleet = await SimulatedFleet.start(
    1,
    2,
    {},
    (index) => index === 1 && { labels: { Pool: "gpu" } },
  );
  for (const name of ["a", "b"]) await fleet.setQueue(name, {});
  const spare = await fleet.submit({ ...SPARE, Queue: "a", Pool: "gpu", CPU: 0.8 });
  await fleet.submit({ ms: 10 * SECOND });
  const ops = await fleet.submit({ Type: "ops", Queue: "b", CPU: 0.8 });
  await fleet.submit({ ms: 30 * MINUTE });
  await fleet.time.advance(11 * SECOND);
  await fleet.submit({ ms: 30 * MINUTE });
  await fleet.time.advance(2 * MINUTE);
  expect(fleet.job(ops).claim.seats).toMatchObject([{ nodeId: "n0" }]);
  expect(fleet.executions(spare)).toMatchObject([{ state: "Running" }]);
});

test("an ops job takes room that is kept, though a preemptible one ahead of it may not", async () => {
  const fleet = await busyFleet(1, {
    first: { ms: 10 * SECOND },
    large: { CPU: 1 },
    long: { CPU: 0.25, ms: 30 * MINUTE },
    short: { CPU: 0.25, ms: MINUTE },
    yields: { ...SPARE, Type: "ops", CPU: 0.6 },
    passes: { Type: "ops", CPU: 0.6, ms: 30 * MINUTE },
  });
  await fleet.time.advance(10 * SECOND);
  await fleet.submit({ Name: "late" });
  await fleet.time.advance(MINUTE);
  expect(running(fleet)).toEqual(["long", "passes"]);
});

test("an update that still fetches is not displaced without the copy whose room it is to take", async () => {
  const service = { ...SPARE, Name: "service", Type: "service", CPU: 0.4 };
  const fleet = await busyFleet(1, { service });
  fleet.nodes[0].fetch = () => new Promise((done) => fleet.time.after(5 * SECOND, done));
  await fleet.submit({ ...service, fetches: true });
  await fleet.time.advance(SECOND);
  await fleet.submit({ Name: "high", Priority: 1, ms: MINUTE });
  await fleet.time.advance(9 * SECOND);
  expect(fleet.executions(fleet.ids.service)).toMatchObject([
    { jobVersion: 1, state: "Running", eviction: {} },
    { jobVersion: 2, state: "Cancelled", eviction: {} },
  ]);
  await fleet.time.advance(20 * SECOND);
  expect([running(fleet), fleet.running(fleet.ids.service)[0].version]).toEqual([
    ["high", "service"],
    2,
  ]);
});
