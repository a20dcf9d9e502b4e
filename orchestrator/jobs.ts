import { DunlinError } from "../core/model/errors.ts";
import { awaitsApproval, type Decision, type Execution } from "../core/model/execution.ts";
import { hasEnded, isEndless, type Job, type JobSpec, shortId } from "../core/model/job.ts";
import { formatPath } from "../core/model/schema/fields.ts";
import type { Submission } from "../core/model/schema/job-schema.ts";
import type { Platform } from "../core/platform/platform.ts";
import { keys } from "./state/layout.ts";
import type { Records } from "./state/records.ts";
import type { Transaction } from "./state/transaction.ts";
import type { Watchers } from "./state/watchers.ts";
import type { Writer } from "./state/writer.ts";

const LIVE_JOBS_MAX = 100_000;

export interface Receipt {
  jobId: string;
  version: number;
  /** Empty if there was nothing to do. */
  evaluationId: string;
  warnings: string[];
  /** For a name that was in use: the fields that differ, and the nodes that start or stop work. */
  update?: { changes: string[]; nodesTouched: number };
}

interface JobsOptions extends Platform {
  writer: Writer;
  records: Records;
  watchers: Watchers;
}

/** What users do to jobs. Each change is on disk before its promise resolves. */
export class Jobs {
  readonly #options: JobsOptions;

  constructor(options: JobsOptions) {
    this.#options = options;
  }

  submit({ spec, force, warnings }: Submission): Promise<Receipt> {
    return this.#options.writer.write(async (transaction) => {
      const previous = await jobNamed(transaction, spec);
      const isUnchanged = previous && differences(previous.spec, spec, []).length === 0;
      if (isUnchanged && !hasEnded(previous.state) && !force) {
        const warning = `${previous.spec.Name} is unchanged and has not ended, so nothing new was started.`;
        const { id: jobId, version } = previous;
        return { jobId, version, evaluationId: "", warnings: [...warnings, warning] };
      }
      const receipt = this.#addVersion(transaction, { spec, previous });
      return { ...receipt, warnings };
    });
  }

  /** Runs a version of a job again, as its next one. `targets` narrows an ops job to some nodes. */
  rerun({ id, spec }: Job, targets?: string[]): Promise<Receipt> {
    return this.#options.writer.write(async (transaction) => {
      const previous = await transaction.get<Job>(keys.job(id));
      if (previous && !hasEnded(previous.state) && !isEndless(previous.spec)) {
        throw new DunlinError(
          "ResourceInUse",
          `${shortId(id)} has not ended`,
          "Wait for it, or stop it first.",
        );
      }
      return this.#addVersion(transaction, { spec, previous, targets });
    });
  }

  /** Answers with the evaluation's ID, which is empty if the job was already stopped. */
  stop(jobId: string, reason: string): Promise<string> {
    return this.#options.writer.write(async (transaction) => {
      if (transaction.state.job(jobId)) {
        return transaction.evaluate({ type: "job-stopped", jobId, reason }).evaluationId;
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

  /** Approves or rejects those of a job's held bids that are meant, and answers with them. */
  decideBids(
    jobId: string,
    isMeant: (bid: Execution) => boolean,
    decision: Decision,
  ): Promise<Execution[]> {
    return this.#options.writer.write((transaction) => {
      const bids = [...transaction.state.executionsOf(jobId)]
        .filter(awaitsApproval)
        .filter(isMeant);
      if (bids.length === 0) {
        throw new DunlinError(
          "NotFound",
          `${shortId(jobId)} has no such bid that waits for approval`,
          "See those that do with `dunlin job held`.",
        );
      }
      transaction.evaluate({
        type: "bids-decided",
        jobId,
        executionIds: bids.map(({ id }) => id),
        decision,
      });
      return bids;
    });
  }

  /** The submitted version once it has ended, or as it stands at the timeout or an abort. */
  async waitForEnd(
    { jobId, version }: Pick<Receipt, "jobId" | "version">,
    timeoutMs: number,
    signal: AbortSignal,
  ): Promise<Job> {
    const { clock, records, watchers } = this.#options;
    const deadlineMs = clock.monotonicMs() + timeoutMs;
    const watch = watchers.watch(jobId, signal);
    try {
      for (;;) {
        const latest = await records.job(jobId);
        const job = latest && (await records.jobVersion(latest, version));
        if (!job) throw new Error(`version ${version} of ${jobId} is not in the store`);
        const leftMs = deadlineMs - clock.monotonicMs();
        if (hasEnded(job.state) || leftMs <= 0 || !(await watch.changed(leftMs))) return job;
      }
    } finally {
      watch.close();
    }
  }

  #addVersion(
    transaction: Transaction,
    version: { spec: JobSpec; previous?: Job; targets?: string[] },
  ): Receipt {
    if (transaction.state.jobCount >= LIVE_JOBS_MAX) {
      throw new DunlinError(
        "ResourceExhausted",
        `${LIVE_JOBS_MAX} jobs are already waiting or running`,
        "Try again once some have ended, or stop some.",
      );
    }
    const { spec, previous } = version;
    const jobId = previous?.id ?? `j-${this.#options.random.uuid()}`;
    const plan = transaction.evaluate({ type: "job-submitted", jobId, ...version });
    const touched = new Set(
      plan.executions.filter((each) => each.jobId === jobId).map(({ nodeId }) => nodeId),
    );
    return {
      jobId,
      version: (previous?.version ?? 0) + 1,
      evaluationId: plan.evaluationId,
      warnings: [],
      update: previous && {
        changes: differences(previous.spec, spec, []),
        nodesTouched: touched.size,
      },
    };
  }
}

async function jobNamed(
  transaction: Transaction,
  { Namespace, Name }: JobSpec,
): Promise<Job | undefined> {
  if (Name === undefined) return undefined;
  const jobId = await transaction.get<string>(keys.jobByName(Namespace, Name));
  return jobId === undefined ? undefined : transaction.get<Job>(keys.job(jobId));
}

/** The paths at which two JSON values differ. */
function differences(a: unknown, b: unknown, path: PropertyKey[]): string[] {
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) {
    return a === b ? [] : [formatPath(path)];
  }
  const [left, right] = [new Map(Object.entries(a)), new Map(Object.entries(b))];
  return [...new Set([...left.keys(), ...right.keys()])].flatMap((key) =>
    differences(left.get(key), right.get(key), [...path, Array.isArray(a) ? Number(key) : key]),
  );
}
