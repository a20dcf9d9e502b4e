import { differences } from "../../core/base/diff.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { formatPath } from "../../core/base/problems.ts";
import type { Submission } from "../../core/jobfile/schema/job-schema.ts";
import { awaitsApproval, type Decision, type Execution } from "../../core/model/execution.ts";
import { goesOn, hasEnded, type Job, shortId } from "../../core/model/job.ts";
import { goesOnUntilStopped, type JobSpec } from "../../core/model/job-spec.ts";
import type { RolloutAction } from "../../core/model/rollout.ts";
import type { Cause } from "../scheduler/plan/evaluation.ts";
import { keys } from "../state/layout.ts";
import type { Parts } from "../state/parts.ts";
import type { Transaction } from "../state/transaction.ts";
import type { Watchers } from "../state/watchers.ts";
import { once } from "./idempotency.ts";
import { inputsOf } from "./job-inputs.ts";
import { checkPrecondition, type Precondition } from "./precondition.ts";
import { checkQueue } from "./queues.ts";

const LIVE_JOBS_MAX = 100_000;

export interface Submitted {
  jobId: string;
  version: number;
  /** Empty if the job was unchanged, so that nothing was evaluated. */
  evaluationId: string;
  warnings: string[];
  /** For a name that was in use: the fields that differ, and the nodes that start or stop work. */
  update?: { changes: string[]; nodesTouched: number };
}

type NewVersion = Omit<Extract<Cause, { type: "job-submitted" }>, "type" | "jobId">;

export type RestOfJob = Pick<NewVersion, "targets" | "continues" | "stepRuns">;

interface JobsOptions extends Parts {
  watchers: Watchers;
}

/** A request waits this long for a large job to stop, so that no client or proxy gives up first. */
const STOP_WAIT_MS = 20_000;

/** What users do to jobs. Each change is on disk before its promise resolves. */
export class Jobs {
  readonly #options: JobsOptions;

  constructor(options: JobsOptions) {
    this.#options = options;
  }

