import { MiB } from "../../core/base/units.ts";
import type { Execution } from "../../core/model/execution.ts";
import { isLongRunning, type JobSpec } from "../../core/model/job-spec.ts";
import { mainTasksOf } from "../../core/model/task/lifecycle.ts";
import type { UploadRef } from "../../core/protocol/transfers.ts";
import { uploadOfRef } from "../blobs/references.ts";
import { shortenedOutput } from "../state/ended-logs.ts";
import { keys } from "../state/layout.ts";
import { entriesUnder } from "../state/pages.ts";
import { GRACE_MS } from "./limits.ts";
import { removeUpload } from "./pruning.ts";
import type { Remover, RetentionParts } from "./remover.ts";

/** A live log is trimmed in steps of this size, so that jobs with similar logs lose similar amounts. */
const STEP_BYTES = 4 * MiB;

interface Log {
  upload: UploadRef;
  bytes: number;
  /** Absent while the log's run is under way. */
  digest?: string;
  changedSteadyMs: number;
}

interface EndedLog extends Log {
  /** When the log's grace period ends. */
  dueSteadyMs: number;
}

interface JobLogs {
  /** The last log in this list is trimmed next. */
  logs: Log[];
  bytes: number;
}

/** Whether a run's log is only a log. The output of a task that has no result directories is its result. */
export function isOnlyLog(spec: JobSpec, { firedBy }: Execution): boolean {
  if (isLongRunning(spec) && !firedBy) return true;
  return mainTasksOf(spec).every(({ ResultPaths }) => ResultPaths.length > 0);
}

/** Frees space by removing the oldest output of the job whose logs take up most. */
export class LogTrimmer {
  readonly #options: RetentionParts;
  readonly #remover: Remover;
  /** The ended logs that the last scan found, by reference key. A log that is a result has no value. */
  #known = new Map<string, EndedLog | undefined>();

  constructor(options: RetentionParts, remover: Remover) {
    this.#remover = remover;
    this.#options = options;
  }

  /**
   * Returns the bytes that were freed, and the bytes that can be freed once their grace period ends. No
   * result should be removed to make up for the latter.
   */
  async free(wantedBytes: number): Promise<{ freedBytes: number; laterBytes: number }> {
    if (wantedBytes <= 0) return { freedBytes: 0, laterBytes: 0 };
    const { steadyMs } = this.#options.now();
    const logs = this.#liveLogs();
    let laterBytes = 0;
    for (const log of await this.#endedLogs()) {
      if (log.dueSteadyMs <= steadyMs) logs.push(log);
      else laterBytes += log.bytes;
    }
    return { freedBytes: await this.#trim(logs, wantedBytes), laterBytes };
  }

  async freeLive(wantedBytes: number): Promise<void> {
    await this.#trim(this.#liveLogs(), wantedBytes);
  }

  #liveLogs(): Log[] {
    const changedSteadyMs = Number.MAX_SAFE_INTEGER;
    return this.#options.blobs.logs.list().map((log) => ({ ...log, changedSteadyMs }));
  }

  async #trim(logs: Log[], wantedBytes: number): Promise<number> {
    const jobs = byJob(logs);
    let freedBytes = 0;
    for (let job = jobs.pop(); job && freedBytes < wantedBytes; job = jobs.pop()) {
      if (this.#remover.hasHeldGarbage || this.#remover.isClosed) break;
      freedBytes += await this.#trimOldest(job, Math.min(wantedBytes - freedBytes, STEP_BYTES));
      const { bytes } = job;
      if (job.logs.length > 0)
        jobs.splice(jobs.findLastIndex((other) => other.bytes <= bytes) + 1, 0, job);
    }
    return freedBytes;
  }

  async #trimOldest(job: JobLogs, wantedBytes: number): Promise<number> {
    const log = job.logs.pop();
    if (!log) return 0;
    if (log.digest) {
      job.bytes -= log.bytes;
      return this.#shorten(log.upload, log.digest);
    }
    const { logs } = this.#options.blobs;
    const freedBytes = await logs.trim(log.upload, logs.bytesOf(log.upload) - wantedBytes);
    job.bytes -= freedBytes;
    // The job's other live logs are trimmed before this one is trimmed again.
    if (freedBytes > 0) job.logs.unshift(log);
    return freedBytes;
  }

  async #shorten(upload: UploadRef, digest: string): Promise<number> {
    const { records, blobs } = this.#options;
    const before = (await records.execution(upload))?.output;
    if (before?.blob !== digest || (await blobs.size(digest)) === undefined) return 0;
    const output = await shortenedOutput(before, blobs.read(digest));
    return this.#remover.remove((transaction) =>
      removeUpload(transaction, upload, () => ({ output })),
    );
  }

  async #endedLogs(): Promise<EndedLog[]> {
    const { records, store, blobs } = this.#options;
    const earlier = this.#known;
    this.#known = new Map();
    for await (const { key, value: digest } of entriesUnder<string>(store, keys.blobOf())) {
      const upload = uploadOfRef(key);
      if (upload?.kind !== "log") continue;
      if (earlier.has(key)) {
        this.#known.set(key, earlier.get(key));
        continue;
      }
      const execution = await records.execution(upload);
      const latest = await records.job(upload.jobId);
      const job = latest && (await records.jobVersion(latest, upload.jobVersion));
      if (!job || execution?.output?.blob !== digest) continue;
      const { changedSteadyMs } = execution;
      const dueSteadyMs = changedSteadyMs + (isLongRunning(job.spec) ? 0 : GRACE_MS);
      const bytes = isOnlyLog(job.spec, execution) ? await blobs.size(digest) : undefined;
      const log = bytes ? { upload, digest, bytes, changedSteadyMs, dueSteadyMs } : undefined;
      this.#known.set(key, log);
    }
    return [...this.#known.values()].filter((log) => log !== undefined);
  }
}

/** Groups logs by job. The job with the most bytes is last. */
function byJob(logs: Log[]): JobLogs[] {
  const jobs = new Map<string, JobLogs>();
  for (const log of logs.sort((a, b) => b.changedSteadyMs - a.changedSteadyMs)) {
    const job = jobs.get(log.upload.jobId) ?? { logs: [], bytes: 0 };
    job.logs.push(log);
    job.bytes += log.bytes;
    jobs.set(log.upload.jobId, job);
  }
  return [...jobs.values()].sort((a, b) => a.bytes - b.bytes);
}
