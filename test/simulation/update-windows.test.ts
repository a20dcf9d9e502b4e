import { expect, test } from "vitest";
import { HEALTH_REPORTS } from "../../core/model/rollout.ts";
import { sleepJob } from "./fleet.ts";
import { CRASHING, fleetRunning, GOOD, MINUTE, NEWER, SECOND, SERVICE } from "./running-fleet.ts";

const HOUR = 60 * MINUTE;
/** The simulation begins at midnight UTC, which is 01:00 in Oslo. */
const Window = { Cron: "0 3 * * *", Length: "1h", TimeZone: "Europe/Oslo" };
const OPENS_MS = 2 * HOUR;
const TONIGHT = { ...NEWER, Update: { Window } };
const ALL_TONIGHT = { ...NEWER, Update: { Window, Canary: 0, MaxParallel: "100%" } };

const until = (fleet, atMs) => fleet.time.advance(atMs - fleet.time.nowMs);
const startTimes = (fleet, version) =>
  fleet.starts.filter((start) => start.version === version).map(({ atMs }) => atMs);

test("every node downloads at once, and the canary and the waves switch inside the window", async () => {
  const { fleet, id, pass, versions, progress } = await fleetRunning(4);
  const fetched = new Set();
  for (const node of fleet.nodes) node.fetch = () => fetched.add(node.id);
  await fleet.submit({ ...TONIGHT, fetches: true });
  await pass(5 * SECOND);
  expect(fetched.size).toBe(4);
  expect(progress()).toEqual([
    "Starting has downloaded it, and waits for the window",
    ...Array(3).fill("Waiting has downloaded it, and waits for its wave"),
  ]);
  expect(fleet.job(id).message).toBe(
    "Running. The rollout of version 2 waits, because the update window opens at 2026-01-01T02:00:00.000Z",
  );

  await until(fleet, OPENS_MS - SECOND);
  expect(versions()).toEqual({ 1: 4 });
  await pass(10 * SECOND);
  expect(versions()).toEqual({ 1: 3, 2: 1 });
  await pass(10 * MINUTE);
  expect([versions(), fleet.job(id).message]).toEqual([{ 2: 4 }, "Running"]);
  expect(fleet.orchestrator.writer.state.usedBy("default").CPU).toBe(2.4);
});

test("waves that the window does not reach wait for the next one", async () => {
  const { fleet, pass, versions } = await fleetRunning(3);
  await fleet.submit({ ...NEWER, Update: { Window, HealthyAfter: "40m" } });
  await until(fleet, OPENS_MS + 23 * HOUR);
  expect(versions()).toEqual({ 1: 1, 2: 2 });
  await pass(HOUR + SECOND);
  expect(versions()).toEqual({ 2: 3 });
});

test("a node switches in its window without a link, even after a reboot", async () => {
  const { fleet, id, pass, versions } = await fleetRunning(2);
  await fleet.submit(ALL_TONIGHT);
  await pass(SECOND);
  for (const node of fleet.nodes) fleet.cutOff(node);
  await fleet.reboot(fleet.nodes[0]);
  await until(fleet, OPENS_MS - SECOND);
  expect(versions()).toEqual({ 1: 2 });
  await pass(2 * SECOND);
  expect(versions()).toEqual({ 2: 2 });

  for (const node of fleet.nodes) fleet.mend(node);
  await pass(20 * MINUTE);
  expect([startTimes(fleet, 2).length, fleet.job(id).message]).toEqual([2, "Running"]);
});

test("an offline node that the rollout has not reached does not switch", async () => {
  const { fleet, pass, versions } = await fleetRunning(2);
  await fleet.submit(TONIGHT);
  await pass(SECOND);
  fleet.cutOff(fleet.nodes[1]);
  await until(fleet, OPENS_MS + 2 * HOUR);
  fleet.mend(fleet.nodes[1]);
  await pass(HOUR);
  expect(versions()).toEqual({ 1: 1, 2: 1 });
  await until(fleet, OPENS_MS + 24 * HOUR + SECOND);
  expect(versions()).toEqual({ 2: 2 });
});

test("an automatic revert does not wait, and no other node starts the version", async () => {
  const { fleet, id, pass, versions, nodesThatRan } = await fleetRunning(3, {
    ...GOOD,
    Update: { Window },
  });
  const brief = { Window: { ...Window, Length: "1m" }, HealthyAfter: "10m" };
  await fleet.submit({ ...CRASHING, ms: 2 * MINUTE, Update: brief });
  await until(fleet, OPENS_MS + 3 * MINUTE);
  expect(fleet.job(id).revert).toMatchObject({ from: 2, to: 1 });
  expect([fleet.running(id).length, versions()[2]]).toEqual([3, undefined]);
  await pass(25 * HOUR);
  expect(nodesThatRan(2)).toHaveLength(1);
});