  /** The precondition is checked in the commit that stores the job, and not again for a repeated key. */
  submit(
    submission: Submission,
    by?: string,
    idempotencyKey?: string,
    expected: Precondition = {},
  ): Promise<Submitted> {
    return this.#options.writer.write((transaction) => {
      const work = (): Promise<Submitted> => this.submitIn(transaction, submission, by, expected);
      return idempotencyKey === undefined
        ? work()
        : once(transaction, idempotencyKey, submission, work);
    });
  }

  /** Submits a job in a commit that the caller adds to. */
  async submitIn(
    transaction: Transaction,
    { spec, force, warnings }: Submission,
    by: string | undefined,
    expected: Precondition,
  ): Promise<Submitted> {
    const previous = await jobNamed(transaction, spec);
    checkPrecondition(expected, previous);
    const isUnchanged = previous && differences(previous.spec, spec).length === 0;
    if (isUnchanged && goesOn(previous) && !force) {
      const warning = `${previous.spec.Name} is unchanged and has not ended, so nothing new was started.`;
      const { id: jobId, version } = previous;
      return { jobId, version, evaluationId: "", warnings: [...warnings, warning] };
    }
    const restarts = force && isUnchanged;
    return { ...(await this.#addVersion(transaction, { spec, previous, restarts }, by)), warnings };
  }

  /** Runs a version of a job again, as its next one. With `rest`, only that part of it runs. */
  rerun(job: Job, rest?: RestOfJob, by?: string): Promise<Submitted> {
    return this.#resubmit(job, by, () => ({ ...rest, restarts: true }));
  }

  /** Like `rerun`, but replicas that still run that version keep running, and there is no canary. */
  revert(job: Job, by?: string): Promise<Submitted> {
    const generation = job.generation ?? job.version;
    return this.#resubmit(job, by, ({ version }) => ({
      revert: { from: version, to: job.version, reason: "a user requested it", isRequested: true },
      generation,
      resolvedTags: job.resolvedTags?.filter((tag) => tag.generation === generation),
    }));
  }

  controlRollout(jobId: string, action: RolloutAction, toAll: boolean, by?: string): Promise<void> {
    return this.#options.writer.write((transaction) => {
      const job = transaction.state.job(jobId);
      if (!job?.rollout && !job?.monitoring)
        throw new DunlinError(
          "ResourceInUse",
          `${shortId(jobId)} has no rollout under way`,
          "To go back to an earlier version, use `dunlin job revert`.",
        );
      transaction.evaluate({ type: "rollout-action-requested", jobId, action, toAll }, by);
    });
  }

  #resubmit(
    { id, version, spec }: Job,
    by: string | undefined,
    optionsFor: (latest: Job) => Partial<NewVersion>,
  ): Promise<Submitted> {
    return this.#options.writer.write(async (transaction) => {
      const previous = await transaction.get<Job>(keys.job(id));
      // A version that retention has removed has also lost its files.
      if (
        !previous ||
        (previous.version !== version && !(await transaction.get(keys.supersededJob(id, version))))
      )
        throw jobRemoved(id);
      if (!hasEnded(previous.state) && !goesOnUntilStopped(previous.spec)) {
        throw new DunlinError(
          "ResourceInUse",
          `${shortId(id)} has not ended`,
          "Wait for it, or stop it first.",
        );
      }
      return this.#addVersion(transaction, { spec, previous, ...optionsFor(previous) }, by);
    });
  }

  /**
   * Stops the job, and waits up to `STOP_WAIT_MS` for its end.
   * @returns the evaluation's ID, which is empty if the job was already stopped.
   */
  async stop(jobId: string, reason: string, by?: string): Promise<string> {
    const evaluationId = await this.beginStop(jobId, reason, by);
    const { ending, version = 0 } = this.#options.writer.state.job(jobId) ?? {};
    if (ending)
      await this.waitForEnd({ jobId, version }, STOP_WAIT_MS, new AbortController().signal);
    return evaluationId;
  }

  /** Like `stop`, but a job on many nodes may not have ended yet when this resolves. */
  beginStop(jobId: string, reason: string, by?: string): Promise<string> {
    return this.#options.writer.write(async (transaction) => {
      if (transaction.state.job(jobId)) {
        return transaction.evaluate({ type: "job-stopped", jobId, reason }, by).evaluationId;
      }
      const state = (await transaction.get<Job>(keys.job(jobId)))?.state;
      if (state === "Stopped") return "";
      throw new DunlinError(
        "ResourceInUse",
        `${shortId(jobId)} has already ended as ${state}`,
        "Only a job that waits or runs can be stopped.",
      );
    });
  }

  /** Approves or rejects the selected held bids of a job, and returns them. */
  decideBids(
    jobId: string,
    isSelected: (bid: Execution) => boolean,
    decision: Decision,
    by?: string,
  ): Promise<Execution[]> {
    return this.#options.writer.write((transaction) => {
      const bids = [...transaction.state.executionsOf(jobId)]
        .filter(awaitsApproval)
        .filter(isSelected);
      if (bids.length === 0) {
        throw new DunlinError(
          "NotFound",
          `${shortId(jobId)} has no such bid that waits for approval`,
          "See the held bids with `dunlin job held`.",
        );
      }
      const executionIds = bids.map(({ id }) => id);
      transaction.evaluate({ type: "bids-decided", jobId, executionIds, decision }, by);
      return bids;
    });
  }

  /** Returns the submitted version once it has ended, or in its current state at the timeout or an abort. */
  async waitForEnd(
    { jobId, version }: Pick<Submitted, "jobId" | "version">,
    timeoutMs: number,
    signal: AbortSignal,
  ): Promise<Job> {
    const { clock, records, watchers, writer } = this.#options;
    const deadlineMs = clock.monotonicMs() + timeoutMs;
    const watch = watchers.watch(jobId, signal);
    try {
      for (;;) {
        // The record of an ops job names all its nodes, so it is not read again at each report.
        const live = writer.state.job(jobId);
        const job = live?.version === version ? live : await records.jobAt({ jobId, version });
        if (!job) throw jobRemoved(jobId);
        const leftMs = deadlineMs - clock.monotonicMs();
        if (hasEnded(job.state) || leftMs <= 0 || !(await watch.changed(leftMs))) return job;
      }
    } finally {
      watch.close();
    }
  }

  async #addVersion(
    transaction: Transaction,
    version: NewVersion,
    by: string | undefined,
  ): Promise<Submitted> {
    const { spec, previous } = version;
    const inputs = await inputsOf(transaction, spec);
    const isLive = previous && transaction.state.job(previous.id);
    if (!isLive && transaction.state.jobCount >= LIVE_JOBS_MAX) {
      throw new DunlinError(
        "ResourceExhausted",
        `${LIVE_JOBS_MAX} jobs are already waiting or running`,
        "Try again once some have ended, or stop some.",
      );
    }
    for (const each of [spec, ...(spec.Steps ?? [])]) checkQueue(transaction.state, each);
    const jobId = previous?.id ?? `j-${this.#options.random.uuid()}`;
    const plan = transaction.evaluate({ type: "job-submitted", jobId, ...version, inputs }, by);
    const touched = new Set(
      plan.executions.filter((each) => each.jobId === jobId).map(({ nodeId }) => nodeId),
    );
    return {
      jobId,
      version: (previous?.version ?? 0) + 1,
      evaluationId: plan.evaluationId,
      warnings: [],
      update: previous && {
        changes: differences(previous.spec, spec).map(({ path }) => formatPath(path)),
        nodesTouched: touched.size,
      },
    };
  }
}

function jobRemoved(jobId: string): DunlinError {
  return new DunlinError(
    "NotFound",
    `${shortId(jobId)} has just been removed`,
    "To keep jobs for longer, raise --retain.",
  );
}

export async function jobNamed(
  reader: Pick<Transaction, "get">,
  { Namespace, Name }: JobSpec,
): Promise<Job | undefined> {
  if (Name === undefined) return undefined;
  const jobId = await reader.get<string>(keys.jobByName(Namespace, Name));
  return jobId === undefined ? undefined : reader.get<Job>(keys.job(jobId));
}
