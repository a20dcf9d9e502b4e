import { messageOf } from "../../core/base/errors.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { newTag } from "../../core/platform/ids.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { type Deferred, deferred } from "../../core/platform/promises.ts";
import { retry } from "../../core/platform/retry.ts";
import { type Change, ensureFormat, type Store } from "../../core/platform/store.ts";
import { FORMAT_VERSION, keys } from "./layout.ts";

const REFUSED_BACKOFF = { firstMs: 200, maxMs: 30_000 };
/** Deletions wait this long, so that on a busy node they share the next write. */
const DELETE_DELAY_MS = 100;

interface Batch {
  /** By key. A commit is atomic, so only the last change to each key is written. */
  changes: Map<string, Change>;
  sync: boolean;
  stored: Deferred;
}

/** Writes to the agent's store in order. Writes that queue up during a sync share the next one. */
export class Journal {
  readonly store: Store;
  /** Identifies this store. A new value tells the orchestrator that the node has lost its state. */
  incarnation: string;
  readonly #platform: Platform;
  readonly #closing = new AbortController();
  readonly #drainSoon: Alarm;
  #next: Batch | undefined;
  #isBroken = false;
  #draining: Promise<void> | undefined;

  private constructor(store: Store, incarnation: string, platform: Platform) {
    this.store = store;
    this.incarnation = incarnation;
    this.#platform = platform;
    this.#drainSoon = new Alarm(platform.clock);
  }

  static async open(store: Store, platform: Platform): Promise<Journal> {
    await ensureFormat(store, FORMAT_VERSION);
    let incarnation = await store.get<string>(keys.incarnation);
    if (incarnation === undefined) {
      incarnation = newTag(platform.random);
      await store.commit([{ key: keys.incarnation, value: incarnation }], { sync: true });
    }
    return new Journal(store, incarnation, platform);
  }

  /** Resolves once the changes are on disk, however long that takes. Rejects only on closing. */
  write(changes: Change[]): Promise<void> {
    const batch = this.#enqueue(changes);
    batch.sync = true;
    return batch.stored.promise;
  }

  /** Gives a restored store a new incarnation. If the write is lost, the restore is detected again. */
  reincarnate(): void {
    this.incarnation = newTag(this.#platform.random);
    this.#enqueue([{ key: keys.incarnation, value: this.incarnation }]);
  }

  /** Deletes keys without a sync. They must be harmless if a power cut brings them back. */
  forget(staleKeys: string[]): void {
    this.#gather(staleKeys.map((key) => ({ key, value: undefined })));
    if (!this.#drainSoon.isSet) this.#drainSoon.set(DELETE_DELAY_MS, () => this.#startDraining());
  }

  /** Stops retrying. Queued writes still get one try. */
  giveUp(): void {
    this.#closing.abort();
  }

  async close(): Promise<void> {
    this.giveUp();
    this.#startDraining();
    await this.#draining;
  }

  #enqueue(changes: Change[]): Batch {
    const batch = this.#gather(changes);
    this.#startDraining();
    return batch;
  }

  #gather(changes: Change[]): Batch {
    const batch = this.#next ?? { changes: new Map(), sync: false, stored: deferred() };
    for (const change of changes) batch.changes.set(change.key, change);
    this.#next = batch;
    return batch;
  }

  #startDraining(): void {
    this.#drainSoon.clear();
    this.#draining ??= this.#drain();
  }

  async #drain(): Promise<void> {
    // Yields once, so that writes made in the same tick share the first commit.
    await undefined;
    for (let batch = this.#next; batch; batch = this.#next) {
      this.#next = undefined;
      this.#drainSoon.clear();
      try {
        // After a batch is abandoned, committing a later one would leave a gap in the outbox.
        if (this.#isBroken) throw this.#closing.signal.reason;
        await this.#commit(batch);
        batch.stored.resolve();
      } catch (error) {
        this.#isBroken = true;
        if (batch.sync) batch.stored.reject(error);
      }
    }
    this.#draining = undefined;
  }

  async #commit({ changes, sync }: Batch): Promise<void> {
    const attempt = (): Promise<void> => this.store.commit([...changes.values()], { sync });
    const shouldRetry = (error: unknown): boolean => {
      this.#platform.logger.error({ error: messageOf(error) }, "The store refuses writes");
      return true;
    };
    const { signal } = this.#closing;
    if (signal.aborted) return attempt();
    return retry(this.#platform, { backoff: REFUSED_BACKOFF, signal, shouldRetry }, attempt);
  }
}