test("a requested revert does not wait", async () => {
  const { fleet, id, pass, versions } = await fleetRunning(2, { ...GOOD, Update: { Window } });
  const first = fleet.job(id);
  await fleet.submit(ALL_TONIGHT);
  await until(fleet, OPENS_MS + 2 * HOUR);
  const reverted = fleet.orchestrator.jobs.revert(first, "a test");
  await pass(2 * MINUTE);
  await reverted;
  expect(versions()).toEqual({ 3: 2 });
});

test.for([
  ["daemon", GOOD],
  ["service", SERVICE],
])("a %s that crashes during the wait starts again as the old version", async ([, job]) => {
  const { fleet, id, pass, versions } = await fleetRunning(1, job);
  await fleet.submit({ ...job, ms: NEWER.ms, Update: { Window } });
  for (const isOffline of [false, true]) {
    await pass(MINUTE);
    if (isOffline) fleet.cutOff(fleet.nodes[0]);
    fleet.running(id)[0].exit(1);
    await pass(MINUTE);
    expect(versions()).toEqual({ 1: 1 });
    fleet.mend(fleet.nodes[0]);
  }
  await until(fleet, OPENS_MS + MINUTE);
  expect([versions(), startTimes(fleet, 2)]).toEqual([{ 2: 1 }, [expect.closeTo(OPENS_MS, -3)]]);
});

test("a waiting update reserves only what it needs beyond the old copy", async () => {
  const { fleet, pass, versions } = await fleetRunning(1);
  await fleet.submit({ ...TONIGHT, CPU: 0.7 });
  await pass(SECOND);
  const fits = await fleet.submit({ Type: "service", CPU: 0.3, ms: 1e12 });
  const tooLarge = await fleet.submit({ CPU: 0.1 });
  await until(fleet, OPENS_MS + SECOND);
  expect([fits, tooLarge].map((id) => fleet.executions(id).length)).toEqual([1, 0]);
  expect(versions()).toEqual({ 2: 1 });
});

test("jobs that fill a node all switch in one short window", async () => {
  const jobs = ["a", "b", "c", "d"].map((Name) => ({ ...GOOD, Name, CPU: 0.25 }));
  const { fleet, pass } = await fleetRunning(1, jobs[0]);
  for (const job of jobs.slice(1)) await fleet.submit(job);
  await pass(SECOND);
  const Update = { Window: { ...Window, Length: "1m" } };
  for (const job of jobs) await fleet.submit({ ...job, ms: NEWER.ms, Update });
  await until(fleet, OPENS_MS + 20 * SECOND);
  expect(startTimes(fleet, 2)).toHaveLength(4);
});

test("a pause takes back the permission to switch, and a resume gives it again", async () => {
  const { fleet, pass, versions, controlRollout } = await fleetRunning(2);
  await fleet.submit(ALL_TONIGHT);
  await pass(SECOND);
  await controlRollout("pause");
  await until(fleet, OPENS_MS + 10 * MINUTE);
  expect(versions()).toEqual({ 1: 2 });
  await controlRollout("resume");
  expect(versions()).toEqual({ 2: 2 });
});

test("a version that drops the window switches now, and a newer version replaces a waiting one", async () => {
  const { fleet, pass, versions, nodesThatRan } = await fleetRunning(2);
  await fleet.submit(ALL_TONIGHT);
  await pass(SECOND);
  await fleet.submit({ ...ALL_TONIGHT, ms: 3e12 });
  await pass(MINUTE);
  expect(versions()).toEqual({ 1: 2 });
  await fleet.submit({ ...NEWER, ms: 3e12 });
  await pass(2 * MINUTE);
  expect(versions()).toEqual({ 4: 2 });
  await pass(3 * HOUR);
  expect([nodesThatRan(2), nodesThatRan(3)]).toEqual([[], []]);
});

test("nodes that go offline while the window is closed do not hold back the others", async () => {
  const { fleet, id, pass, versions } = await fleetRunning(4);
  await fleet.submit(ALL_TONIGHT);
  await pass(SECOND);
  for (const node of fleet.nodes.slice(0, 3)) fleet.cutOff(node);
  await pass(HOUR);
  expect(fleet.job(id).rollout.pausedBecause).toBeUndefined();
  await until(fleet, OPENS_MS + SECOND);
  expect(versions()).toEqual({ 2: 4 });
});

test("a version that cuts its nodes off in the window pauses the rollout", async () => {
  const { fleet, id, nodesThatRan, cutOffEachThatStarts } = await fleetRunning(4);
  cutOffEachThatStarts(2);
  await fleet.submit(TONIGHT);
  await until(fleet, OPENS_MS + HOUR);
  expect(fleet.job(id).rollout.pausedBecause).toContain("fell silent");
  expect(nodesThatRan(2)).toHaveLength(3);
});

