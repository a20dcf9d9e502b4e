import { messageOf } from "../../core/base/errors.ts";
import { plural } from "../../core/base/messages.ts";
import { formatBytes } from "../../core/base/units.ts";
import { type Execution, isKept, isPlaced, refOf } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import { traitsOf } from "../../core/model/job-kinds.ts";
import { isLongRunning } from "../../core/model/job-spec.ts";
import { Alarm } from "../../core/platform/clock.ts";
import type { Entry } from "../../core/platform/store.ts";
import { forgetOldKeys } from "../jobs/idempotency.ts";
import type { Notifier } from "../notifications/notifier.ts";
import { audit } from "../state/audit.ts";
import { type Expiry, type JobVersion, keys } from "../state/layout.ts";
import type { StateView } from "../state/live-state.ts";
import { hasAnyUnder, pagesUnder } from "../state/pages.ts";
import { ttlMsOf } from "../state/plan-changes.ts";
import { DAEMON_RATIO, GRACE_MS, UNDOWNLOADED_RATIO_MAX } from "./limits.ts";
import { expireJob, mergeRemoved, removeResult, trimJob } from "./pruning.ts";
import { isNeeded, type PassedSteps, Remover, versionsNeededBy } from "./remover.ts";
import { SizeLimit, type SizeLimitParts } from "./size-limit.ts";
import type { Undownloaded } from "./undownloaded-results.ts";

export const SWEEP_INTERVAL_MS = 60_000;
/** A full sweep also scans live jobs and unreferenced blobs. It costs more, and so runs less often. */
const FULL_SWEEP_INTERVAL_MS = 3_600_000;
/** How long a partial or unused upload is kept after its last request. */
const UPLOAD_AGE_MS_MAX = 86_400_000;
const VERSIONS_PER_COMMIT = 64;
const RESULTS_PER_COMMIT = 256;
/** Expiry waits at least this long, so that jobs which end together are removed in one sweep. */
const EXPIRY_DELAY_MS_MIN = 1000;
/** While uploads wait, sweeps follow each other closely, but take at most a tenth of the time. */
const SHORTAGE = { delayMsMin: 250, timesLastSweep: 9 };

interface RetentionOptions extends SizeLimitParts {
  notifier: Pick<Notifier, "pendingJobIds">;
}

/** Removes what has ended, oldest first, until the store and the blobs are within their limits. */
export class Retention {
  readonly #options: RetentionOptions;
  readonly #remover: Remover;
  readonly #sizeLimit: SizeLimit;
  readonly #next: Alarm;
  #sweeping = Promise.resolve();
  #nextAtMs = Number.POSITIVE_INFINITY;
  #fullSweepAtMs = Number.NEGATIVE_INFINITY;
  #lastSweepMs = 0;

  constructor(options: RetentionOptions) {
    const { clock, writer, undownloaded, budget } = options;
    this.#options = options;
    this.#remover = new Remover(options);
    this.#sizeLimit = new SizeLimit(options, this.#remover);
    this.#next = new Alarm(clock);
    this.#sweepWithin(this.#intervalMs);
    hasAnyUnder(options.store, keys.expiry()).then(
      (isAny) => isAny && this.#expireWithin(0),
      () => {},
    );
    writer.onCommit(({ plans }) => {
      for (const { after } of plans.flatMap(({ jobs }) => jobs))
        this.#expireWithin(ttlMsOf(after) ?? Number.POSITIVE_INFINITY);
      for (const plan of plans) for (const each of plan.executions) this.#discardLiveLogs(each);
    });
    undownloaded.onRelease = () => this.#expireWithin(0);
    budget.onShortage = () =>
      this.#sweepWithin(Math.max(SHORTAGE.delayMsMin, this.#lastSweepMs * SHORTAGE.timesLastSweep));
  }

  /** Why a result whose sources would be deleted must wait, if it must. */
  async whyNoMoreUndownloaded({ id, spec }: Job): Promise<string | undefined> {
    const { undownloaded, limits } = this.#options;
    await undownloaded.load();
    const bytesMax = limits.bytes * UNDOWNLOADED_RATIO_MAX;
    if (undownloaded.totalBytes <= bytesMax) return undefined;
    // Each run of a cron batch job is a separate job, so it would always be within this allowance.
    if (traitsOf(spec).firesOnNodes && undownloaded.bytesOf(id) < limits.bytes * DAEMON_RATIO)
      return undefined;
    return `results that nobody has downloaded take up more than ${formatBytes(bytesMax)} of the orchestrator's --retain-size. See \`dunlin job undownloaded\``;
  }

