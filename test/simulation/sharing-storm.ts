import { isLongRunning } from "../../core/model/job-spec.ts";
import { SimulatedFleet } from "./fleet.ts";
import { SharingReferee } from "./sharing-referee.ts";
import { Storm } from "./storm.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const QUEUES = ["default", "a", "b"];
const CONTEST_MINUTES = 8;

/** The first three make up the default pool. */
const NODES = [
  { labels: { site: "x" }, stopsGracefully: true },
  { labels: { site: "x" } },
  { labels: { site: "y" } },
  { labels: { site: "y", Pool: "spare" } },
];

/** Work that never ends, and together wants more than there is. */
const HOGS = [
  { Name: "hog-0", Type: "service", Count: 3, CPU: 0.5 },
  { Name: "hog-1", Type: "service", Count: 2, CPU: 0.7 },
  { Name: "hog-2", Type: "service", Count: 2, CPU: 0.3, Disconnect: { ReplaceAfter: "never" } },
  { Name: "hog-3", Type: "daemon", CPU: 0.2 },
];

/**
 * The storm, in a fleet that teams compete for. Once the faults have ended, they go on competing for a while.
 * @throws if a promise is broken.
 */
export async function runSharingStorm(seed, prepare = () => {}) {
  const fleet = await SimulatedFleet.start(seed, NODES.length, {}, (index) => ({
    ...NODES[index],
    holdBids: index === 2 && seed % 4 === 1 ? "all" : undefined,
  }));
  fleet.network.sent = undefined;
  const referee = new SharingReferee(fleet);
  prepare(fleet);
  for (const name of QUEUES) await fleet.setQueue(name, {});
  const storm = new SharingStorm(fleet, referee);
  await storm.rage();
  await storm.endFaults();
  await storm.contest();
  await storm.calmDown();
  return { fleet, referee };
}

class SharingStorm extends Storm {
  weights = {
    ...this.weights,
    submitGang: 3,
    submitHog: 1.5,
    endMember: 1.5,
    changeQueue: 1,
    move: 1,
    preempt: 0.7,
    // Or there would seldom be enough nodes for a gang.
    bootAll: 4,
    mend: 3,
  };

  async contest() {
    const { fleet, referee } = this;
    for (let minute = 0; minute < CONTEST_MINUTES; minute++) {
      this.approveAll();
      if (minute % 2 === 0) this[this.random.pick(["submit", "submitGang", "submitHog", "move"])]();
      await fleet.time.advance(MINUTE);
      await referee.checkNobodyIsForgotten();
    }
    for (const { id, spec } of fleet.orchestrator.writer.state.jobs())
      if (HOGS.some(({ Name }) => Name === spec.Name)) this.stopJob(id);
    for (const name of QUEUES) this.#setQueue(name, { quota: undefined });
    await fleet.time.advance(SECOND);
    await referee.checkNobodyIsForgotten();
  }

  submit() {
    const { chance, pick } = this.random;
    this.submitJob({
      ...this.#standing(),
      ...pick([{ Count: 1 }, { Count: 1 }, { Count: 4 }, { Count: 4 }, { Type: "ops" }]),
      ...(chance(0.15) && { Pool: "spare" }),
      exitCode: pick([0, 0, 0, 0, 1]),
      CPU: pick([0.2, 0.4, 0.8]),
      ms: pick([500, 20 * SECOND, 90 * SECOND]),
      bids: chance(0.2),
      uploads: chance(0.3),
      Retry: { Attempts: pick([0, 0, 1]) },
      Disconnect: { ReplaceAfter: pick(["never", "10s", "5m"]) },
    });
  }

  submitGang() {
    const { chance, pick } = this.random;
    const role = (policies) => ({
      CPU: pick([0.1, 0.35, 0.7]),
      ms: pick([500, 20 * SECOND, 60 * SECOND]),
      exitCode: pick([0, 0, 0, 0, 0, 1, 137]),
      RestartPolicy: pick(["Never", "OnFailure", "ExitCode", ...policies]),
      bids: chance(0.2),
      uploads: chance(0.2),
    });
    const Count = pick([1, 2, 3]);
    this.submitJob({
      ...this.#standing(),
      roles: { lead: role([]), worker: { ...role(["Always"]), Count } },
      Gang: {
        ...pick([{}, { MinAvailable: 2 }, { MinAvailable: 2, Elastic: true }]),
        ...(chance(0.25) && { Within: "site" }),
        StartTimeout: pick(["20s", "5m"]),
        Restarts: pick([0, 2]),
        Success: pick(["All", "All", "Any", "lead"]),
        CleanUp: pick(["Stop", "Wait"]),
      },
      Retry: { Attempts: pick([0, 1]) },
      Disconnect: { ReplaceAfter: pick(["never", "10s", "5m"]) },
    });
  }

  /** A new version may be in another queue, and may or may not have to be rolled out. */
  submitHog() {
    const { chance, pick, uuid } = this.random;
    this.submitJob({
      ...pick(HOGS),
      ...this.#standing(0.9),
      ms: 1e12,
      uploads: chance(0.2),
      Meta: { release: uuid() },
    });
  }

  endMember() {
    const { pick } = this.random;
    const isMember = ({ env }) => env.DUNLIN_ROLE !== undefined;
    pick(this.fleet.running().filter(isMember))?.exit(pick([0, 1, 137]));
  }

  changeQueue() {
    const { pick } = this.random;
    const CPU = pick([undefined, undefined, undefined, 0, 0.6, 1, 2]);
    this.#setQueue(pick(QUEUES), {
      weight: pick([1, 2, 5]),
      quota: CPU === undefined ? undefined : { CPU },
    });
  }

  move() {
    const { chance, pick } = this.random;
    this.atHub(async ({ queues, writer }) => {
      const [job, anchor] = [pick(writer.state.jobs()), pick(writer.state.jobs())];
      const move = chance(0.5)
        ? { priority: pick([-1, 0, 2]) }
        : { side: pick(["ahead", "behind"]), of: anchor.id };
      await queues.move(job.id, move, "the storm");
    });
  }

  preempt() {
    this.atHub(async ({ queues, writer }) => {
      const job = this.random.pick(writer.state.jobs().filter(({ spec }) => spec.Preemptible));
      if (job) await queues.preempt(job.id, undefined, "the storm");
    });
  }

  stop() {
    const job = this.random.pick(this.referee.accepted.filter(({ spec }) => !isLongRunning(spec)));
    if (job) this.stopJob(job.jobId);
  }

  #standing(preemptibleOdds = 0.5) {
    const { chance, pick } = this.random;
    return {
      Queue: pick(QUEUES),
      Priority: pick([0, 0, 1, 2]),
      Placement: pick(["spread", "spread", "pack"]),
      ...(chance(preemptibleOdds) && {
        Preemptible: true,
        GracePeriod: pick(["0s", "10s", "45s"]),
      }),
    };
  }

  #setQueue(name, settings) {
    this.atHub(({ queues }) =>
      queues.change(name, (queue) => ({ ...queue, ...settings }), "the storm"),
    );
  }
}