test.for(["before", "after"])("a drain %s the download moves the old version", async (when) => {
  const { fleet, id, pass, versions, drain, arrange } = await fleetRunning(2, SERVICE);
  await arrange("n1", () => ({ isCordoned: true }));
  if (when === "before") await drain("n0");
  await fleet.submit({ ...SERVICE, ms: NEWER.ms, Update: { Window } });
  await pass(SECOND);
  if (when === "after") await drain("n0");
  await arrange("n1", () => ({}));
  await pass(MINUTE);
  expect([fleet.running(id).map(({ nodeId }) => nodeId), versions()]).toEqual([["n1"], { 1: 1 }]);
  await until(fleet, OPENS_MS + SECOND);
  expect(versions()).toEqual({ 2: 1 });
});

test.for([1, 2])(
  "a replica whose node is lost restarts the old version, with %i nodes",
  async (count) => {
    const { fleet, pass, versions } = await fleetRunning(count, SERVICE);
    await fleet.submit({ ...SERVICE, ms: NEWER.ms, Update: { Window } });
    await pass(SECOND);
    fleet.cutOff(fleet.nodes[0]);
    await pass(20 * MINUTE);
    fleet.mend(fleet.nodes[0]);
    await until(fleet, OPENS_MS - SECOND);
    expect([versions(), startTimes(fleet, 2)]).toEqual([{ 1: 1 }, []]);
    await pass(MINUTE);
    expect(versions()).toEqual({ 2: 1 });
  },
);

test("a replica whose old version has no node left starts the new one in the window", async () => {
  const labelled = (index) => ({ info: { labels: { site: String(index) } } });
  const first = { ...SERVICE, Constraints: ["site=0"] };
  const { fleet, pass, versions, arrange } = await fleetRunning(2, first, labelled);
  await fleet.submit({ ...SERVICE, ms: NEWER.ms, Update: { Window } });
  await pass(SECOND);
  await arrange("n0", () => ({ taints: { hot: "" }, taintEffects: { hot: "NoExecute" } }));
  await until(fleet, OPENS_MS - SECOND);
  expect(versions()).toEqual({});
  await pass(2 * SECOND);
  expect(versions()).toEqual({ 2: 1 });
});

test("a service that is scaled during the wait still switches only in the window", async () => {
  const service = { ...SERVICE, Count: 2 };
  const { fleet, pass, versions } = await fleetRunning(3, service);
  for (const Count of [2, 3, 1]) {
    await fleet.submit({ ...service, ms: NEWER.ms, Update: { Window }, Count });
    await pass(MINUTE);
    expect(versions()).toEqual({ 1: Count });
  }
  await until(fleet, OPENS_MS + MINUTE);
  expect(Object.entries(versions())).toEqual([[expect.not.stringMatching("1"), 1]]);
});

test("the version after a revert waits for its window again", async () => {
  const { fleet, pass, versions, controlRollout } = await fleetRunning(2);
  await fleet.submit(TONIGHT);
  await pass(SECOND);
  await controlRollout("abort");
  await fleet.submit(TONIGHT);
  await pass(HOUR);
  expect(versions()).toEqual({ 1: 2 });
  await until(fleet, OPENS_MS + 10 * MINUTE);
  expect(versions()).toEqual({ 4: 2 });
});

test("a node with a wrong clock uses the orchestrator's, and waits if it has neither", async () => {
  const { fleet, pass, nodesThatRan } = await fleetRunning(2);
  await fleet.submit(ALL_TONIGHT);
  await pass(SECOND);
  fleet.nodes[0].life.wallOffsetMs += 1.5 * HOUR;
  fleet.nodes[1].life.wallOffsetMs = 0;
  fleet.cutOff(fleet.nodes[1]);
  await fleet.reboot(fleet.nodes[1]);
  await until(fleet, OPENS_MS + 10 * MINUTE);
  expect([nodesThatRan(2), startTimes(fleet, 2)]).toEqual([["n0"], [expect.closeTo(OPENS_MS, -3)]]);
});

test("an older agent keeps the old version, and the status says why", async () => {
  const older = () => ({ info: { features: [HEALTH_REPORTS] } });
  const { fleet, pass, versions, progress } = await fleetRunning(1, GOOD, older);
  await fleet.submit(TONIGHT);
  await pass(3 * HOUR);
  expect(versions()).toEqual({ 1: 1 });
  expect(progress()).toEqual(["Unable would ignore Update.Window (its agent needs an upgrade)"]);
});

test.for([
  [{ Length: "1h" }, /Window.Cron: is missing/],
  [{ Cron: "0 3 * * *" }, /Window.Length: is missing/],
  [{ ...Window, Length: 2 }, /Length: is not from 1m to 31d/],
  [{ ...Window, Cron: "03:00" }, /not a cron expression/],
  [{ ...Window, TimeZone: "Oslo" }, /not a time zone/],
])("the window %j is refused", ([Window, message]) => {
  expect(() => sleepJob({ ...GOOD, Update: { Window } })).toThrow(message);
});
