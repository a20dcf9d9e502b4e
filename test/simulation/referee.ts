import { blameFor } from "../../core/base/failure.ts";
import { groupBy } from "../../core/base/group-by.ts";
import { isLive } from "../../core/model/execution.ts";
import { hasEnded } from "../../core/model/job.ts";
import { isLongRunning, runsAtMostOnce } from "../../core/model/job-spec.ts";
import { isUpToDate } from "../../core/model/rollout.ts";
import { slotOf } from "../../core/model/slots.ts";
import { SYSTEM_RETRIES_MAX } from "../../orchestrator/scheduler/job/partitions.ts";
import { NODE_CPU } from "./fleet.ts";

/** What either side logs when its own code has thrown. */
const BUGS = ["An execution broke off", "Acting on a commit failed", "Ignored a message"];

/** Holds a fleet to its promises. It sees each write to the orchestrator's disk and each start of a task. */
export class Referee {
  /** The versions of jobs whose submission was answered. */
  accepted = [];
  #fleet;
  #broken = [];
  #specs = new Map();
  #seen = new Set();

  constructor(fleet) {
    this.#fleet = fleet;
    fleet.hub.disk.onChange = ({ key, value }) => this.#onChange(key, value);
    fleet.onStart = (start) => this.#onStart(start);
    fleet.onLog = (fields, message, { isEnding }) => {
      // An agent that shuts down gives up on a store that refuses writes.
      const isBug = BUGS.includes(message) && !isEnding;
      this.hold(!isBug, "nothing throws", () => JSON.stringify(fields));
    };
  }

