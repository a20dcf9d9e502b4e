import { blameFor } from "../../core/base/failure.ts";
import { groupBy } from "../../core/base/group-by.ts";
import { successorOf } from "../../core/model/derived-ids.ts";
import { isLive, isPlaced } from "../../core/model/execution.ts";
import { hasEnded } from "../../core/model/job.ts";
import { slotOf } from "../../core/model/slots.ts";
import { startDeadline } from "../../orchestrator/scheduler/kinds/gang/members.ts";
import { Draft } from "../../orchestrator/scheduler/plan/draft.ts";
import { RECHECK_MS } from "../../orchestrator/scheduler/rollout/replacement.ts";
import { schedule } from "../../orchestrator/scheduler/schedule.ts";
import { SHARE_REVIEW_MS } from "../../orchestrator/state/deadline-timers.ts";
import { Referee } from "./referee.ts";

const READS_PER_PLAN_MAX = 200_000;

/** How often one share may be displaced while no job or queue changes, and no task ends by itself. */
const EVICTIONS_IN_A_ROW_MAX = 2;

const TIMER_SLACK_MS = 2000;

const EVALUATION_ID = "00000000-0000-0000-0000-000000000000";

let onEndlessPlan = () => {};

// No timeout can break into a loop that never yields, but each of the scheduler's loops reads jobs.
// A plan that ends only by giving up its claims counts too.
const { liveJob } = Draft.prototype;
Draft.prototype.liveJob = function (jobId) {
  this.reads = (this.reads ?? 0) + 1;
  if (this.reads <= READS_PER_PLAN_MAX && this.takesReservations) return liveJob.call(this, jobId);
  onEndlessPlan();
  throw new Error("This plan does not end");
};

const millicoresOf = (holders) =>
  holders.reduce((sum, { resources }) => sum + Math.round(1000 * resources.CPU), 0);

/** A node that restarts a service by itself asks nobody, and a gang's member has kept its room. */
const isRestart = ({ id, jobId, jobVersion, previousId }, { spec }) =>
  previousId !== undefined &&
  (spec.Gang || successorOf({ jobId, jobVersion, executionId: previousId }).executionId === id);

/** Adds the promises of queues, preemption and gangs. It keeps its own books, from the commits alone. */
export class SharingReferee extends Referee {
  /** How often the storm has come to what these promises are about. */
  tally = { evictions: 0, formations: 0, claims: 0 };
  #fleet;
  #jobs = new Map();
  #live = new Map();
  #ended = new Map();
  #restartIds = new Set();
  #quotas = new Map();
  #evictionsInARow = new Map();

  constructor(fleet) {
    super(fleet);
    this.#fleet = fleet;
    fleet.hub.disk.onCommit = (changes) => this.#onCommit(changes);
    onEndlessPlan = () => this.hold(false, "scheduling ends", () => "a plan did not");
  }

  checkSoFar() {
    const { life, disk, process } = this.#fleet.hub;
    const { state, isWritable } = process.writer;
    const { commits, sequence } = disk.read("watermark");
    if (!life.isOver && isWritable && state.commits === commits && state.sequence === sequence)
      this.#checkBooks(state);
    super.checkSoFar();
  }

  /** For when there are no faults. Looking at a waiting job for no reason must then find it no room. */
  async checkNobodyIsForgotten() {
    let forgotten = this.#forgotten();
    for (let waitedMs = 0; forgotten.length > 0; waitedMs += TIMER_SLACK_MS) {
      const late = forgotten.find(({ timeoutMs }) => waitedMs > timeoutMs);
      this.hold(!late, "no wake-up is lost", () => late.jobId);
      this.checkSoFar();
      await this.#fleet.time.advance(TIMER_SLACK_MS);
      const before = forgotten.map(({ jobId }) => jobId);
      forgotten = this.#forgotten().filter(({ jobId }) => before.includes(jobId));
    }

    const nowMs = this.#fleet.orchestrator.now().steadyMs;
    for (const execution of this.#live.values()) {
      const { spec, gang } = this.#jobs.get(execution.jobId);
      const isLate =
        gang && startDeadline(spec.Gang, gang.formation, execution) < nowMs - TIMER_SLACK_MS;
      this.hold(!isLate, "no gang stays partly started", () => execution.id);
    }
    this.checkSoFar();
  }

  checkOutcome() {
    const { state } = this.#fleet.orchestrator.writer;
    const left = this.#fleet.nodes.flatMap(({ id }) => [...state.reservingJobIds(id)]);
    this.hold(left.length === 0, "no claim is left behind", () => left);
    super.checkOutcome();
  }

