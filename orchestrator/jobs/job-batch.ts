import { remembered } from "../../core/base/remembered.ts";
import type { Submission } from "../../core/jobfile/schema/job-schema.ts";
import type { Clock } from "../../core/platform/clock.ts";
import type { Pacer } from "../../core/platform/pacer.ts";
import type { Transaction } from "../state/transaction.ts";
import type { Writer } from "../state/writer.ts";
import { lookUpKey, requestOf } from "./idempotency.ts";
import type { Jobs, Submitted } from "./jobs.ts";

/** Every other change waits for the step. Its commit also takes longer the more the step has done. */
const STEP_MS_MAX = 20;

export interface BatchEntry {
  /** The job's position in the batch, from 0. */
  index: number;
  submission: Submission;
}

export type BatchOutcome = { submitted: Submitted } | { error: unknown };

interface BatchOptions {
  jobs: Jobs;
  writer: Writer;
  clock: Clock;
  pacer: Pacer;
  by: string;
  idempotencyKey: string | undefined;
  count: number;
}

/** Stores the jobs of one request, many in each commit. Each is accepted or refused by itself. */
export class JobBatch {
  readonly #options: BatchOptions;
  /** The check of the batch's own key, by namespace. */
  readonly #keyChecks = new Map<string, Promise<boolean>>();

  constructor(options: BatchOptions) {
    this.#options = options;
  }

  /**
   * Submits the first entries in one commit, at least one of them, and gives their outcomes.
   * @throws if the commit fails.
   */
  submitSome(entries: BatchEntry[]): Promise<BatchOutcome[]> {
    const { writer, clock, pacer } = this.#options;
    return writer.write(async (transaction) => {
      // The keys are read together, since a read for each job would take longer than the job.
      const submits = await Promise.all(entries.map((each) => this.#prepare(transaction, each)));
      const outcomes: BatchOutcome[] = [];
      const endMs = clock.monotonicMs() + STEP_MS_MAX;
      for (const submit of submits) {
        try {
          outcomes.push({ submitted: await submit() });
        } catch (error) {
          outcomes.push({ error });
        }
        await pacer.pause();
        if (clock.monotonicMs() >= endMs) break;
      }
      return outcomes;
    });
  }

  /** Each job has a key of its own, so a repeated request submits only what the first one did not. */
  async #prepare(
    transaction: Transaction,
    { index, submission }: BatchEntry,
  ): Promise<() => Promise<Submitted>> {
    const { jobs, by, idempotencyKey: key, count } = this.#options;
    const work = (): Promise<Submitted> => jobs.submitIn(transaction, submission, by, {});
    if (key === undefined) return work;
    const { Namespace } = submission.spec;
    // A header can't hold a line break, so no other request has this key.
    const useOwnKey = await lookUpKey<Submitted>(transaction, Namespace, `${key}\n${index}`);
    return async () => {
      await remembered(this.#keyChecks, Namespace, async () => {
        const useBatchKey = await lookUpKey<boolean>(transaction, Namespace, key);
        return useBatchKey({ count }, async () => true);
      });
      return useOwnKey(requestOf(submission), work);
    };
  }
}
