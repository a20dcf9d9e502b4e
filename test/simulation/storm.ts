import { isLongRunning } from "../../core/model/job-spec.ts";
import { ROLLOUT_ACTIONS } from "../../core/model/rollout.ts";
import { SimulatedFleet, sleepJob } from "./fleet.ts";
import { Referee } from "./referee.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const STEPS = 120;
const CALM_MINUTES_MAX = 120;

const FOR_EVER = { CPU: 0.05, ms: 1e12 };
const CRASHING = { ms: 700, exitCode: 1 };
const ENDLESS_JOBS = [
  { ...FOR_EVER, Name: "daemon", Type: "daemon" },
  { ...FOR_EVER, Name: "moves", Type: "service", Count: 2, Disconnect: { ReplaceAfter: "10s" } },
  { ...FOR_EVER, Name: "stays", Type: "service", Disconnect: { ReplaceAfter: "never" } },
];

/** Each of a storm's moves, and how often it is usually made. */
const WEIGHTS = {
  submit: 6,
  stop: 1,
  updateEndless: 1,
  controlRollout: 0.3,
  drainOrOpen: 0.3,
  stopEndless: 0.3,
  endTask: 4,
  approveAll: 1,
  crash: 1,
  reboot: 1.5,
  shutDown: 0.5,
  bootAll: 2.5,
  cutOff: 1,
  mend: 1,
  killBroker: 0.3,
  jumpClock: 0.5,
};

/** Each seed has its own mix, since some bugs show only while one kind of fault is rare and another common. */
function movesFor({ pick }, weights) {
  return Object.entries(weights).flatMap(([move, weight]) => {
    const factor = pick(move === "submit" ? [0.2, 1] : [0.2, 1, 1, 3]);
    return Array(Math.ceil(10 * weight * factor)).fill(move);
  });
}

/**
 * Uses a fleet while everything that can go wrong does, and then lets it be. `prepare` sees the fleet first.
 * @throws if a promise is broken.
 */
export async function runStorm(seed, prepare = () => {}) {
  const fleet = await SimulatedFleet.start(seed, 3, {}, (index) => ({
    missingBytes: () => [2 ** 30, 2 ** 20, undefined][index],
    holdBids: index === 2 && seed % 2 === 1 ? "all" : undefined,
  }));
  fleet.network.sent = undefined;
  const referee = new Referee(fleet);
  prepare(fleet);
  const storm = new Storm(fleet, referee);
  await storm.rage();
  await storm.endFaults();
  await storm.calmDown();
  return { fleet, referee };
}

export class Storm {
  weights = WEIGHTS;
  #machines;

  constructor(fleet, referee) {
    this.fleet = fleet;
    this.referee = referee;
    this.random = fleet.random;
    this.#machines = [fleet.hub, ...fleet.nodes];
  }

