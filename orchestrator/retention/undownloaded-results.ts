import { text } from "node:stream/consumers";
import { DunlinError } from "../../core/base/errors.ts";
import { KiB } from "../../core/base/units.ts";
import { type Execution, type ExecutionRef, isKept, refOf } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import { mainTasksOf } from "../../core/model/task/lifecycle.ts";
import { allowsExitCode, deletesInputs } from "../../core/model/task/task.ts";
import { readArchive } from "../../core/platform/archive.ts";
import type { Store } from "../../core/platform/store.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import type { UploadRef, UploadState } from "../../core/protocol/transfers.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import { refKeyOf, uploadOfRef } from "../blobs/references.ts";
import { keys } from "../state/layout.ts";
import { entriesUnder } from "../state/pages.ts";
import type { Transaction } from "../state/transaction.ts";
import type { Writer } from "../state/writer.ts";

/** The approximate size of one result's records, so that many tiny results also reach the limit. */
const RECORD_BYTES = 4 * KiB;

export interface Undownloaded {
  upload: UploadRef;
  digest: string;
  bytes: number;
}

/** The stored record of a result. It is false if the result's run deleted no sources. */
export type DownloadRecord = (Undownloaded & { isDownloaded?: true }) | false;

/**
 * The results that may be the only copy of their files, and that nobody has downloaded. Nothing
 * removes them automatically. A node deletes its own copy once the orchestrator has the archive:
 * the sources under `DeleteOncePublished`, or the archive that it had kept.
 */
export class UndownloadedResults {
  /** Called when a result no longer needs to be kept. */
  onRelease: (() => void) | undefined;
  readonly #writer: Writer;
  readonly #store: Store;
  readonly #blobs: BlobStore;
  /** The results by job ID, and then by execution ID. */
  readonly #results = new Map<string, Map<string, Undownloaded>>();
  readonly #turns = new KeyedMutex();
  #totalBytes = 0;
  #loading: Promise<void> | undefined;

  constructor(writer: Writer, store: Store, blobs: BlobStore) {
    this.#writer = writer;
    this.#store = store;
    this.#blobs = blobs;
  }

