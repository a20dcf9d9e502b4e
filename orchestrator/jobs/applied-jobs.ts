import { DunlinError } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import type { Job } from "../../core/model/job.ts";
import { goesOnUntilStopped, type JobSpec } from "../../core/model/job-spec.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys } from "../state/layout.ts";
import type { Parts } from "../state/parts.ts";
import type { Page, PageRequest } from "../state/records.ts";
import {
  type AppliedJob,
  type Decision,
  decide,
  isPrunable,
  type NameState,
  specFingerprintOf,
  submits,
} from "./apply-decision.ts";
import { type Jobs, jobNamed } from "./jobs.ts";
import { checkPrecondition } from "./precondition.ts";

/** A record outlasts its job, so retention does not bound their number. */
const APPLIED_JOBS_MAX = 100_000;

/** One set of files can be applied to several namespaces, and each of them has its own apply set. */
export interface ApplySet {
  namespace: string;
  name: string;
}

export interface ApplyRequest {
  spec: JobSpec & { Name: string };
  /** See {@link AppliedJob.given}. */
  given: string;
  /** See {@link AppliedJob.source}. */
  source: string;
  /** Without a set, the job stays in the set that it is in. */
  set?: ApplySet;
  /** Undoes a stop, a revert or a version from elsewhere. */
  force: boolean;
  /** Takes the job from another set. */
  adopt: boolean;
}

export interface Outcome extends Decision {
  job?: Job;
  isRecorded: boolean;
}

export interface SetMember {
  applied: AppliedJob;
  job?: Job;
}

/** Applies jobs, and remembers which set applied each. Each change is on disk before its promise resolves. */
export class AppliedJobs {
  readonly #parts: Parts;
  readonly #jobs: Jobs;

  constructor(parts: Parts, jobs: Jobs) {
    this.#parts = parts;
    this.#jobs = jobs;
  }

  /** What {@link apply} would do now. */
  async preview(request: ApplyRequest): Promise<Outcome> {
    const { store } = this.#parts;
    const state = await this.#stateOf(store, request.spec);
    if (!state.applied) await countWithOneMore(store);
    return outcomeOf(state, request);
  }

