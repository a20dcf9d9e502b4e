import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { hasRunEnded } from "../../core/model/workflow.ts";
import { restOf } from "../../orchestrator/api/results/outcomes.ts";
import { SimulatedFleet, sleepJob } from "./fleet.ts";
import { Referee } from "./referee.ts";
import { Storm } from "./storm.ts";

/**
 * The storm, with random workflows in place of its batch jobs. Some are rerun from their failures.
 * @throws if a promise is broken.
 */
export async function runWorkflowStorm(seed, prepare = () => {}) {
  const fleet = await SimulatedFleet.start(seed, 3);
  fleet.network.sent = undefined;
  const referee = new WorkflowReferee(fleet);
  prepare(fleet);
  const storm = new WorkflowStorm(fleet, referee);
  await storm.rage();
  await storm.endFaults();
  await storm.calmDown();
  return { fleet, referee };
}

class WorkflowStorm extends Storm {
  weights = { ...this.weights, submit: 2, rerunFailed: 1 };

  submit() {
    const { chance, pick } = this.random;
    const names = ["a", "b", "c", "d"].slice(0, pick([2, 3, 4]));
    const Steps = names.map((Name, index) => ({
      ...sleepJob({
        ...pick([{}, {}, { Count: 2 }, { Type: "ops" }]),
        CPU: 0.2,
        ms: pick([1, 500, 10_000]),
        exitCode: chance(0.15) ? 1 : 0,
        uploads: chance(0.3),
        Disconnect: { ReplaceAfter: pick(["never", "10s"]) },
      }).spec,
      Name,
      DependsOn: names.slice(0, index).filter(() => chance(0.6)),
      Matrix: chance(0.2) ? { N: [1, 2] } : undefined,
      AllowPartial: chance(0.2),
    }));
    const submission = readSubmission({ Type: "workflow", Steps: Steps.reverse() });
    this.atHub(async ({ jobs }) => {
      const { jobId, version } = await jobs.submit(submission);
      this.referee.accepted.push({ jobId, version, spec: submission.spec });
    });
  }

  rerunFailed() {
    const job = this.random.pick(
      this.referee.accepted
        .map(({ jobId }) => this.fleet.job(jobId))
        .filter(({ state, stepRuns }) => stepRuns && (state === "Failed" || state === "Stopped")),
    );
    if (job) this.atHub(async (hub) => hub.jobs.rerun(job, await restOf(hub, job)));
  }
}

class WorkflowReferee extends Referee {
  tally = { steps: 0, skipped: 0, reruns: 0 };
  #fleet;
  #workflows = new Map();
  #childIdsByName = new Map();

  constructor(fleet) {
    super(fleet);
    this.#fleet = fleet;
    fleet.hub.disk.onCommit = (changes) => {
      for (const { key, value } of changes) {
        if (!key.startsWith("job/") || !value) continue;
        if (value.stepRuns) this.#onWorkflow(value);
        if (value.firedBy) this.#onChild(value);
      }
    };
  }

  checkOutcome() {
    super.checkOutcome();
    for (const { id, state, stepRuns } of this.#workflows.values())
      for (const run of stepRuns.filter((each) => state !== "Stopped" || hasRunEnded(each))) {
        const actual = run.job ? this.#fleet.job(run.job.jobId).state : "Skipped";
        this.hold(run.state === actual, "a step ends as its job does", () => `${id} ${run.step}`);
        if (actual === "Skipped") this.tally.skipped++;
      }
    this.checkSoFar();
  }

  #onChild({ id, spec: { Name } }) {
    if (!this.#childIdsByName.has(Name)) this.tally.steps++;
    const isFirst = (this.#childIdsByName.get(Name) ?? id) === id;
    this.hold(isFirst, "no step is submitted twice", () => Name);
    this.#childIdsByName.set(Name, id);
  }

  #onWorkflow(job) {
    const { id, version, spec, stepRuns } = job;
    const before = this.#workflows.get(id);
    this.#workflows.set(id, job);
    if (before && before.version < version) this.tally.reruns++;
    const keepsJob = (run) => before.stepRuns[stepRuns.indexOf(run)].job?.jobId === run.job?.jobId;
    for (const [index, run] of stepRuns.entries()) {
      const { DependsOn = [], AllowPartial } = spec.Steps.find(({ Name }) => Name === run.step);
      const needed = stepRuns.filter(({ step }) => DependsOn.includes(step));
      const isReady = (each) => (AllowPartial ? hasRunEnded(each) : each.state === "Completed");
      const name = () => `${id} ${run.step}`;
      if (run.job) this.hold(needed.every(isReady), "a step waits for those before it", name);
      if (before?.stepRuns[index].state !== "Completed") continue;
      const hasSameInputs = needed.every((each) => each.state === "Completed" && keepsJob(each));
      if (before.version === version || hasSameInputs)
        this.hold(
          run.state === "Completed" && keepsJob(run),
          "a finished step never runs again",
          name,
        );
    }
  }
}
