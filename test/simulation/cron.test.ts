import { expect, test } from "vitest";
// Loaded beforehand, since virtual time does not wait for the disk.
import "../../agent/triggers/cron-trigger.ts";
import { triggerStatsOf } from "../../orchestrator/api/views/trigger-stats.ts";
import { SimulatedFleet } from "./fleet.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const TYPES = ["daemon", "batch"];

/** The job is submitted a minute into a ten-minute slot. `minutes` are counted from that slot. */
async function fleetFiring(Type, trigger, { nodeCount = 1, ...job } = {}) {
  const fleet = await SimulatedFleet.start(1, nodeCount);
  const wallMs = () => fleet.hub.life.clock.wallMs();
  await fleet.time.advance(11 * MINUTE - (wallMs() % (10 * MINUTE)));
  const originMs = fleet.time.nowMs - MINUTE;
  const id = await fleet.submit({
    Name: "tick",
    Type,
    Trigger: { Cron: "*/10 * * * *", ...trigger },
    CPU: 0.2,
    ...job,
  });
  await fleet.time.advance(SECOND);
  return {
    fleet,
    id,
    /** The machine whose clock fires it. */
    firer: Type === "daemon" ? fleet.nodes[0] : fleet.hub,
    until: (minute) => fleet.time.advance(originMs + minute * MINUTE - fleet.time.nowMs),
    minutes: () => fleet.starts.map(({ atMs }) => Math.floor((atMs - originMs + SECOND) / MINUTE)),
    tally: () =>
      [...triggerStatsOf(fleet.orchestrator.writer.state, fleet.job(id), wallMs()).values()][0],
  };
}

test("each device fires a daemon, offline and after a reboot, and its count arrives later", async () => {
  const { fleet, id, until, minutes, tally } = await fleetFiring("daemon", {}, { nodeCount: 2 });
  fleet.cutOff(fleet.nodes[0]);
  await until(15);
  await fleet.reboot(fleet.nodes[0]);
  await until(35);
  expect(minutes()).toEqual([10, 10, 20, 20, 30, 30]);
  fleet.mend(fleet.nodes[0]);
  await until(39);
  expect(tally()).toMatchObject({ runs: 3, failed: 0 });
  expect(fleet.executions(id)).toHaveLength(2);
});

test("the orchestrator fires a batch job, and places each run where there is a node", async () => {
  const { fleet, id, until, minutes } = await fleetFiring("batch", {}, { nodeCount: 2 });
  await until(15);
  fleet.crash(fleet.nodes.find((node) => node.id === fleet.starts[0].nodeId));
  await fleet.reboot(fleet.hub);
  await until(25);
  expect(minutes()).toEqual([10, 20]);
  expect(new Set(fleet.starts.map(({ nodeId }) => nodeId)).size).toBe(2);
  expect(fleet.starts.map(({ jobId }) => fleet.job(jobId))).toMatchObject(
    Array(2).fill({ state: "Completed", firedBy: id }),
  );
});

test("jitter spreads devices over its span, and each keeps its place", async () => {
  const { fleet, until, minutes } = await fleetFiring("daemon", { Jitter: "5m" }, { nodeCount: 8 });
  await until(29);
  const [first, second] = [
    minutes()
      .filter((minute) => minute >= 10)
      .slice(0, 8),
    minutes().slice(-8),
  ];
  expect(new Set(first).size).toBeGreaterThan(2);
  expect(first.filter((minute) => minute > 15)).toEqual([]);
  expect(second).toEqual(first.map((minute) => minute + 10));
  expect(fleet.starts).toHaveLength(16);
});