  /** Stores the job and its record in one commit, provided that the preview still holds. */
  apply(request: ApplyRequest, preview: Outcome, by: string, version?: number): Promise<Outcome> {
    return this.#parts.writer.write(async (transaction) => {
      const { spec, given, source, set } = request;
      const state = await this.#stateOf(transaction, spec);
      const outcome = outcomeOf(state, request);
      if (!state.applied)
        transaction.put(keys.appliedJobCount, await countWithOneMore(transaction));
      if (submits(outcome)) {
        if (!submits(preview))
          throw new DunlinError("ResourceInUse", "The job has just changed", "Apply it again.");
        const submission = { spec, force: false, warnings: [] };
        await this.#jobs.submitIn(transaction, submission, by, { version });
      } else if (outcome.isRecorded) return outcome;

      const job = await jobNamed(transaction, spec);
      const own =
        job && outcome.action !== "skip"
          ? { stored: specFingerprintOf(job.spec), jobId: job.id, version: job.version }
          : state.applied;
      if (!own) throw new Error("a job that was never applied was left out");
      const record: AppliedJob = {
        ...own,
        given,
        source,
        isOneOff: !goesOnUntilStopped(spec),
        namespace: spec.Namespace,
        name: spec.Name,
        set: set ? keyOf(set) : state.applied?.set,
      };
      transaction.put(keys.appliedJob(spec.Namespace, spec.Name), record);
      return { ...outcome, job, isRecorded: true };
    });
  }

  async membersOf(set: ApplySet, request: PageRequest<AppliedJob>): Promise<Page<SetMember>> {
    const { records } = this.#parts;
    const page = await records.page<AppliedJob>(keys.appliedJob(), {
      ...request,
      accept: (applied) => applied.set === keyOf(set) && request.accept?.(applied) !== false,
    });
    const members = page.items.map(async (applied) => {
      const job = await records.job(applied.jobId);
      return { applied, job: job && isPrunable(applied, job) ? job : undefined };
    });
    return { ...page, items: await Promise.all(members) };
  }

  /** Stops a job that the set applied, and takes it out of the set. Returns the evaluation's ID, if it was stopped. */
  prune(
    set: ApplySet,
    { Namespace, Name, JobVersion }: { Namespace: string; Name: string; JobVersion?: number },
    by: string,
  ): Promise<string> {
    return this.#parts.writer.write(async (transaction) => {
      const key = keys.appliedJob(Namespace, Name);
      const applied = await transaction.get<AppliedJob>(key);
      if (applied?.set !== keyOf(set))
        throw new DunlinError(
          "NotFound",
          `The apply set ${set.name} has no job ${quote(Name)}`,
          "Only a job that the set applied can be pruned.",
        );
      // The ID is used, because someone else's job may have taken the name since.
      const live = transaction.state.job(applied.jobId);
      const job = live && isPrunable(applied, live) ? live : undefined;
      if (job) checkPrecondition({ version: JobVersion }, job);
      transaction.put(key, undefined);
      transaction.put(keys.appliedJobCount, Math.max(0, (await countIn(transaction)) - 1));
      if (!job) return "";
      const reason = `Stopped: it is no longer in the apply set ${set.name}`;
      return transaction.evaluate({ type: "job-stopped", jobId: job.id, reason }, by).evaluationId;
    });
  }

  async #stateOf(reader: Pick<Store, "get">, spec: ApplyRequest["spec"]): Promise<NameState> {
    const applied = await reader.get<AppliedJob>(keys.appliedJob(spec.Namespace, spec.Name));
    const job = await jobNamed(reader, spec);
    if (!job || applied?.jobId !== job.id) return { applied, job };
    // A rerun or an edit may have followed the revert.
    let version: Job | undefined = job;
    while (version && version.version > applied.version) {
      if (version.revert) return { applied, job, revert: version.revert };
      version = await reader.get<Job>(keys.supersededJob(job.id, version.version - 1));
    }
    return { applied, job };
  }
}

async function countIn(reader: Pick<Store, "get">): Promise<number> {
  return (await reader.get<number>(keys.appliedJobCount)) ?? 0;
}

/** @throws at the limit. No old record is dropped instead, because its finished job would run again. */
async function countWithOneMore(reader: Pick<Store, "get">): Promise<number> {
  const count = await countIn(reader);
  if (count < APPLIED_JOBS_MAX) return count + 1;
  throw new DunlinError(
    "TooLarge",
    `${APPLIED_JOBS_MAX} job names have been applied and not pruned, which is the limit`,
    "Remove the files of old jobs from an apply set, and apply it with --prune. Use `dunlin job run` for jobs that get a new name each time.",
  );
}

function keyOf({ namespace, name }: ApplySet): string {
  return `${namespace}/${name}`;
}

/** @throws if another set has the job, since two sets would undo each other's changes. */
function outcomeOf(state: NameState, request: ApplyRequest): Outcome {
  const { applied, job } = state;
  const set = request.set ? keyOf(request.set) : applied?.set;
  if (applied?.set !== undefined && applied.set !== set && !request.adopt)
    throw new DunlinError(
      "ResourceInUse",
      `${quote(applied.name)} belongs to the apply set ${applied.set}`,
      "Give this job another name. To move that job into this set, add --adopt.",
    );
  const decision = decide(state, request);
  const isRecorded =
    !submits(decision) &&
    applied?.given === request.given &&
    applied.source === request.source &&
    applied.set === set &&
    (decision.action === "skip" || applied.jobId === (job?.id ?? applied.jobId));
  return { ...decision, job, isRecorded };
}