  /** Removes a job's undownloaded results at a person's request, and returns them. */
  async discardUndownloaded(jobId: string, by: string): Promise<Undownloaded[]> {
    const { undownloaded } = this.#options;
    await undownloaded.load();
    const results = undownloaded.ofJob(jobId);
    for (let start = 0; start < results.length; start += RESULTS_PER_COMMIT) {
      const some = results.slice(start, start + RESULTS_PER_COMMIT);
      await this.#remover.remove(async (transaction) => {
        const removed = [];
        for (const { upload } of some) {
          removed.push(await removeResult(transaction, upload, `${by} discarded its result`));
          undownloaded.forget(transaction, upload);
        }
        const what = plural(some.length, "undownloaded result");
        await audit(transaction, by, `Discarded ${what} of the job ${jobId}`);
        return mergeRemoved(removed);
      });
    }
    return results;
  }

  close(): Promise<void> {
    this.#remover.isClosed = true;
    this.#next.clear();
    return this.#sweeping;
  }

  get #intervalMs(): number {
    return Math.min(SWEEP_INTERVAL_MS, this.#options.limits.ageMs);
  }

  #expireWithin(delayMs: number): void {
    this.#sweepWithin(Math.max(delayMs, EXPIRY_DELAY_MS_MIN));
  }

  #sweepWithin(wantedMs: number): void {
    const delayMs = Math.min(wantedMs, this.#intervalMs);
    const atMs = this.#options.clock.monotonicMs() + delayMs;
    if (this.#remover.isClosed || atMs >= this.#nextAtMs) return;
    this.#nextAtMs = atMs;
    this.#next.set(delayMs, () => {
      this.#sweeping = this.#sweeping
        .then(() => {
          this.#nextAtMs = Number.POSITIVE_INFINITY;
          return this.#sweep();
        })
        .catch((error: unknown) =>
          this.#options.logger.warn({ error: messageOf(error) }, "Could not remove old jobs"),
        )
        .finally(() => this.#sweepWithin(this.#intervalMs));
    });
  }

  async #sweep(): Promise<void> {
    const { writer, now, store, blobs, undownloaded } = this.#options;
    const { steadyMs } = now();
    await undownloaded.load();
    await this.#remover.collect();
    await this.#expire();
    if (steadyMs - this.#fullSweepAtMs >= FULL_SWEEP_INTERVAL_MS) {
      await this.#trimLiveJobs();
      await this.#discardStrayUploads();
      await forgetOldKeys(store, writer, steadyMs);
      await this.#remover.collect(await blobs.scan());
      this.#fullSweepAtMs = steadyMs;
    }
    await this.#options.fileUploads.expire(Math.min(UPLOAD_AGE_MS_MAX, this.#options.limits.ageMs));
    await this.#pruneEnded();
    await this.#sizeLimit.enforce();
    this.#lastSweepMs = now().steadyMs - steadyMs;
  }

  async #pruneEnded(): Promise<void> {
    const passedSteps: PassedSteps = new Map();
    for (let after: string | undefined; !this.#remover.isClosed; ) {
      const range = { prefix: keys.ended(), after, limit: VERSIONS_PER_COMMIT };
      const oldest: Entry<JobVersion>[] = await this.#options.store.list(range);
      const due = oldest.filter((ended, index) => this.#isDue(ended, index));
      if (due.length === 0) return;
      await Promise.all(due.map((ended) => this.#remover.prune(ended, passedSteps)));
      after = due.at(-1)?.key;
    }
  }

  async #expire(): Promise<void> {
    const { now, store } = this.#options;
    for await (const page of pagesUnder<Expiry>(store, keys.expiry(), VERSIONS_PER_COMMIT)) {
      if (this.#remover.isClosed) return;
      const notifying = this.#options.notifier.pendingJobIds();
      const mayGoOn = await Promise.all(
        page.map(async (expiry) => {
          const { jobId, dueSteadyMs } = expiry.value;
          const leftMs = dueSteadyMs - now().steadyMs;
          if (leftMs > 0) this.#expireWithin(leftMs);
          // The longer a notification has delayed the expiry, the less often the job is checked.
          else if (notifying.has(jobId)) this.#expireWithin(-leftMs);
          else await this.#expireJob(expiry, -leftMs);
          return leftMs <= 0;
        }),
      );
      if (mayGoOn.includes(false)) return;
    }
  }

  async #expireJob(expiry: Entry<Expiry>, overdueMs: number): Promise<void> {
    const { writer, records, undownloaded } = this.#options;
    const { jobId, version } = expiry.value;
    // Expiring the latest version removes all earlier versions too.
    const versionsOf = (job: Job | undefined): number | undefined =>
      job?.version === version ? undefined : version;
    const job = await records.job(jobId);
    const removed = job?.version === version ? await records.versions(job) : [{ version }];
    const mustStay = (state: StateView, job: Job | undefined): boolean =>
      undownloaded.hasAny(jobId, versionsOf(job)) ||
      removed.some((each) => isNeeded(state, jobId, each.version));
    if (mustStay(writer.state, job)) return;
    if (await records.workflowOfStep(jobId)) return;
    if (await this.#awaitsNodes(jobId, versionsOf(job))) return this.#expireWithin(overdueMs);
    // A result or a new version may have arrived since the first check.
    await this.#remover.remove(async (transaction) =>
      mustStay(transaction.state, await transaction.get<Job>(keys.job(jobId)))
        ? undefined
        : expireJob(transaction, expiry),
    );
  }

  /** Whether a node still has a result, or the end of a log. */
  async #awaitsNodes(jobId: string, version: number | undefined): Promise<boolean> {
    const { records } = this.#options;
    for (const execution of await records.executions(jobId, version)) {
      const { run, state, failure, output, isOver } = execution;
      const wasCutShort =
        state === "Cancelled" || failure?.code === "NodeLost" || isPlaced(execution);
      const lacksLogEnd = run > 0 && wasCutShort && !output && !isOver;
      if (lacksLogEnd && this.#remover.hasItsNode(execution)) return true;
      if (await this.#remover.isOnlyOnNode(execution)) return true;
    }
    return false;
  }

  /** `ahead` is the number of versions that are removed before this one. */
  #isDue({ value }: Entry<JobVersion>, ahead: number): boolean {
    const { writer, now } = this.#options;
    const ageMs = now().steadyMs - value.endedSteadyMs;
    const isSurplus = writer.state.endedCount - ahead > this.#options.limits.count;
    return ageMs >= this.#options.limits.ageMs || (ageMs >= GRACE_MS && isSurplus);
  }

  async #trimLiveJobs(): Promise<void> {
    const { writer, now, limits, undownloaded } = this.#options;
    const isOld = ({ changedSteadyMs }: Execution): boolean =>
      now().steadyMs - changedSteadyMs >= limits.ageMs;
    const mustStay = async (execution: Execution): Promise<boolean> =>
      undownloaded.find(refOf(execution)) !== undefined || this.#remover.isOnlyOnNode(execution);
    for (const job of writer.state.jobs().filter(({ spec }) => isLongRunning(spec))) {
      for (const version of [...versionsNeededBy(job), job.version]) {
        if (this.#remover.isClosed) return;
        await this.#remover.remove((transaction) =>
          trimJob(transaction, { id: job.id, version }, isOld, mustStay),
        );
      }
    }
  }

  /** Removes a run's live log once its complete log is recorded. */
  #discardLiveLogs(execution: Execution): void {
    if (!execution.output) return;
    const { blobs, logger } = this.#options;
    for (let run = 1; run <= execution.run; run++) {
      blobs.discard({ ...refOf(execution), run, kind: "log" }).catch((error: unknown) => {
        const fields = { executionId: execution.id, error: messageOf(error) };
        logger.warn(fields, "Could not remove a live log");
      });
    }
  }

  /** Removes uploads that a crash left between recording a run's end and discarding them. */
  async #discardStrayUploads(): Promise<void> {
    const { blobs, records } = this.#options;
    for (const upload of await blobs.uploads()) {
      const execution = await records.execution(upload);
      const isStale = execution?.output && !(upload.kind === "result" && isKept(execution));
      if (isStale || !(await records.job(upload.jobId))) await blobs.discard(upload);
    }
  }
}
