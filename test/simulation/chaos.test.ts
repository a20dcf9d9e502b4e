import { expect, test } from "vitest";
import { hasEnded, runsAtMostOnce } from "../../core/model/job.ts";
import { shareOf } from "../../core/model/shares.ts";
import { NODE_CPU, SimulatedFleet, sleepJob } from "./fleet.ts";

const MINUTE = 60_000;
const FIRST_SEED = Number(process.env.SIMULATION_FIRST_SEED ?? 0);
const SEEDS = Array.from(
  { length: Number(process.env.SIMULATION_SEEDS ?? 60) },
  (_, n) => FIRST_SEED + n,
);

/** Submits and stops jobs while everything that can go wrong does, and then lets the fleet be. */
async function storm(seed) {
  const fleet = await SimulatedFleet.start(seed, 3, {}, (index) => ({
    missingBytes: () => [2 ** 30, 2 ** 20, undefined][index],
    holdBids: index === 2 && seed % 2 === 1 ? "all" : undefined,
  }));
  const { random, network, time, hub, nodes } = fleet;
  const { chance, between, pick } = random;
  const machines = [hub, ...nodes];
  const daemon = await fleet.submit({ Type: "daemon", CPU: 0.1, ms: 1e12 });
  const service = await fleet.submit({
    Type: "service",
    Count: 2,
    CPU: 0.1,
    ms: 1e12,
    Disconnect: { ReplaceAfter: "10s" },
  });
  const delay = () => (chance(0.1) ? between(0, 40_000) : between(0, 50));
  network.delaysMs = () => (chance(0.15) ? [] : chance(0.15) ? [delay(), delay()] : [delay()]);
  for (const { disk } of machines) {
    disk.latencyMs = () => between(1, 30);
    disk.refusal = () => (chance(0.03) ? pick(["before", "after"]) : undefined);
  }

  const accepted = [];
  const refused = () => {};
  const submit = () => {
    const job = {
      ...pick([{ Count: 1 }, { Count: 1 }, { Count: 3 }, { Type: "ops" }]),
      CPU: pick([0.2, 0.4, 0.8]),
      ms: pick([1, 500, 20_000]),
      bids: chance(0.4),
      fetches: chance(0.3),
      Priority: pick([0, 0, 1]),
      Disconnect: { ReplaceAfter: pick(["never", "10s", "5m"]) },
    };
    if (!hub.life.isOver)
      fleet.orchestrator.jobs
        .submit(sleepJob(job))
        .then(({ jobId }) => accepted.push(jobId), refused);
  };
  const stop = () =>
    void (
      accepted.length > 0 &&
      !hub.life.isOver &&
      fleet.orchestrator.jobs.stop(accepted.at(-1), "stop").catch(refused)
    );
  const approveAll = () => {
    for (const { id } of hub.life.isOver ? [] : fleet.orchestrator.writer.state.jobs())
      fleet.orchestrator.jobs.decideBids(id, () => true, { approves: true }).catch(refused);
  };
  const crashOrBoot = (machine = pick(machines)) =>
    machine.life.isOver ? fleet.boot(machine) : fleet.crash(machine, delay());
  const bootAll = async () => {
    for (const machine of machines) if (machine.life.isOver) await fleet.boot(machine);
  };
  const cutOrMend = ({ life } = pick(nodes)) => {
    life.isCutOff = !life.isCutOff;
    network.sever(life, delay());
  };
  const jumpClock = () => {
    pick(machines).life.wallOffsetMs += pick([-1, 1]) * 1440 * MINUTE;
  };

  for (let step = 0; step < 120; step++) {
    await pick([
      submit,
      submit,
      submit,
      submit,
      submit,
      stop,
      approveAll,
      crashOrBoot,
      bootAll,
      bootAll,
      cutOrMend,
      jumpClock,
    ])();
    await time.advance(pick([between(0, 40), between(0, 40), between(0, 20_000)]));
  }

  network.delaysMs = () => [1];
  for (const { disk, life } of machines) {
    disk.refusal = () => undefined;
    life.isCutOff = false;
  }
  await bootAll();
  for (let minute = 0; minute < 60; minute++) {
    approveAll();
    await time.advance(MINUTE);
  }
  const runningOn = (jobId) =>
    fleet
      .executions(jobId)
      .filter(({ state }) => state === "Running")
      .map(({ nodeId }) => nodeId);
  const endless = { daemon: runningOn(daemon).sort(), service: runningOn(service) };
  for (const jobId of [daemon, service]) fleet.orchestrator.jobs.stop(jobId, "stop");
  await time.advance(MINUTE);
  return { fleet, accepted, endless };
}

test.for(SEEDS)("seed %i keeps every promise", async (seed) => {
  const { fleet, accepted, endless } = await storm(seed);
  expect(endless.daemon).toEqual(["n0", "n1", "n2"]);
  expect([endless.service.length, new Set(endless.service).size]).toEqual([2, 2]);
  expect(accepted.length).toBeGreaterThan(10);

  for (const jobId of accepted) {
    const job = fleet.job(jobId);
    expect(hasEnded(job.state), `${jobId} is still ${job.state}: ${job.message}`).toBe(true);
    const executions = fleet.executions(jobId);
    const completed = executions
      .filter(({ state }) => state === "Completed")
      .map((each) => shareOf(job.spec, each));
    expect(new Set(completed).size, "each partition has one result").toBe(completed.length);
    const isBatch = job.spec.Type === "batch";
    if (isBatch && job.state === "Completed") expect(completed).toHaveLength(job.spec.Count);

    const started = fleet.starts
      .filter((start) => start.jobId === jobId)
      .map((start) => shareOf(job.spec, start));
    if (runsAtMostOnce(job.spec))
      expect(new Set(started).size, "at most once").toBe(started.length);
    else if (isBatch && job.state === "Failed") {
      expect(
        executions.filter(({ failure }) => failure).length,
        "only the bound on retries ends it",
      ).toBeGreaterThan(5);
    }
  }

  const runs = fleet.starts.map(({ executionId, run }) => `${executionId} ${run}`);
  expect(new Set(runs).size, "no run starts twice").toBe(runs.length);
  for (const { id, disk, peakCpu } of fleet.nodes) {
    expect(peakCpu).toBeLessThanOrEqual(NODE_CPU + 1e-9);
    expect([...disk.keys("execution/"), ...disk.keys("report/")], "nothing is left behind").toEqual(
      [],
    );
    expect(fleet.orchestrator.writer.state.usage(id).executions).toBe(0);
  }
});

test("a seed replays exactly", async () => {
  const [first, second] = [await storm(1), await storm(1)];
  expect(second.fleet.network.sent).toEqual(first.fleet.network.sent);
  expect(first.fleet.starts.length).toBeGreaterThan(10);
});