test.for(
  TYPES.flatMap((Type) => [
    [Type, { Overlap: "Skip" }, [10, 40]],
    [Type, { Overlap: "Queue" }, [10, 35]],
    [Type, { Overlap: "Replace" }, [10, 20, 30, 40]],
    [Type, { Concurrency: 2 }, [10, 20, 40]],
  ]),
)(
  "a %s job whose runs outlast two slots, with %j, starts at %j",
  async ([Type, trigger, expected]) => {
    const { fleet, until, minutes } = await fleetFiring(Type, trigger, { ms: 25 * MINUTE });
    await until(44);
    expect(minutes()).toEqual(expected);
    expect(fleet.running()).toHaveLength(trigger.Concurrency ?? 1);
  },
);

test.for(TYPES.flatMap((Type) => [0, 1, 3].map((CatchUp) => [Type, CatchUp])))(
  "a %s job that missed five slots makes up for %i",
  async ([Type, CatchUp]) => {
    const { fleet, firer, until, minutes } = await fleetFiring(Type, { CatchUp });
    await until(15);
    fleet.crash(firer);
    await until(63);
    await fleet.boot(firer);
    await until(71);
    expect(minutes().map((minute) => (minute > 60 && minute < 70 ? "late" : minute))).toEqual([
      10,
      ...Array(CatchUp).fill("late"),
      70,
    ]);
  },
);

test.for(TYPES)("a clock that is set back fires no slot of a %s job again", async (Type) => {
  const { fleet, firer, until, minutes } = await fleetFiring(Type, {});
  await until(25);
  // With a link, a node would know that its clock is wrong, and wait.
  if (Type === "daemon") fleet.cutOff(firer);
  firer.life.wallOffsetMs -= 20 * MINUTE;
  await until(35);
  await fleet.reboot(firer);
  await until(55);
  expect(minutes()).toEqual([10, 20, 50]);
});

test("a device that wakes in 1970 waits and says why, and then catches up once", async () => {
  const { fleet, firer, until, minutes, tally } = await fleetFiring("daemon", {});
  await until(15);
  const { wallOffsetMs } = firer.life;
  firer.life.wallOffsetMs -= firer.life.clock.wallMs();
  await fleet.reboot(firer);
  await until(45);
  expect(tally().waitsBecause).toBe("the clock is not plausible");
  firer.life.wallOffsetMs = wallOffsetMs;
  await until(51);
  expect(minutes()).toEqual([10, 45, 50]);
  expect(tally().waitsBecause).toBeUndefined();
});

test.for(TYPES)(
  "a new schedule of a %s job makes up for no slot from before it came",
  async (Type) => {
    const { fleet, until, minutes } = await fleetFiring(Type, {});
    await until(17);
    await fleet.submit({ Name: "tick", Type, Trigger: { Cron: "5-59/10 * * * *" }, CPU: 0.2 });
    await until(26);
    expect(minutes()).toEqual([10, 25]);
  },
);

test.for(TYPES)("stopping a %s job ends its run and its firing", async (Type) => {
  const { fleet, id, until, minutes } = await fleetFiring(Type, {}, { ms: 5 * MINUTE });
  await until(11);
  void fleet.orchestrator.jobs.stop(id, "Stopped");
  await until(12);
  expect(fleet.running()).toEqual([]);
  await until(25);
  expect(minutes()).toEqual([10]);
});

test("stopping a parent stops its live children, also after the orchestrator restarts", async () => {
  const options = { ms: 60 * MINUTE };
  const { fleet, id, until } = await fleetFiring("batch", { Concurrency: 2 }, options);
  const liveChildIds = () => [...fleet.orchestrator.writer.state.liveChildIdsOf(id)];
  await until(22);
  await fleet.reboot(fleet.hub);
  await until(24);
  const childIds = fleet.starts.map(({ jobId }) => jobId);
  expect(childIds).toHaveLength(2);
  expect(liveChildIds().sort()).toEqual(childIds.toSorted());
  void fleet.orchestrator.jobs.stop(id, "Stopped by the test");
  await until(26);
  expect(childIds.map((childId) => fleet.job(childId).state)).toEqual(["Stopped", "Stopped"]);
  expect(liveChildIds()).toEqual([]);
});
