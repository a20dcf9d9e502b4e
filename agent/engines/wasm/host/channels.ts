import { setMaxListeners } from "node:events";
import { codeOf, messageOf } from "../../../../core/base/errors.ts";
import { RunError } from "../../../../core/base/failure.ts";
import { Alarm, type Clock } from "../../../../core/platform/clock.ts";
import { UntrustedCertificate } from "../../../../core/remote/refusals.ts";
import { EgressDenied } from "../../../egress/gate.ts";
import {
  type HostReply,
  type Message,
  type Note,
  type Problem,
  REQUEST_BODY_BYTES_MAX,
  type Wait,
} from "../runner-protocol.ts";

const CHANNELS_MAX = 256;

export interface Item {
  note?: Note;
  bytes?: Uint8Array;
  /** From a listener: the caller's own channel. */
  caller?: Opener;
}

export interface Channel {
  items: AsyncGenerator<Item>;
  /** Settles when there is room for the next. */
  put?(item: Item, isLast: boolean): Promise<void>;
}

/** The channel lets go of all that it holds when the signal aborts. */
export type Opener = (signal: AbortSignal) => Channel;

interface Entry {
  channel: Channel;
  closing: AbortController;
  heldBytes: number;
  /** What the next `take` gives. It is fetched when the guest first shows interest. */
  next?: Message<HostReply> | "coming";
  isPutting?: boolean;
  putFailure?: HostReply;
  isClosed?: boolean;
}

/** A guest's connections, which it uses by blocking calls, one at a time. Each holds one item each way. */
export class Channels {
  readonly #clock: Clock;
  readonly #entries = new Map<number, Entry>();
  #lastHandle = 0;
  #onChange = (): void => {};
  #isClosed = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  open(opener: Opener, heldBytes = 0): HostReply {
    const closing = new AbortController();
    setMaxListeners(0, closing.signal);
    const entry = { channel: opener(closing.signal), closing, heldBytes };
    const allBytes = [...this.#entries.values()].reduce(
      (sum, each) => sum + each.heldBytes,
      heldBytes,
    );
    if (this.#isClosed || this.#entries.size >= CHANNELS_MAX || allBytes > REQUEST_BODY_BYTES_MAX) {
      closing.abort();
      return {
        problem: "limit",
        message: "the task has too many connections or request bodies open",
      };
    }
    this.#entries.set(++this.#lastHandle, entry);
    this.#canTake(entry);
    return { handle: this.#lastHandle };
  }

  async take(handle: number, blocks: boolean): Promise<Message<HostReply>> {
    await this.wait([{ handle, op: "take" }], blocks ? undefined : 0);
    const entry = this.#entries.get(handle);
    if (!entry) return { head: { state: "over" } };
    const { next } = entry;
    if (!next || next === "coming") return { head: { state: "pending" } };
    entry.next = undefined;
    return next;
  }

  async put(handle: number, item: Item, isLast = false): Promise<HostReply> {
    await this.wait([{ handle, op: "put" }]);
    const entry = this.#entries.get(handle);
    if (!entry?.channel.put) return { problem: "network", message: "the connection is closed" };
    if (entry.putFailure) return entry.putFailure;
    // With nothing to send, it only asks how the one before went.
    if (!item.note && !item.bytes && !isLast) return {};
    try {
      const sent = entry.channel.put(item, isLast);
      entry.isPutting = true;
      void sent
        .catch((error: unknown) => {
          entry.putFailure = replyTo(error);
        })
        .then(() => {
          entry.isPutting = false;
          if (entry.isClosed) this.close(handle);
          this.#onChange();
        });
      return {};
    } catch (error) {
      // Refused at once, which spoils only this item.
      return replyTo(error);
    }
  }

  /** Says which of them hold, once one does or the time is up. */
  async wait(waits: Wait[], ms?: number): Promise<boolean[]> {
    let isOver = ms === 0;
    const alarm = new Alarm(this.#clock);
    if (ms) {
      alarm.set(ms, () => {
        isOver = true;
        this.#onChange();
      });
    }
    for (;;) {
      const ready = waits.map(({ handle, op }) => {
        const entry = this.#entries.get(handle);
        return !entry || (op === "take" ? this.#canTake(entry) : !entry.isPutting);
      });
      if (isOver || ready.includes(true)) {
        alarm.clear();
        return ready;
      }
      await new Promise<void>((resolve) => {
        this.#onChange = resolve;
      });
    }
  }

  /** What it was last given is still sent. */
  close(handle: number): void {
    const entry = this.#entries.get(handle);
    if (!entry) return;
    entry.isClosed = true;
    if (entry.isPutting && !this.#isClosed) return;
    this.#entries.delete(handle);
    entry.closing.abort();
    const { next } = entry;
    if (typeof next === "object" && next.head.handle) this.close(next.head.handle);
  }

  closeAll(): void {
    this.#isClosed = true;
    for (const handle of this.#entries.keys()) this.close(handle);
    this.#onChange();
  }

  #canTake(entry: Entry): boolean {
    if (entry.next) return entry.next !== "coming";
    entry.next = "coming";
    void entry.channel.items
      .next()
      .then(
        ({ done, value }): Message<HostReply> => {
          if (done) return { head: { state: "over" } };
          const { note, bytes, caller } = value;
          return { head: { ...note, ...(caller && this.open(caller)) }, bytes };
        },
        (error: unknown) => ({ head: replyTo(error) }),
      )
      .then((next) => {
        entry.next = next;
        this.#onChange();
      });
    return false;
  }
}

function replyTo(error: unknown): HostReply {
  return { problem: problemOf(error), message: messageOf(error) };
}

const PROBLEMS: Record<string, Problem> = {
  ECONNREFUSED: "refused",
  ECONNRESET: "reset",
  EPIPE: "reset",
  EADDRINUSE: "inUse",
  EADDRNOTAVAIL: "unbindable",
  ENOTFOUND: "unresolved",
  EAI_AGAIN: "resolverDown",
  EPROTO: "tls",
  ETIMEDOUT: "timeout",
  TransferStalled: "timeout",
};

function problemOf(error: unknown): Problem {
  if (error instanceof EgressDenied) return "denied";
  if (error instanceof TypeError) return "invalid";
  if (error instanceof UntrustedCertificate) return "untrusted";
  const code =
    error instanceof RunError ? (codeOf(error.cause) ?? error.failure.code) : codeOf(error);
  return PROBLEMS[code ?? ""] ?? "network";
}

export async function* itemsOf(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Item> {
  for await (const bytes of chunks) if (bytes.length > 0) yield { bytes };
}
