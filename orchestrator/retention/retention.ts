import { messageOf } from "../../core/model/errors.ts";
import { type Execution, isKept, isPlaced, RUNS_MAX, refOf } from "../../core/model/execution.ts";
import { isEndless } from "../../core/model/job-spec.ts";
import { GiB } from "../../core/model/resources.ts";
import { Alarm } from "../../core/platform/clock.ts";
import type { Entry, Store } from "../../core/platform/store.ts";
import { forgetOldKeys } from "../jobs/idempotency.ts";
import type { Orchestrator } from "../orchestrator.ts";
import type { BlobStore } from "../state/blob-store.ts";
import { type Expiry, type JobVersion, keys } from "../state/layout.ts";
import { ttlMsOf } from "../state/plan-changes.ts";
import { expireJob, pruneVersion, type Remains, trimJob } from "./pruning.ts";

export interface RetentionLimits {
  ageMs: number;
  /** Of job versions that have ended. */
  count: number;
  /** Of all blobs. */
  bytes: number;
}

const USUAL_LIMITS: RetentionLimits = { ageMs: 30 * 86_400_000, count: 100_000, bytes: 10 * GiB };

export const SWEEP_INTERVAL_MS = 60_000;
/** Going through the live jobs, and through blobs that nothing has claimed, costs more and is rarer. */
const THOROUGH_INTERVAL_MS = 3_600_000;
/** However tight the room, a user has this long to fetch a result. */
const GRACE_MS = 600_000;
const VERSIONS_PER_COMMIT = 64;
/** However short their `TTLAfterFinished`, jobs that end together go together. */
const EXPIRY_DELAY_MS_MIN = 1000;

/** Removes what has ended, oldest first, until the store and the blobs are within their limits. */
export class Retention {
  readonly #orchestrator: Orchestrator;
  readonly #store: Store;
  readonly #blobs: BlobStore;
  readonly #limits: RetentionLimits;
  readonly #next: Alarm;
  /** Garbage that a backup or a submission held. Until it is gone, the blobs' size says nothing. */
  readonly #owed = new Set<string>();
  #sweeping = Promise.resolve();
  #nextAtMs = Number.POSITIVE_INFINITY;
  #thoroughAtMs = Number.NEGATIVE_INFINITY;
  #isClosed = false;