  async rage() {
    const { network, time } = this.fleet;
    const { chance, between, pick } = this.random;
    for (const job of ENDLESS_JOBS) this.submitJob(job);
    await time.advance(SECOND);
    network.delaysMs = () => {
      if (chance(0.15)) return [];
      return chance(0.15) ? [this.#delayMs(), this.#delayMs()] : [this.#delayMs()];
    };
    for (const { disk } of this.#machines) {
      disk.latencyMs = () => between(1, 30);
      disk.refusal = () => (chance(0.03) ? pick(["before", "after"]) : undefined);
    }
    const moves = movesFor(this.random, this.weights);
    for (let step = 0; step < STEPS; step++) {
      await this[pick(moves)]();
      await time.advance(between(0, chance(0.02) ? 3 * MINUTE : pick([40, 40, 20 * SECOND])));
      this.referee.checkSoFar();
    }
  }

  async endFaults() {
    const { network, time } = this.fleet;
    network.delaysMs = () => [1];
    for (const { disk } of this.#machines) disk.refusal = () => undefined;
    // Lets each shutdown end.
    await time.advance(MINUTE);
    await this.bootAll();
    for (const machine of this.#machines) this.fleet.mend(machine);
    for (const node of this.fleet.nodes) this.drainOrOpen(node, false);
    this.#mendEndless();
    // A link that died unnoticed would pass for a good one.
    await time.advance(3 * MINUTE);
  }

  async calmDown() {
    const { time, hub } = this.fleet;
    for (let minute = 0; minute < CALM_MINUTES_MAX && this.referee.whyUnsettled(); minute++) {
      this.approveAll();
      this.#mendEndless();
      await time.advance(MINUTE);
    }
    this.referee.checkSettled();
    const starts = this.fleet.starts.length;
    await time.advance(6 * MINUTE);
    this.referee.checkStillSettled(starts);

    for (const { id, spec } of hub.process.writer.state.jobs())
      if (isLongRunning(spec)) this.stopJob(id);
    await time.advance(MINUTE);
    this.referee.checkOutcome();
  }

  submit() {
    const { chance, pick } = this.random;
    this.submitJob({
      ...pick([{ Count: 1 }, { Count: 1 }, { Count: 3 }, { Type: "ops" }]),
      ...pick([{}, {}, {}, {}, { exitCode: 1 }, { failsWith: pick(["Trap", "InvalidModule"]) }]),
      CPU: pick([0.2, 0.4, 0.8]),
      ms: pick([1, 500, 20 * SECOND]),
      bids: chance(0.4),
      fetches: chance(0.3),
      uploads: chance(0.3),
      Priority: pick([0, 0, 1]),
      Retry: { Attempts: pick([0, 0, 2]) },
      Disconnect: { ReplaceAfter: pick(["never", "10s", "5m"]) },
    });
  }

  stop() {
    const latest = this.referee.accepted.findLast(({ spec }) => !isLongRunning(spec));
    if (latest) this.stopJob(latest.jobId);
  }

  updateEndless() {
    const { chance, pick, uuid } = this.random;
    const changes = { Meta: { release: uuid() }, uploads: chance(0.4), bids: chance(0.3) };
    const Update = {
      Canary: pick([0, 1, 1]),
      HealthyAfter: pick(["1s", "30s"]),
      AutoRevert: chance(0.8),
      Window: chance(0.3) ? { Cron: "*/3 * * * *", Length: "1m" } : undefined,
    };
    this.submitJob({ ...pick(ENDLESS_JOBS), ...changes, Update, ...(chance(0.25) && CRASHING) });
  }

  controlRollout() {
    const { chance, pick } = this.random;
    const [action, toAll] = [pick(ROLLOUT_ACTIONS), chance(0.3)];
    this.atHub(async ({ jobs, writer }) => {
      const job = writer.state.jobs().find(({ rollout }) => rollout);
      if (job) await jobs.controlRollout(job.id, action, toAll && action === "promote");
    });
  }

  drainOrOpen({ id } = this.random.pick(this.fleet.nodes), drains = this.random.chance(0.5)) {
    const taint = { taints: { storm: "" }, taintEffects: { storm: "NoExecute" } };
    const isTaint = this.random.chance(0.3);
    const change = (_before, nowMs) => {
      if (!drains) return {};
      return isTaint ? taint : { isCordoned: true, drainBySteadyMs: nowMs + 20 * SECOND };
    };
    this.atHub(({ nodeRegistry }) =>
      nodeRegistry.updateOverrides(id, "Changed", "the storm", change),
    );
  }

  /** What an admin would do about a version that crashes, or a rollout that waits for a word. */
  #mendEndless() {
    for (const { id, spec, rollout } of this.fleet.hub.process.writer.state.jobs()) {
      if (!isLongRunning(spec)) continue;
      if (spec.Tasks[0].Engine.Params.ms === CRASHING.ms)
        this.submitJob(ENDLESS_JOBS.find(({ Name }) => Name === spec.Name));
      else if (rollout?.pausedBecause)
        this.atHub(({ jobs }) => jobs.controlRollout(id, "resume", false));
    }
  }

  stopEndless() {
    const job = this.random.pick(this.referee.accepted.filter(({ spec }) => isLongRunning(spec)));
    if (job) this.stopJob(job.jobId);
  }

  /** A service or a daemon exits or crashes, now and then just as its node loses its link. */
  async endTask() {
    const { chance, between, pick } = this.random;
    const node = pick(this.fleet.nodes);
    pick([...node.tasks].filter(({ cpu }) => cpu === FOR_EVER.CPU))?.exit(pick([0, 1]));
    if (!chance(0.1)) return;
    await this.fleet.time.advance(between(0, 100));
    this.cutOff(node);
  }

  approveAll() {
    this.atHub(({ jobs, writer }) =>
      Promise.all(
        writer.state.jobs().map(({ id }) => jobs.decideBids(id, () => true, { approves: true })),
      ),
    );
  }

  crash() {
    const machine = this.random.pick(this.#machines);
    // Only a power cut loses what was written and not synced.
    if (this.random.chance(0.3)) machine.disk.sync();
    this.fleet.crash(machine, this.#delayMs());
  }

  reboot() {
    return this.fleet.reboot(this.random.pick(this.fleet.nodes));
  }

  shutDown() {
    const node = this.random.pick(this.fleet.nodes);
    const { life } = node;
    if (life.isOver || life.isEnding) return;
    life.isEnding = true;
    node.process.close().then(() => node.life === life && this.fleet.crash(node));
  }

  async bootAll() {
    this.fleet.network.isDown = false;
    for (const machine of this.#machines) if (machine.life.isOver) await this.fleet.boot(machine);
  }

  cutOff(machine = this.random.pick(this.#machines)) {
    this.fleet.cutOff(machine, this.#delayMs(), this.#delayMs());
  }

  mend() {
    const machine = this.random.pick(this.#machines.filter(({ life }) => life.isCutOff));
    if (machine) this.fleet.mend(machine);
  }

  killBroker() {
    this.fleet.network.kill();
  }

  jumpClock() {
    const { pick } = this.random;
    pick(this.#machines).life.wallOffsetMs += pick([-1, 1]) * 1440 * MINUTE;
  }

  submitJob(job) {
    const submission = sleepJob(job);
    this.atHub(async ({ jobs }) => {
      const { jobId, version } = await jobs.submit(submission);
      this.referee.accepted.push({ jobId, version, spec: submission.spec });
    });
  }

  stopJob(jobId) {
    this.atHub(({ jobs }) => jobs.stop(jobId, "Stopped by the storm"));
  }

  /** A request may find the orchestrator down, or be refused. Then nothing was promised. */
  atHub(request) {
    const { life, process } = this.fleet.hub;
    if (!life.isOver) request(process).catch(() => {});
  }

  #delayMs() {
    const { chance, between } = this.random;
    return between(0, chance(0.1) ? 40 * SECOND : 50);
  }
}