  /** This must resolve before the synchronous members are used. */
  load(): Promise<void> {
    this.#loading ??= this.#load().catch((error: unknown) => {
      this.#loading = undefined;
      throw error;
    });
    return this.#loading;
  }

  /** The size of the results and their records. */
  get totalBytes(): number {
    return this.#totalBytes;
  }

  jobIds(): string[] {
    return [...this.#results.keys()];
  }

  ofJob(jobId: string): Undownloaded[] {
    return [...(this.#results.get(jobId)?.values() ?? [])];
  }

  bytesOf(jobId: string): number {
    return this.ofJob(jobId).reduce((sum, { bytes }) => sum + bytes + RECORD_BYTES, 0);
  }

  /** Whether the job has undownloaded results, in one version or in any. */
  hasAny(jobId: string, version?: number): boolean {
    for (const { upload } of this.#results.get(jobId)?.values() ?? [])
      if ((version ?? upload.jobVersion) === upload.jobVersion) return true;
    return false;
  }

  find({ jobId, executionId }: ExecutionRef): Undownloaded | undefined {
    return this.#results.get(jobId)?.get(executionId);
  }

  async has(execution: Execution): Promise<boolean> {
    await this.load();
    // A download can begin as soon as the blob exists, which is before the result is recorded here.
    return this.#turns.take(execution.id, async () => this.find(refOf(execution)) !== undefined);
  }

  /** Adds the results that were stored although no final report names them. */
  async withResults(executions: Execution[]): Promise<Execution[]> {
    await this.load();
    return executions.map((execution) => {
      const Blob = execution.published ? undefined : this.find(refOf(execution))?.digest;
      return Blob ? { ...execution, published: { Type: "local", Params: { Blob } } } : execution;
    });
  }

  /**
   * Commits a result's upload and, if it is complete, records the result before the node gets its reply.
   * @throws if the execution has been removed meanwhile, so that the node deletes nothing.
   */
  store(
    { spec, execution }: { spec: JobSpec; execution: Execution },
    result: Undownloaded,
    commit: () => Promise<UploadState>,
  ): Promise<UploadState> {
    if (!isKept(execution) && !deletesSources(spec)) return commit();
    return this.#turns.take(execution.id, async () => {
      const state = await commit();
      if (state.committed) await this.#record(spec, execution, result);
      return state;
    });
  }

  async #record(spec: JobSpec, execution: Execution, result: Undownloaded): Promise<void> {
    await this.load();
    const { upload, digest } = result;
    const isOnlyCopy = isKept(execution) || (await this.#hasSources(spec, digest));
    await this.#writer.write(async (transaction) => {
      if ((await transaction.get(refKeyOf(upload))) !== digest)
        throw new DunlinError("NotFound", "The execution has been removed", "Run the job again.");
      // A node repeats a commit whose reply it missed, possibly after the download.
      if ((await transaction.get(keys.undownloaded(upload))) !== undefined) return;
      transaction.put(keys.undownloaded(upload), isOnlyCopy && result);
      if (isOnlyCopy) this.#add(result);
    });
  }

  /** Lets retention remove the result. */
  async markDownloaded(execution: Execution): Promise<void> {
    if (!(await this.has(execution))) return;
    await this.#writer.write((transaction) => {
      const result = this.find(refOf(execution));
      if (!result) return;
      const record: DownloadRecord = { ...result, isDownloaded: true };
      transaction.put(keys.undownloaded(result.upload), record);
      this.forget(transaction, result.upload);
    });
  }

  /** Stops tracking a result that the transaction releases or removes. */
  forget(transaction: Transaction, ref: ExecutionRef): void {
    transaction.afterCommit(() => {
      this.#delete(ref);
      this.onRelease?.();
    });
  }

  /** The results that have been downloaded, and are still stored. */
  async *downloaded(): AsyncGenerator<UploadRef> {
    for await (const { value } of entriesUnder<DownloadRecord>(this.#store, keys.undownloaded()))
      if (value !== false && value.isDownloaded) yield value.upload;
  }

  async #load(): Promise<void> {
    const recorded = new Set<string>();
    const records = entriesUnder<DownloadRecord>(this.#store, keys.undownloaded());
    for await (const { key, value } of records) {
      recorded.add(key);
      if (value && !value.isDownloaded) this.#add(value);
    }
    // A record is missing if a crash followed the blob's commit, or if an earlier release stored the blob.
    for (const prefix of [keys.job(), keys.supersededJob()])
      for await (const { value: job } of entriesUnder<Job>(this.#store, prefix))
        if (deletesSources(job.spec)) await this.#loadUnrecorded(job, recorded);
  }

  async #loadUnrecorded({ id, version, spec }: Job, recorded: Set<string>): Promise<void> {
    const refs = entriesUnder<string>(this.#store, keys.blobOf(id, version));
    for await (const { key, value: digest } of refs) {
      const upload = uploadOfRef(key);
      if (upload?.kind !== "result" || recorded.has(keys.undownloaded(upload))) continue;
      const bytes = await this.#blobs.size(digest);
      if (bytes !== undefined && (await this.#hasSources(spec, digest)))
        this.#add({ upload, digest, bytes });
    }
  }

  #add(result: Undownloaded): void {
    const { jobId, executionId } = result.upload;
    this.#delete(result.upload);
    this.#results.set(jobId, (this.#results.get(jobId) ?? new Map()).set(executionId, result));
    this.#totalBytes += result.bytes + RECORD_BYTES;
  }

  #delete(ref: ExecutionRef): void {
    const [results, result] = [this.#results.get(ref.jobId), this.find(ref)];
    if (!results || !result) return;
    results.delete(ref.executionId);
    if (results.size === 0) this.#results.delete(ref.jobId);
    this.#totalBytes -= result.bytes + RECORD_BYTES;
  }

  /** Whether the run deleted sources. A run that failed or found no files deletes nothing. */
  async #hasSources(spec: JobSpec, digest: string): Promise<boolean> {
    try {
      for await (const entry of readArchive(this.#blobs.read(digest))) {
        const { name, type } = entry.header;
        if (type === "file" && name.includes("/")) return true;
        if (name !== "exitCode") entry.resume();
        else {
          const exitCode = Number(await text(entry as AsyncIterable<Uint8Array>));
          if (!mainTasksOf(spec).some((task) => allowsExitCode(task, exitCode))) return false;
        }
      }
      return false;
    } catch {
      // An archive that can't be read now may still hold the only copy.
      return true;
    }
  }
}

export function deletesSources({ Tasks }: JobSpec): boolean {
  return Tasks.some(deletesInputs);
}
