import { Alarm } from "../../core/platform/clock.ts";
import { storedBytesOf } from "../streams/queue.ts";
import { lineOf, NOT_TEXT } from "./lines.ts";
import type { OutputEntry, SenderContext } from "./sender.ts";

export interface Item {
  entry: OutputEntry;
  line: Buffer;
}

export interface Limits {
  messages: number;
  /** Before compression. A larger message makes a batch by itself. */
  bytes: number;
  /** The space that the messages take in the queue. */
  storedBytes: number;
  /** The age at which a batch goes without being full. If absent, it goes at once. */
  waitMs?: number;
}

/** Takes messages from the output queue, and divides them into batches by size and age. */
export class BatchGatherer {
  readonly #context: SenderContext;
  readonly #alarm: Alarm;
  /** Messages that have left the queue's reader and are in no batch. The oldest is last. */
  #returned: Item[] = [];
  #wake: (() => void) | undefined;
  #state: "open" | "flushing" | "closed" = "open";

  constructor(context: SenderContext) {
    this.#context = context;
    this.#alarm = new Alarm(context.clock);
  }

  wake(): void {
    this.#wake?.();
  }

  /** From now on, no batch waits for more messages. */
  flush(): void {
    this.#state = "flushing";
    this.wake();
  }

  /** Takes no more messages, since the next sender reads the same queue. */
  close(): void {
    this.#state = "closed";
    this.wake();
  }

  putBack(items: Item[]): void {
    this.#returned = this.#returned.concat(items.toReversed());
  }

  /** The next batch's messages. There may be none, for example if those that came were refused. */
  async next(limits: Limits): Promise<Item[]> {
    const { queues, clock } = this.#context;
    const { output } = queues;
    const items: Item[] = [];
    let [bytes, storedBytes] = [0, 0];
    /** Returns whether the batch is full. */
    const add = (item: Item | undefined): boolean => {
      if (!item) return false;
      bytes += item.line.length + 1;
      storedBytes += storedBytesOf(item.entry.message);
      if (items.length > 0 && bytes > limits.bytes) this.#returned.push(item);
      else items.push(item);
      return (
        items.length >= limits.messages ||
        bytes >= limits.bytes ||
        storedBytes >= limits.storedBytes
      );
    };

    while (this.#returned.length > 0) if (add(this.#returned.pop())) return items;
    let isDue = limits.waitMs === undefined;
    let hasCommitted = false;
    try {
      while (this.#state !== "closed") {
        for (let entry = output.take(); entry; entry = output.take())
          if (add(this.#itemOf(entry))) return items;
        if (output.isLoading) {
          await this.#whenWoken();
          continue;
        }
        const { oldestAtMs, totals } = output;
        const isFull = totals.messages >= limits.messages || totals.bytes >= limits.storedBytes;
        if (isDue || (isFull && totals.messages > 0) || this.#state === "flushing") {
          // A handler's output can't be taken until it is committed.
          if (hasCommitted || totals.messages <= items.length) return items;
          hasCommitted = true;
          await queues.commit();
          continue;
        }
        if (oldestAtMs !== undefined && !this.#alarm.isSet) {
          // The wall clock may have been set since the message was queued.
          const ageMs = Math.max(clock.wallMs() - oldestAtMs, 0);
          this.#alarm.set(Math.max((limits.waitMs ?? 0) - ageMs, 0), () => {
            isDue = true;
            this.wake();
          });
        }
        await this.#whenWoken();
      }
      return [];
    } finally {
      this.#alarm.clear();
    }
  }

  #itemOf(entry: OutputEntry): Item | undefined {
    const line = lineOf(entry.message.payload, entry.message.details?.isWhole);
    if (!line) this.#context.refuse(entry, NOT_TEXT);
    return line && { entry, line };
  }

  #whenWoken(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }
}
