import { type Execution, isKept, RUNS_MAX, refOf } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import { goesOnUntilStopped } from "../../core/model/job-spec.ts";
import type { Entry, Store } from "../../core/platform/store.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import type { Moment } from "../scheduler/plan/evaluation.ts";
import { type JobVersion, keys } from "../state/layout.ts";
import type { StateView } from "../state/live-state.ts";
import type { Records } from "../state/records.ts";
import type { Step, Writer } from "../state/writer.ts";
import { pruneVersion, type Remains } from "./pruning.ts";
import type { UndownloadedResults } from "./undownloaded-results.ts";

export interface RetentionParts {
  writer: Writer;
  records: Records;
  now(): Moment;
  store: Store;
  blobs: BlobStore;
  undownloaded: UndownloadedResults;
}

/** The earlier versions that a live job still runs, or that it would revert to. */
export function versionsNeededBy({ version, spec, carried = [] }: Job): number[] {
  const previous = version > 1 && goesOnUntilStopped(spec) ? [version - 1] : [];
  return [...new Set([...carried.map((release) => release.version), ...previous])];
}

export function isNeeded(state: StateView, jobId: string, version: number): boolean {
  const job = state.job(jobId);
  return job !== undefined && versionsNeededBy(job).includes(version);
}

/** Removes records and then their files, and knows what must stay. */
export class Remover {
  readonly #parts: RetentionParts;
  /** Garbage that a backup or a submission held. */
  readonly #owed = new Set<string>();
  isClosed = false;

  constructor(parts: RetentionParts) {
    this.#parts = parts;
  }

  /** Whether garbage is left that could not be deleted yet. Until it is gone, the blobs' size says nothing. */
  get owesAny(): boolean {
    return this.#owed.size > 0;
  }

  /** Commits the step, and deletes the files that it has given up. Returns how many bytes that freed. */
  async remove(step: Step<Remains | undefined>): Promise<number> {
    const remains = await this.#parts.writer.write(step);
    return remains ? this.#clearAway(remains) : 0;
  }

  /** Removes a version that has ended, unless it must stay. Returns the bytes freed, or nothing if it stays. */
  async prune(ended: Entry<JobVersion>): Promise<number | undefined> {
    const { writer, records } = this.#parts;
    const { jobId, version } = ended.value;
    const mustStay = (state: StateView): boolean =>
      isNeeded(state, jobId, version) || this.#parts.undownloaded.hasAny(jobId, version);
    if (mustStay(writer.state)) return undefined;
    for (const execution of await records.executions(jobId, version))
      if (await this.waitsOnNode(execution)) return undefined;
    // A result may have arrived since the first check.
    const remains = await writer.write((transaction) =>
      mustStay(transaction.state) ? undefined : pruneVersion(transaction, ended),
    );
    return remains && this.#clearAway(remains);
  }

  /** Its record is the only way to a result that its node keeps, and to freeing that node's disk. */
  async waitsOnNode(execution: Execution): Promise<boolean> {
    if (!isKept(execution) || !this.hasItsNode(execution)) return false;
    return (await this.#parts.blobs.size(execution.published?.Params.Blob ?? "")) === undefined;
  }

  hasItsNode({ nodeId, createdSteadyMs }: Execution): boolean {
    const node = this.#parts.writer.state.node(nodeId);
    return node !== undefined && (node.namedSteadyMs ?? 0) <= createdSteadyMs;
  }

  /** Deletes those of the blobs that nothing claims, and any garbage that had to wait. */
  async collect(digests: string[] = []): Promise<void> {
    await this.#clearAway({ executions: [], digests: [...this.#owed, ...digests] });
  }

  async hasAny(prefix: string): Promise<boolean> {
    return (await this.#parts.store.list({ prefix, limit: 1 })).length > 0;
  }

  async #clearAway({ executions, digests }: Remains): Promise<number> {
    const { blobs } = this.#parts;
    let freedBytes = 0;
    for (const digest of new Set(digests)) {
      if (this.isClosed) return freedBytes;
      const bytes = await blobs.removeUnless(digest, () => this.hasAny(keys.blobUse(digest)));
      if (bytes === undefined) this.#owed.add(digest);
      else this.#owed.delete(digest);
      freedBytes += bytes ?? 0;
    }
    for (const execution of executions) {
      if (execution.output && !execution.failure && !isKept(execution)) continue;
      for (let run = 1; run <= Math.min(execution.run + 1, RUNS_MAX); run++)
        for (const kind of ["log", "result"] as const)
          await blobs.discard({ ...refOf(execution), run, kind });
    }
    return freedBytes;
  }
}