  #forgotten() {
    const { writer, now } = this.#fleet.orchestrator;
    return writer.state.jobs().flatMap(({ id: jobId }) => {
      if (!writer.state.waiting.unplacedOf(jobId)?.length) return [];
      const cause = { type: "job-due", jobId };
      const { executions } = schedule(writer.state, { id: EVALUATION_ID, cause }, now());
      const isForShare = executions.some(({ eviction }) => eviction?.reason.endsWith("its share"));
      // A timer finds a preemption for a share, and room for an update in place.
      const isInPlace = executions.some(({ update }) => update?.isInPlace);
      const timeoutMs = Math.max(isForShare ? SHARE_REVIEW_MS : 0, isInPlace ? RECHECK_MS : 0);
      return executions.length > 0 ? { jobId, timeoutMs } : [];
    });
  }

  #checkBooks(state) {
    const held = [
      ...[...this.#live.values()].filter(({ eviction }) => !eviction),
      ...state
        .jobs()
        .map(({ id }) => this.#jobs.get(id))
        .flatMap(({ spec, claim }) =>
          (claim?.seats ?? []).map((seat) => ({ ...seat, queue: spec.Queue ?? "default" })),
        ),
    ];
    for (const { name } of state.queues())
      for (const pool of ["default", "spare"]) {
        const real = millicoresOf(held.filter((each) => each.queue === name && each.pool === pool));
        const booked = millicoresOf([{ resources: state.usedBy(name, pool) }]);
        this.hold(booked === real, "the books are right", () => `${name}: ${booked}, not ${real}`);
      }
  }

  #onCommit(changes) {
    const written = (prefix) =>
      changes.flatMap(({ key, value }) => (key.startsWith(prefix) && value) || []);
    const [jobs, executions, queues] = ["job/", "execution/", "queue/"].map(written);
    const jobsBefore = new Map(jobs.map(({ id }) => [id, this.#jobs.get(id)]));
    const isNews = ({ id, version, spec, rank, state }) => {
      const before = jobsBefore.get(id);
      return (
        hasEnded(state) ||
        String([version, spec.Priority, rank]) !==
          String([before?.version, before?.spec.Priority, before?.rank])
      );
    };
    const endsByItself = ({ state, refusal }) =>
      state === "Completed" || state === "Failed" || refusal;
    if (queues.length > 0 || jobs.some(isNews) || executions.some(endsByItself))
      this.#evictionsInARow.clear();

    for (const { name, quota } of queues) this.#quotas.set(name, quota?.CPU);
    for (const job of jobs) this.#jobs.set(job.id, job);
    const placed = executions.filter((each) => this.#takeIn(each, jobsBefore.get(each.jobId)));
    // A commit may hold several plans, and the quota may have been lowered by the last of them.
    for (const { queue } of queues.length === 0 ? placed : []) this.#checkQuota(queue);
    for (const id of new Set([...jobsBefore.keys(), ...executions.map(({ jobId }) => jobId)]))
      this.#checkJob(this.#jobs.get(id), jobsBefore.get(id));
  }

  /** Says whether the scheduler has just given it room. */
  #takeIn(execution, jobBefore) {
    const { id, jobId, eviction, failure } = execution;
    const job = this.#jobs.get(jobId);
    const before = this.#live.get(id) ?? this.#ended.get(id);
    this.#live.delete(id);
    (isLive(execution) ? this.#live : this.#ended).set(id, execution);
    if (!before && isRestart(execution, job)) this.#restartIds.add(id);

    if (eviction && !before?.eviction) {
      this.tally.evictions++;
      const isPreemptible = job.spec.Preemptible || jobBefore?.spec.Preemptible;
      this.hold(isPreemptible, "only preemptible work is displaced", () => id);
      const share = `${jobId} ${execution.jobVersion} ${slotOf(job.spec, execution)} on ${execution.nodeId}`;
      const count = (this.#evictionsInARow.get(share) ?? 0) + 1;
      this.#evictionsInARow.set(share, count);
      this.hold(
        count <= EVICTIONS_IN_A_ROW_MAX,
        "preemption does not go back and forth",
        () => share,
      );
    }
    const isBlamed = eviction && failure && blameFor(failure) !== "system";
    this.hold(!isBlamed, "preemption spends no retry", () => id);
    return !before && isLive(execution) && !this.#restartIds.has(id);
  }

  /** Rival bids for one share will be one task, and so will a copy and its update. */
  #checkQuota(queue) {
    const own = [...this.#live.values()].filter(
      (each) => each.queue === queue && !this.#restartIds.has(each.id),
    );
    const shares = groupBy(
      own,
      (each) => `${each.jobId} ${slotOf(this.#jobs.get(each.jobId).spec, each)}`,
    );
    const used = millicoresOf([...shares.values()].map((rivals) => rivals.at(-1)));
    const quota = 1000 * (this.#quotas.get(queue) ?? Number.POSITIVE_INFINITY);
    this.hold(used <= quota, "no placement exceeds a quota", () => `${queue}: ${used} of ${quota}`);
  }

  #checkJob(job, before) {
    const { id, spec, state, claim, gang, message } = job;
    if (claim && !before?.claim) this.tally.claims++;
    if (state === "Failed")
      this.hold(!message.includes("Preempted"), "preemption spends no retry", () => id);
    if (!spec.Gang) return;

    const live = [...this.#live.values()].filter(({ jobId }) => jobId === id);
    const formation = hasEnded(state) ? undefined : gang?.formation;
    const isWhole = (isKept) => this.hold(isKept, "a gang has all it needs or nothing", () => id);
    if (!formation) return isWhole(live.length === 0);
    const { members, sinceSequence, startedSteadyMs } = formation;
    if (before && before.gang?.formation?.sinceSequence !== sinceSequence) this.tally.formations++;
    isWhole(members.length >= spec.Gang.MinAvailable && !claim);
    if (startedSteadyMs === undefined)
      return isWhole(live.length === members.length && !live.some(isPlaced));

    const own = [...live, ...this.#ended.values()].filter(
      (each) => each.jobId === id && each.sequence > sinceSequence,
    );
    const isThere = ({ partition }) =>
      own.some(
        (each) => each.partition === partition && (isLive(each) || each.state === "Completed"),
      );
    const mayHaveSucceeded =
      spec.Gang.Success !== "All" && own.some(({ state }) => state === "Completed");
    const isWindingUp =
      live.some(({ eviction, state }) => eviction || state === "Publishing") || mayHaveSucceeded;
    this.hold(
      live.length > 0 && (isWindingUp || members.every(isThere)),
      "no gang stays partly started",
      () => id,
    );
  }
}
