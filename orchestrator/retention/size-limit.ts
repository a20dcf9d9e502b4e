import { type Execution, isLive, refOf } from "../../core/model/execution.ts";
import { isLongRunning } from "../../core/model/job-spec.ts";
import { blobsNamedBy } from "../../core/model/uploads.ts";
import { type JobVersionRef, partsOfRuns } from "../../core/model/workflow.ts";
import type { UploadRef } from "../../core/protocol/transfers.ts";
import type { DiskBudget, Shortfall } from "../blobs/disk-budget.ts";
import type { FileUploads } from "../blobs/file-uploads.ts";
import { nameOf } from "../blobs/log-segments.ts";
import { uploadOfRef } from "../blobs/references.ts";
import { type JobVersion, keys } from "../state/layout.ts";
import { entriesUnder, hasAnyUnder } from "../state/pages.ts";
import { GRACE_MS, type RetentionLimits, UNDOWNLOADED_RATIO_MAX } from "./limits.ts";
import { LogTrimmer } from "./log-trimming.ts";
import { removeExecution, removeResult } from "./pruning.ts";
import type { PassedSteps, Remover, RetentionParts } from "./remover.ts";

const REMOVED_FOR_SPACE = "Its result was removed to free space";

export interface SizeLimitParts extends RetentionParts {
  budget: DiskBudget;
  fileUploads: FileUploads;
  /** Removing a blob frees none of the disk if the blobs are in a bucket. */
  areBlobsOnDisk: boolean;
  limits: RetentionLimits;
}

/** Frees some space, and returns how many bytes that was. */
type Removal = () => Promise<number>;

interface Run {
  execution: Execution;
  upload: UploadRef;
}

/**
 * Keeps blobs and live logs within their limit, and frees the disk for the uploads that wait. Unused
 * uploads go first, then logs, then downloaded results, and then whatever has ended, oldest first.
 */
export class SizeLimit {
  readonly #options: SizeLimitParts;
  readonly #remover: Remover;
  readonly #logs: LogTrimmer;

  constructor(options: SizeLimitParts, remover: Remover) {
    this.#options = options;
    this.#remover = remover;
    this.#logs = new LogTrimmer(options, remover);
  }

