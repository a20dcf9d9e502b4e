import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Alarm, type Clock } from "../../core/platform/clock.ts";
import { StoreDamaged } from "../../core/platform/level-store.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys, type Watermark } from "./layout.ts";

const COUNT_FILE = "commits";
const SAVE_DELAY_MS = 1000;

/**
 * Detects lost commits, because LevelDB silently drops damaged records of its log. A gap leaves an extra
 * commit key. A lost tail leaves the store behind the count file, which is updated within a second.
 */
export class CommitCheck {
  readonly #directory: string;
  readonly #store: Store;
  readonly #saveAlarm: Alarm;
  #saving = Promise.resolve();

  constructor(directory: string, store: Store, clock: Clock) {
    this.#directory = directory;
    this.#store = store;
    this.#saveAlarm = new Alarm(clock);
  }

  /** @throws if commits have been lost, unless `acceptsLoss` is set. */
  async check({ acceptsLoss }: { acceptsLoss: boolean }): Promise<void> {
    const savedCount = Number(
      await readFile(join(this.#directory, COUNT_FILE), "utf8").catch(() => 0),
    );
    const extraKeys = (await this.#store.list({ prefix: keys.commit() })).slice(0, -1);
    if (extraKeys.length === 0 && !(savedCount > (await this.#commits()))) return;
    if (!acceptsLoss)
      throw new StoreDamaged(
        this.#directory,
        "changes that were stored are gone",
        " To go on without them, revocations included, start once with --accept-loss.",
      );
    await this.#store.commit(
      extraKeys.map(({ key }) => ({ key, value: undefined })),
      { sync: true },
    );
    await this.#saveCount();
  }

  onCommit(): void {
    if (!this.#saveAlarm.isSet) this.#saveAlarm.set(SAVE_DELAY_MS, () => void this.#saveCount());
  }

  close(): Promise<void> {
    const isSavePending = this.#saveAlarm.isSet;
    this.#saveAlarm.clear();
    return isSavePending ? this.#saveCount() : this.#saving;
  }

  async #commits(): Promise<number> {
    return (await this.#store.get<Watermark>(keys.watermark))?.commits ?? 0;
  }

  #saveCount(): Promise<void> {
    // A stale or torn count file can miss a loss, but never reports a false one.
    this.#saving = this.#saving
      .then(async () => writeFile(join(this.#directory, COUNT_FILE), String(await this.#commits())))
      .catch(() => {});
    return this.#saving;
  }
}
