import { DunlinError, messageOf } from "../../core/base/errors.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { retry } from "../../core/platform/retry.ts";
import type { Store } from "../../core/platform/store.ts";
import type { Moment, Plan } from "../scheduler/plan/evaluation.ts";
import { inQueueOrder } from "../scheduler/plan/waiting-queue.ts";
import { CommittedState } from "./committed-state.ts";
import type { LiveState, StateView } from "./live-state.ts";
import { Transaction } from "./transaction.ts";

const STEPS_PER_COMMIT_MAX = 256;
const STEPS_WAITING_MAX = 50_000;
const RECOVERY_BACKOFF = { firstMs: 200, maxMs: 5000 };

export type Step<T> = (transaction: Transaction) => T | Promise<T>;

export interface Commit {
  plans: readonly Plan[];
  /** The state was reloaded after a failed commit, so it may have changes that no plan shows. */
  isReload: boolean;
}

interface Queued {
  step: Step<unknown>;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

export interface WriterOptions extends Platform {
  store: Store;
  now(): Moment;
  /** Builds the live state from the store. */
  load(): Promise<LiveState>;
}

/**
 * The one place where the orchestrator's state changes. Steps run one at a time, and steps that
 * arrive during a sync share the next commit. No change is announced before it is on disk.
 */
export class Writer {
  readonly #options: WriterOptions;
  readonly #listeners: ((commit: Commit) => void)[] = [];
  readonly #finalSteps: Step<void>[] = [];
  readonly #closing = new AbortController();
  #queue: Queued[] = [];
  #working: LiveState;
  #committed: CommittedState;
  #committing: Promise<void> | undefined;
  /** The error of a failed commit, until the state has been reloaded. */
  #failure: unknown;

  constructor(state: LiveState, options: WriterOptions) {
    this.#working = state;
    this.#committed = new CommittedState(state);
    this.#options = options;
  }

  /** The state as of the last synced commit. A step reads `transaction.state`, which has later changes. */
  get state(): StateView {
    return this.#committed;
  }

  /** False from a failed commit until the store works again. */
  get isWritable(): boolean {
    return this.#failure === undefined;
  }

  /** Adds a step to the end of every commit, for records that must be stored with their cause. */
  beforeCommit(step: Step<void>): void {
    this.#finalSteps.push(step);
  }

  onCommit(listener: (commit: Commit) => void): void {
    this.#listeners.push(listener);
  }

  /** Resolves once the step's changes are on disk. A step may throw only before it changes anything. */
  write<T>(step: Step<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      this.#closing.signal.throwIfAborted();
      if (this.#failure) throw this.#failure;
      if (this.#queue.length >= STEPS_WAITING_MAX) {
        throw new DunlinError(
          "ResourceExhausted",
          "The orchestrator is overloaded",
          "Try again shortly.",
        );
      }
      this.#queue.push({ step, resolve, reject } as Queued);
      this.#committing ??= this.#commitQueued();
    });
  }

  /** Retries until the step is stored or the writer closes. Use it if no sender will try again. */
  writeWithRetry(step: Step<unknown>): void {
    void this.#retryUntilClosed(() => this.write(step));
  }

  async close(): Promise<void> {
    this.#closing.abort(
      new DunlinError(
        "ServiceUnavailable",
        "The orchestrator is shutting down",
        "Try again shortly.",
      ),
    );
    await this.#committing;
  }

  async #commitQueued(): Promise<void> {
    // Yielding lets the steps of the same tick share the first commit.
    await undefined;
    while (this.#queue.length > 0) {
      const batch = this.#queue.splice(0, STEPS_PER_COMMIT_MAX);
      try {
        await this.#commit(batch, false);
      } catch (error) {
        this.#failure = error;
        for (const { reject } of [...batch, ...this.#queue.splice(0)]) reject(error);
        await this.#recover(error);
        this.#failure = undefined;
      }
    }
    this.#committing = undefined;
  }

  async #commit(batch: Queued[], isReload: boolean): Promise<void> {
    const { store, random, now, logger } = this.#options;
    const transaction = new Transaction(this.#working, store, random, now);
    const replies: (() => void)[] = [];
    for (const { step, resolve, reject } of batch) {
      try {
        const value = await step(transaction);
        replies.push(() => resolve(value));
      } catch (error) {
        // An error may depend on an earlier step, so it also waits for the commit.
        replies.push(() => reject(error));
      }
    }
    for (const step of this.#finalSteps) await step(transaction);
    await transaction.commit();
    this.#committed.catchUp();

    const plans = transaction.decisions.map(({ plan }) => plan);
    const notifications = this.#listeners.map((listener) => () => listener({ plans, isReload }));
    for (const effect of [...transaction.effects, ...notifications, ...replies]) {
      try {
        effect();
      } catch (error) {
        logger.error({ error: messageOf(error) }, "Acting on a commit failed");
      }
    }
  }

  /** A failed commit may or may not have been stored, so the state is reloaded from the store. */
  #recover(cause: unknown): Promise<void> {
    const logFailure = (error: unknown): void => this.#logFailure(error);
    logFailure(cause);
    return this.#retryUntilClosed(async () => {
      try {
        await this.#options.store.reopen?.();
      } finally {
        // The store may be readable although it takes no changes.
        this.#working = await this.#options.load();
        this.#committed = new CommittedState(this.#working);
      }
      await this.#commit([{ step: evaluateEveryJob, resolve: () => {}, reject: logFailure }], true);
    });
  }

  async #retryUntilClosed(attempt: () => Promise<unknown>): Promise<void> {
    const shouldRetry = (error: unknown): boolean => {
      this.#logFailure(error);
      return true;
    };
    const options = { backoff: RECOVERY_BACKOFF, signal: this.#closing.signal, shouldRetry };
    await retry(this.#options, options, attempt).catch(() => {});
  }

  #logFailure(error: unknown): void {
    this.#options.logger.error({ error: messageOf(error) }, "A change could not be stored");
  }
}

/** Rebuilds the waiting queue and the deadlines. */
export function evaluateEveryJob(transaction: Transaction): void {
  for (const { id } of transaction.state.jobs().sort(inQueueOrder))
    transaction.evaluate({ type: "job-due", jobId: id });
}
