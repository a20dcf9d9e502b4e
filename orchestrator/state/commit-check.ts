import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Alarm, type Clock } from "../../core/platform/clock.ts";
import { StoreDamaged } from "../../core/platform/level-store.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys, type Watermark } from "./layout.ts";

const NOTE_FILE = "commits";
const NOTE_DELAY_MS = 1000;

/**
 * LevelDB drops the damaged records of its log without a word. A gap shows in the keys that commits
 * leave. A lost end shows against a note beside the store, which follows it within a second.
 */
export class LossGuard {
  readonly #directory: string;
  readonly #store: Store;
  readonly #soon: Alarm;
  #noting = Promise.resolve();

  constructor(directory: string, store: Store, clock: Clock) {
    this.#directory = directory;
    this.#store = store;
    this.#soon = new Alarm(clock);
  }

  /** @throws if commits have been lost, unless that is accepted. */
  async check({ acceptsLoss }: { acceptsLoss: boolean }): Promise<void> {
    const noted = Number(await readFile(join(this.#directory, NOTE_FILE), "utf8").catch(() => 0));
    const strays = (await this.#store.list({ prefix: keys.commit() })).slice(0, -1);
    if (strays.length === 0 && !(noted > (await this.#commits()))) return;
    if (!acceptsLoss)
      throw new StoreDamaged(
        this.#directory,
        "changes that were stored are gone",
        " To go on without them, revocations included, start once with --accept-loss.",
      );
    await this.#store.commit(
      strays.map(({ key }) => ({ key, value: undefined })),
      { sync: true },
    );
    await this.#note();
  }

  onCommit(): void {
    if (!this.#soon.isSet) this.#soon.set(NOTE_DELAY_MS, () => void this.#note());
  }

  close(): Promise<void> {
    const isOwed = this.#soon.isSet;
    this.#soon.clear();
    return isOwed ? this.#note() : this.#noting;
  }

  async #commits(): Promise<number> {
    return (await this.#store.get<Watermark>(keys.watermark))?.commits ?? 0;
  }

  #note(): Promise<void> {
    // A note that is late or torn only sees less.
    this.#noting = this.#noting
      .then(async () => writeFile(join(this.#directory, NOTE_FILE), String(await this.#commits())))
      .catch(() => {});
    return this.#noting;
  }
}