  /** @throws if a promise has been broken. */
  checkSoFar() {
    for (const { id, peakCpu } of this.#fleet.nodes)
      this.hold(peakCpu <= NODE_CPU + 1e-9, "no node is overcommitted", () => `${id}: ${peakCpu}`);
    if (this.#broken.length > 0) throw new Error(this.#broken[0]);
  }

  /** Nothing, once all work has ended and exactly the wanted copies of what is endless are running. */
  whyUnsettled() {
    const fleet = this.#fleet;
    const { state } = fleet.orchestrator.writer;
    const away = fleet.nodes.find(({ id }) => !state.presence(id).connected);
    if (away) return `${away.id} is disconnected`;
    const stray = fleet
      .running()
      .find(
        ({ jobId, version }) =>
          !state.job(jobId) || !isUpToDate(state.job(jobId), { jobVersion: version }),
      );
    if (stray) return `${stray.executionId} still runs on ${stray.nodeId}`;

    for (const { id, spec, state: jobState, message } of state.jobs()) {
      if (!isLongRunning(spec)) return `${id} is still ${jobState}: ${message}`;
      if (state.job(id).rollout) return `${id} is still rolling out: ${message}`;
      const tasks = fleet.running(id);
      const real = tasks.map(({ executionId }) => `${executionId} Running`).sort();
      const live = [...state.executionsOf(id)].filter(isLive);
      const recorded = live.map((each) => `${each.id} ${each.state}`).sort();
      const wanted = spec.Type === "daemon" ? fleet.nodes.length : spec.Count;
      const shares = new Set(tasks.map((task) => slotOf(spec, task))).size;
      if (shares !== wanted || tasks.length !== wanted || String(real) !== String(recorded))
        return `${id} wants ${wanted}, runs [${real}] and is recorded as [${recorded}]`;
    }
    return undefined;
  }

  checkSettled() {
    for (const { jobId, version } of this.accepted)
      this.hold(this.#fleet.job(jobId)?.version >= version, "no accepted job is lost", () => jobId);
    const why = this.whyUnsettled();
    this.hold(why === undefined, "the fleet converges", () => why);
    this.checkSoFar();
  }

  checkStillSettled(startsBefore) {
    const late = this.#fleet.starts[startsBefore];
    this.hold(!late, "the fleet converges", () => `${late.executionId} started after it had`);
    this.checkSettled();
  }

  /** For when every job should have ended. */
  checkOutcome() {
    const fleet = this.#fleet;
    for (const jobId of new Set(this.accepted.map((each) => each.jobId))) {
      const job = fleet.job(jobId);
      this.hold(hasEnded(job.state), "the fleet converges", () => `${jobId} is ${job.state}`);
      if (!isLongRunning(job.spec) && !job.spec.Gang)
        this.#checkAttempts(job, fleet.executions(jobId));
    }
    for (const { id, disk, tasks } of fleet.nodes) {
      const left = [
        ...disk.keys("execution/"),
        ...disk.keys("report/"),
        ...[...tasks].map(({ executionId }) => `task ${executionId}`),
        ...[...fleet.orchestrator.writer.state.executionsOn(id)].map((each) => `room ${each.id}`),
      ];
      this.hold(left.length === 0, "nothing is left behind", () => `${id} has ${left}`);
    }
    for (const { executionId, jobId } of fleet.starts)
      this.hold(
        this.#seen.has(executionId),
        "each run is recorded",
        () => `${jobId} ${executionId}`,
      );
    this.checkSoFar();
  }

  #checkAttempts({ id, spec, state, failure: cause }, executions) {
    const shares = [...groupBy(executions, (each) => slotOf(spec, each)).values()];
    const allowed = {
      task: spec.Retry.Attempts + 1,
      system: runsAtMostOnce(spec) ? 1 : SYSTEM_RETRIES_MAX + 1,
      request: 1,
    };
    const spare = (attempts) =>
      Object.entries(allowed).map(
        ([blame, count]) =>
          count - attempts.filter(({ failure }) => failure && blameFor(failure) === blame).length,
      );
    const spares = shares.flatMap(spare);
    this.hold(Math.min(...spares) >= 0, "retries are bounded", () => id);
    if (spec.Type !== "batch") return;
    if (
      state === "Failed" &&
      !/past its quota|has the taint storm:NoExecute, which/.test(cause.message)
    )
      this.hold(spares.includes(0), "a job fails only once its retries are used up", () => id);
    const results = executions.filter((each) => each.state === "Completed").length;
    if (state === "Completed")
      this.hold(results === spec.Count, "each partition has a result", () => id);
  }

  #onChange(key, value) {
    if (value === undefined) return;
    if (key.startsWith("job/")) this.#specs.set(`${value.id} ${value.version}`, value.spec);
    else if (key.startsWith("execution/")) this.#onExecution(value);
    else if (key.startsWith("event/") && value.newState === "Completed") {
      const subject = value.executionId ?? value.jobId;
      this.#once(`end of ${subject}`, "no result is recorded twice");
    }
  }

  #onExecution(execution) {
    const { id, jobId, jobVersion, state, run } = execution;
    this.#seen.add(id);
    this.hold(!this.#seen.has(`result of ${id}`), "no result is recorded twice", () => id);
    if (state !== "Completed") return;
    this.#seen.add(`result of ${id}`);
    const start = this.#fleet.starts.findLast(
      (each) => each.executionId === id && each.run === run,
    );
    this.hold(start?.exitCode === 0, "a result comes from a run", () => id);
    const spec = this.#specs.get(`${jobId} ${jobVersion}`);
    if (spec && !isLongRunning(spec) && !spec.Gang)
      this.#once(`result of ${jobId} ${slotOf(spec, execution)}`, "no result is recorded twice");
  }

  #onStart(start) {
    const { jobId, version, executionId, run, nodeId } = start;
    this.#once(`run ${run} of ${executionId}`, "no run starts twice");
    const spec = this.#specs.get(`${jobId} ${version}`);
    if (!spec || spec.Gang) return;
    const share = slotOf(spec, start);
    if (runsAtMostOnce(spec)) this.#once(`start of ${jobId} ${share}`, "at most once");
    if (!isLongRunning(spec)) return;

    const isSingle = spec.Disconnect.ReplaceAfter === "never";
    const twin = this.#fleet
      .running(jobId)
      .find(
        (other) =>
          other.nodeId === nodeId ||
          (isSingle && other.version === version && slotOf(spec, other) === share),
      );
    const both = () => `${executionId} on ${nodeId} and ${twin.executionId} on ${twin.nodeId}`;
    this.hold(!twin, "no second copy runs", both);
  }

  #once(what, promise) {
    this.hold(!this.#seen.has(what), promise, () => what);
    this.#seen.add(what);
  }

  /** Only notes it, since the fleet would catch what was thrown into its own code. */
  hold(isKept, promise, describe) {
    if (isKept) return;
    const atMs = Math.round(this.#fleet.time.nowMs);
    this.#broken.push(`Broken at ${atMs} ms: "${promise}" (${describe()})`);
  }
}