  async enforce(): Promise<void> {
    const { blobs, budget, limits, areBlobsOnDisk, undownloaded } = this.#options;
    if (this.#remover.hasHeldGarbage) return;
    // Undownloaded results can exceed their allowance, and other jobs' results must not be removed for that.
    const allowanceBytes = limits.bytes * UNDOWNLOADED_RATIO_MAX;
    const exemptBytes = Math.max(undownloaded.totalBytes - allowanceBytes, 0);
    const overBytes = blobs.totalBytes + blobs.logs.totalBytes - exemptBytes - limits.bytes;
    const shortfalls = await budget.shortfalls();
    if (overBytes <= 0 && shortfalls.length === 0) return;
    const shortBytes = Math.max(overBytes, ...shortfalls.map(({ bytes }) => bytes));
    if ((await this.#options.fileUploads.free(shortBytes)) > 0) return this.enforce();

    const removableBytes = shortfalls.length > 0 ? await this.#removableBytes() : 0;
    const forAll = bytesToFree(shortfalls, removableBytes);
    if (!areBlobsOnDisk) await this.#logs.freeLive(forAll);
    // No result is removed for the sake of a log.
    const others = shortfalls.filter(({ waiter }) => waiter.kind !== "log");
    const wanted = (diskBytes: number): number =>
      Math.max(overBytes, areBlobsOnDisk ? diskBytes : 0);
    const { freedBytes, laterBytes } = await this.#logs.free(wanted(forAll));
    await this.#freeResults(wanted(bytesToFree(others, removableBytes)) - freedBytes - laterBytes);
    await budget.admitWaiting();
    await this.#discardUnfinished();
  }

  async #freeResults(wantedBytes: number): Promise<void> {
    let leftBytes = wantedBytes;
    if (leftBytes <= 0) return;
    for await (const removal of this.#removals()) {
      leftBytes -= await removal();
      if (leftBytes <= 0 || this.#remover.hasHeldGarbage || this.#remover.isClosed) return;
    }
  }

  async *#removals(): AsyncGenerator<Removal> {
    const { writer, now, store, records, undownloaded } = this.#options;
    for await (const upload of undownloaded.downloaded()) yield () => this.#removeResult(upload);

    const endedBeforeMs = now().steadyMs - GRACE_MS;
    const runs: Run[] = [];
    for (const { id, spec } of writer.state.jobs())
      if (isLongRunning(spec)) for (const run of await this.#runsOf(id)) runs.push(run);
    runs.sort((a, b) => b.execution.changedSteadyMs - a.execution.changedSteadyMs);
    const runsBefore = (steadyMs: number): Removal[] =>
      runs
        .splice(runs.findLastIndex(({ execution }) => execution.changedSteadyMs > steadyMs) + 1)
        .map((run) => () => this.#removeRun(run))
        .reverse();

    const passedSteps: PassedSteps = new Map();
    for await (const ended of entriesUnder<JobVersion>(store, keys.ended())) {
      const { jobId, version, endedSteadyMs } = ended.value;
      if (endedSteadyMs > endedBeforeMs) break;
      const steps = partsOfRuns((await records.jobAt(ended.value))?.stepRuns ?? []);
      if (!(await this.#haveBlobs([ended.value, ...steps]))) continue;
      yield* runsBefore(endedSteadyMs);
      let hasStayed = false;
      yield async () => {
        const freedBytes = await this.#remover.prune(ended, passedSteps);
        hasStayed = freedBytes === undefined;
        return freedBytes ?? 0;
      };
      // A version that must stay may still have results that can be removed.
      for (const run of hasStayed ? await this.#runsOf(jobId, version) : [])
        if (run.execution.changedSteadyMs <= endedBeforeMs) yield () => this.#removeRun(run);
    }
    yield* runsBefore(endedBeforeMs);
  }

  async #haveBlobs(versions: JobVersionRef[]): Promise<boolean> {
    for (const { jobId, version } of versions)
      if (await hasAnyUnder(this.#options.store, keys.blobOf(jobId, version))) return true;
    return false;
  }

  /** The ended runs whose result is a blob that may be removed. */
  async #runsOf(jobId: string, version?: number): Promise<Run[]> {
    const { records, store, undownloaded } = this.#options;
    const runs: Run[] = [];
    for await (const { key } of entriesUnder(store, keys.blobOf(jobId, version))) {
      const upload = uploadOfRef(key);
      if (!upload || undownloaded.find(upload)) continue;
      const execution = await records.execution(upload);
      if (!execution || isLive(execution) || (await this.#remover.isOnlyOnNode(execution)))
        continue;
      // A trigger's run that has no archive has its log as its result.
      const isResult = execution.firedBy && execution.published && !execution.published.Params.Blob;
      if (upload.kind === "result" || isResult) runs.push({ execution, upload });
    }
    return runs;
  }

  #removeRun({ execution, upload }: Run): Promise<number> {
    if (!execution.firedBy) return this.#removeResult(upload);
    return this.#remover.remove((transaction) =>
      this.#options.undownloaded.find(refOf(execution))
        ? undefined
        : removeExecution(transaction, execution),
    );
  }

  #removeResult(upload: UploadRef): Promise<number> {
    return this.#remover.remove((transaction) =>
      this.#options.undownloaded.find(upload) ||
      transaction.state.needsResultsOf(upload.jobId, upload.jobVersion)
        ? undefined
        : removeResult(transaction, upload, REMOVED_FOR_SPACE),
    );
  }

  /** An estimate of the most that retention could free, now or after the grace period. */
  async #removableBytes(): Promise<number> {
    const { writer, store, blobs, undownloaded, areBlobsOnDisk } = this.#options;
    let bytes = blobs.logs.totalBytes;
    for (const unfinished of await this.#unfinished()) bytes += unfinished.bytes;
    if (!areBlobsOnDisk) return bytes;
    const needed = new Set(writer.state.jobs().flatMap(({ spec }) => blobsNamedBy(spec)));
    for (const prefix of [keys.bundlePart(), keys.interpreterBlob()])
      for await (const { value } of entriesUnder<string>(store, prefix)) needed.add(value);
    for (const digest of needed) bytes -= (await blobs.size(digest)) ?? 0;
    return bytes + blobs.totalBytes - undownloaded.totalBytes;
  }

  /** Discards partial uploads as a last resort. Their nodes still have the bytes, and send them again. */
  async #discardUnfinished(): Promise<void> {
    const { blobs, budget } = this.#options;
    const shortfalls = (await budget.shortfalls()).filter(({ waiter }) => waiter.kind === "result");
    const unfinished = shortfalls.length > 0 ? await this.#unfinished() : [];
    for (const { waiter, bytes } of shortfalls) {
      const others = unfinished.filter(({ upload }) => nameOf(upload) !== waiter.name);
      if (others.reduce((sum, each) => sum + each.bytes, 0) < bytes) continue;
      let leftBytes = bytes;
      for (const other of others.sort((a, b) => b.bytes - a.bytes)) {
        if (leftBytes > 0) await blobs.discard(other.upload);
        leftBytes -= other.bytes;
      }
      return budget.admitWaiting();
    }
  }

  /** The partial uploads that have no space reserved. */
  async #unfinished(): Promise<{ upload: UploadRef; bytes: number }[]> {
    const { blobs, budget } = this.#options;
    const unfinished = [];
    for (const upload of await blobs.uploads()) {
      // Run 0 is where the segments of a rotated log are joined.
      const isBusy = upload.run === 0 || budget.hasGrant(nameOf(upload));
      const bytes = isBusy ? 0 : await blobs.uploadedBytes(upload);
      if (bytes > 0) unfinished.push({ upload, bytes });
    }
    return unfinished;
  }
}

/** The bytes to free for the waiting requests that can be satisfied. Nothing is removed for the others. */
function bytesToFree(shortfalls: Shortfall[], removableBytes: number): number {
  let total = 0;
  for (const { waiter, bytes } of shortfalls) {
    const withThis = total === 0 ? bytes : total + waiter.bytes;
    if (withThis <= removableBytes) total = withThis;
  }
  return total;
}
