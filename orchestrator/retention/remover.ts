import { type Execution, isKept, RUNS_MAX, refOf } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import { goesOnUntilStopped } from "../../core/model/job-spec.ts";
import { partsOfRuns } from "../../core/model/workflow.ts";
import type { Entry } from "../../core/platform/store.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import { type JobVersion, keys } from "../state/layout.ts";
import type { StateView } from "../state/live-state.ts";
import { hasAnyUnder } from "../state/pages.ts";
import type { Parts } from "../state/parts.ts";
import type { Step } from "../state/writer.ts";
import { pruneVersion, type Removed } from "./pruning.ts";
import type { UndownloadedResults } from "./undownloaded-results.ts";

export interface RetentionParts extends Parts {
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
  return (
    state.needsResultsOf(jobId, version) ||
    (job !== undefined && versionsNeededBy(job).includes(version))
  );
}

/**
 * The steps' jobs that one pass over the ended versions has left, by ID. They ended before their
 * workflow and are removed with it, or the pass would remove newer jobs in their place.
 */
export type PassedSteps = Map<string, Entry<JobVersion>[]>;

/** Removes records and then their files, and decides what must stay. */
export class Remover {
  readonly #parts: RetentionParts;
  /** Unused blobs that could not be deleted, because a backup or a submission held them. */
  readonly #heldGarbage = new Set<string>();
  isClosed = false;

  constructor(parts: RetentionParts) {
    this.#parts = parts;
  }

  /** Whether unused blobs still wait for deletion. Until they are gone, the blobs' total size is misleading. */
  get hasHeldGarbage(): boolean {
    return this.#heldGarbage.size > 0;
  }

  /** Commits the step, and deletes the files that it released. Returns the bytes freed. */
  async remove(step: Step<Removed | undefined>): Promise<number> {
    const removed = await this.#parts.writer.write(step);
    return removed ? this.#deleteFiles(removed) : 0;
  }

  /** Removes an ended version, unless it must stay. Returns the bytes freed, or undefined if it stays. */
  async prune(ended: Entry<JobVersion>, passedSteps: PassedSteps): Promise<number | undefined> {
    const { writer, records } = this.#parts;
    const { jobId, version } = ended.value;
    const mustStay = (state: StateView): boolean =>
      isNeeded(state, jobId, version) || this.#parts.undownloaded.hasAny(jobId, version);
    if (mustStay(writer.state)) return undefined;
    // A step's job stays for as long as its workflow does, because it has the workflow's logs and results.
    if (await records.workflowOfStep(jobId)) {
      passedSteps.set(jobId, [...(passedSteps.get(jobId) ?? []), ended]);
      return undefined;
    }
    const steps = partsOfRuns((await records.jobAt(ended.value))?.stepRuns ?? []);
    for (const execution of await records.executions(jobId, version))
      if (await this.isOnlyOnNode(execution)) return undefined;
    // A result may have arrived since the first check.
    const removed = await writer.write((transaction) =>
      mustStay(transaction.state) ? undefined : pruneVersion(transaction, ended),
    );
    if (!removed) return undefined;
    let freedBytes = await this.#deleteFiles(removed);
    const passed = steps.flatMap((step) => passedSteps.get(step.jobId) ?? []);
    for (const step of steps) passedSteps.delete(step.jobId);
    for (const bytes of await Promise.all(passed.map((step) => this.prune(step, passedSteps))))
      freedBytes += bytes ?? 0;
    return freedBytes;
  }

  /** Whether only the node has the result. Without the record, nobody could fetch it or free the node's disk. */
  async isOnlyOnNode(execution: Execution): Promise<boolean> {
    if (!isKept(execution) || !this.hasItsNode(execution)) return false;
    return (await this.#parts.blobs.size(execution.published?.Params.Blob ?? "")) === undefined;
  }

  hasItsNode({ nodeId, createdSteadyMs }: Execution): boolean {
    const node = this.#parts.writer.state.node(nodeId);
    return node !== undefined && (node.namedSteadyMs ?? 0) <= createdSteadyMs;
  }

  /** Deletes those of the blobs that have no reference, and any unused blobs that were held earlier. */
  async collect(digests: string[] = []): Promise<void> {
    await this.#deleteFiles({ executions: [], digests: [...this.#heldGarbage, ...digests] });
  }

  async #deleteFiles({ executions, digests }: Removed): Promise<number> {
    const { blobs, store } = this.#parts;
    let freedBytes = 0;
    for (const digest of new Set(digests)) {
      if (this.isClosed) return freedBytes;
      const bytes = await blobs.removeUnless(digest, () =>
        hasAnyUnder(store, keys.blobUse(digest)),
      );
      if (bytes === undefined) this.#heldGarbage.add(digest);
      else this.#heldGarbage.delete(digest);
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