  constructor(
    orchestrator: Orchestrator,
    store: Store,
    blobs: BlobStore,
    limits: Partial<RetentionLimits> = {},
  ) {
    const {
      ageMs = USUAL_LIMITS.ageMs,
      count = USUAL_LIMITS.count,
      bytes = USUAL_LIMITS.bytes,
    } = limits;
    this.#orchestrator = orchestrator;
    this.#store = store;
    this.#blobs = blobs;
    this.#limits = { ageMs, count, bytes };

    this.#next = new Alarm(orchestrator.clock);
    this.#sweepWithin(this.#intervalMs);
    this.#hasAny(keys.expiry()).then(
      (isAny) => isAny && this.#expireWithin(0),
      () => {},
    );
    orchestrator.writer.onCommit(({ plans }) => {
      for (const { after } of plans.flatMap(({ jobs }) => jobs))
        this.#expireWithin(ttlMsOf(after) ?? Number.POSITIVE_INFINITY);
    });
  }

  close(): Promise<void> {
    this.#isClosed = true;
    this.#next.clear();
    return this.#sweeping;
  }

  get #intervalMs(): number {
    return Math.min(SWEEP_INTERVAL_MS, this.#limits.ageMs);
  }

  #expireWithin(delayMs: number): void {
    this.#sweepWithin(Math.max(delayMs, EXPIRY_DELAY_MS_MIN));
  }

  #sweepWithin(delayMs: number): void {
    const atMs = this.#orchestrator.clock.monotonicMs() + delayMs;
    if (this.#isClosed || atMs >= this.#nextAtMs) return;
    this.#nextAtMs = atMs;
    this.#next.set(delayMs, () => {
      this.#sweeping = this.#sweeping
        .then(() => {
          this.#nextAtMs = Number.POSITIVE_INFINITY;
          return this.#sweep();
        })
        .catch((error: unknown) =>
          this.#orchestrator.logger.warn({ error: messageOf(error) }, "Could not remove old jobs"),
        )
        .finally(() => this.#sweepWithin(this.#intervalMs));
    });
  }

  async #sweep(): Promise<void> {
    const { steadyMs } = this.#orchestrator.now();
    await this.#clearAway({ executions: [], digests: [...this.#owed] });
    await this.#expire();
    if (steadyMs - this.#thoroughAtMs >= THOROUGH_INTERVAL_MS) {
      await this.#trimLiveJobs();
      await this.#discardStrayUploads();
      await forgetOldKeys(this.#store, this.#orchestrator.writer, steadyMs);
      await this.#clearAway({ executions: [], digests: await this.#blobs.survey() });
      this.#thoroughAtMs = steadyMs;
    }
    for (let after: string | undefined; !this.#isClosed; ) {
      const oldest = await this.#store.list<JobVersion>({
        prefix: keys.ended(),
        after,
        limit: VERSIONS_PER_COMMIT,
      });
      const due = oldest.filter((ended, index) => this.#whyDue(ended, index));
      if (due.length === 0) return;
      // Room for blobs is made a job at a time, since it shows only afterwards what each has freed.
      const batch =
        this.#whyDue(due.at(-1) as Entry<JobVersion>, due.length - 1) === "size"
          ? due.slice(0, 1)
          : due;
      await Promise.all(
        batch.map((ended, index) => this.#prune(ended, this.#whyDue(ended, index) === "size")),
      );
      after = batch.at(-1)?.key;
    }
  }

  async #expire(): Promise<void> {
    const { writer, now } = this.#orchestrator;
    for (let after: string | undefined; !this.#isClosed; ) {
      const page = await this.#store.list<Expiry>({
        prefix: keys.expiry(),
        after,
        limit: VERSIONS_PER_COMMIT,
      });
      const notifying = this.#orchestrator.notifier.pendingJobIds();
      const mayGoOn = await Promise.all(
        page.map(async (expiry) => {
          const { jobId, dueSteadyMs } = expiry.value;
          const leftMs = dueSteadyMs - now().steadyMs;
          if (leftMs > 0) this.#expireWithin(leftMs);
          // The longer it has been held up, the less often it is looked at.
          else if (notifying.has(jobId) || (await this.#awaitsNodes(expiry.value)))
            this.#expireWithin(-leftMs);
          else
            for (const remains of await writer.write((transaction) =>
              expireJob(transaction, expiry),
            ))
              await this.#clearAway(remains);
          return leftMs <= 0;
        }),
      );
      if (page.length < VERSIONS_PER_COMMIT || mayGoOn.includes(false)) return;
      after = page.at(-1)?.key;
    }
  }

  /** Whether a node still has a result, or the end of a log. */
  async #awaitsNodes({ jobId, version }: JobVersion): Promise<boolean> {
    const { records } = this.#orchestrator;
    const isLatest = (await records.job(jobId))?.version === version;
    for (const execution of await records.executions(jobId, isLatest ? undefined : version)) {
      const { run, state, failure, output, isOver } = execution;
      const wasCutShort =
        state === "Cancelled" || failure?.code === "NodeLost" || isPlaced(execution);
      if (
        (run > 0 && wasCutShort && !output && !isOver && this.#hasItsNode(execution)) ||
        (await this.#waitsOnNode(execution))
      )
        return true;
    }
    return false;
  }

  #hasItsNode({ nodeId, createdSteadyMs }: Execution): boolean {
    const node = this.#orchestrator.writer.state.node(nodeId);
    return node !== undefined && (node.namedSteadyMs ?? 0) <= createdSteadyMs;
  }

  /** `ahead` counts those that go before it. */
  #whyDue({ value }: Entry<JobVersion>, ahead: number): "age" | "count" | "size" | undefined {
    const { writer, now } = this.#orchestrator;
    const ageMs = now().steadyMs - value.endedSteadyMs;
    if (ageMs >= this.#limits.ageMs) return "age";
    if (ageMs < GRACE_MS) return undefined;
    if (writer.state.endedCount - ahead > this.#limits.count) return "count";
    return this.#isOverSize ? "size" : undefined;
  }

  get #isOverSize(): boolean {
    return this.#owed.size === 0 && this.#blobs.totalBytes > this.#limits.bytes;
  }

  async #prune(ended: Entry<JobVersion>, onlyForBlobs: boolean): Promise<void> {
    const { writer, records } = this.#orchestrator;
    const { jobId, version } = ended.value;
    if (writer.state.job(jobId)?.carried?.some((release) => release.version === version)) return;
    if (onlyForBlobs && !(await this.#hasAny(keys.blobOf(jobId, version)))) return;
    for (const execution of await records.executions(jobId, version))
      if (await this.#waitsOnNode(execution)) return;
    const remains = await writer.write((transaction) => pruneVersion(transaction, ended));
    if (remains) await this.#clearAway(remains);
  }

  async #trimLiveJobs(): Promise<void> {
    const { writer, now } = this.#orchestrator;
    const rules = {
      isOld: ({ changedSteadyMs }: Execution) => {
        const ageMs = now().steadyMs - changedSteadyMs;
        return ageMs >= this.#limits.ageMs || (ageMs >= GRACE_MS && this.#isOverSize);
      },
      isSpared: (execution: Execution) => this.#waitsOnNode(execution),
    };
    for (const job of writer.state.jobs().filter(({ spec }) => isEndless(spec))) {
      for (const { version } of [...(job.carried ?? []), job]) {
        if (this.#isClosed) return;
        await this.#clearAway(
          await writer.write((transaction) => trimJob(transaction, { id: job.id, version }, rules)),
        );
      }
    }
  }

  /** A crash may come between recording a run's end and discarding what it had sent. */
  async #discardStrayUploads(): Promise<void> {
    for (const upload of await this.#blobs.uploads()) {
      const execution = await this.#orchestrator.records.execution(upload);
      const isSpent = execution?.output && !(upload.kind === "result" && isKept(execution));
      if (isSpent || !(await this.#orchestrator.records.job(upload.jobId)))
        await this.#blobs.discard(upload);
    }
  }

  /** Its record is the only way to a result that its node keeps, and to freeing that node's disk. */
  async #waitsOnNode(execution: Execution): Promise<boolean> {
    if (!isKept(execution) || !this.#hasItsNode(execution)) return false;
    return (await this.#blobs.size(execution.published?.Params.Blob ?? "")) === undefined;
  }

  async #clearAway({ executions, digests }: Remains): Promise<void> {
    for (const digest of new Set(digests)) {
      if (this.#isClosed) return;
      const isSettled = await this.#blobs.removeUnless(digest, () =>
        this.#hasAny(keys.blobUse(digest)),
      );
      if (isSettled) this.#owed.delete(digest);
      else this.#owed.add(digest);
    }
    for (const execution of executions.filter(
      (each) => !each.output || each.failure || isKept(each),
    )) {
      for (let run = 1; run <= Math.min(execution.run + 1, RUNS_MAX); run++)
        for (const kind of ["log", "result"] as const)
          await this.#blobs.discard({ ...refOf(execution), run, kind });
    }
  }

  async #hasAny(prefix: string): Promise<boolean> {
    return (await this.#store.list({ prefix, limit: 1 })).length > 0;
  }
}
