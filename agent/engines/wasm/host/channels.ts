import { setMaxListeners } from "node:events";
import { codeOf, messageOf } from "../../../../core/base/errors.ts";
import { RunError } from "../../../../core/base/failure.ts";
import { Alarm, type Clock } from "../../../../core/platform/clock.ts";
import { UntrustedCertificate } from "../../../../core/remote/refusals.ts";
import { EgressDenied } from "../../../egress/gate.ts";
import {
  type HostReply,
  type ItemMeta,
  type Message,
  type Problem,
  REQUEST_BODY_BYTES_MAX,
  type Wait,
} from "../runner-protocol.ts";

const CHANNELS_MAX = 256;

/** Without a reason, each abort would create an error, which is slow. */
const CLOSED = new Error("the connection is closed");

export const OVER_LIMIT = new Error("the task has too many connections or request bodies open");

export interface Item {
  meta?: ItemMeta;
  bytes?: Uint8Array;
  /** On a listening channel, this opens the channel of the accepted connection. */
  accept?: Opener;
}

export interface Channel {
  items: AsyncGenerator<Item>;
  /** Resolves when the channel can take the next item. */
  put?(item: Item, isLast: boolean): Promise<void>;
  /** Aborts when the peer has gone. */
  hangUp?: AbortSignal;
}

/** Creates a channel, which releases its resources when the signal aborts. */
export type Opener = (signal: AbortSignal) => Channel;

interface Entry {
  channel: Channel;
  closing: AbortController;
  heldBytes: number;
  /** The reply to the next `take`. It is fetched when the guest first takes or waits. */
  next?: Message<HostReply> | "fetching";
  isPutting?: boolean;
  putFailure?: HostReply;
  isClosed?: boolean;
}

/**
 * A guest's connections, which it uses by one blocking call at a time. Each buffers one item each
 * way.
 */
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
      closing.abort(OVER_LIMIT);
      return { problem: "limit", message: OVER_LIMIT.message };
    }
    entry.channel.hangUp?.addEventListener("abort", () => this.#onChange());
    this.#entries.set(++this.#lastHandle, entry);
    this.#canTake(entry);
    return { handle: this.#lastHandle };
  }

  async take(handle: number, blocks: boolean): Promise<Message<HostReply>> {
    await this.wait([{ handle, op: "take" }], blocks ? undefined : 0);
    const entry = this.#entries.get(handle);
    if (!entry) return { head: { state: "over" } };
    const { next } = entry;
    if (!next || next === "fetching") return { head: { state: "pending" } };
    entry.next = undefined;
    return next;
  }

  async put(handle: number, item: Item, isLast = false): Promise<HostReply> {
    await this.wait([{ handle, op: "put" }]);
    const entry = this.#entries.get(handle);
    if (!entry?.channel.put) return { problem: "network", message: "the connection is closed" };
    if (entry.putFailure) return entry.putFailure;
    // An empty `put` only asks whether the previous one succeeded.
    if (!item.meta && !item.bytes && !isLast) return {};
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
      // A synchronous error fails only this item, and not the channel.
      return replyTo(error);
    }
  }

  /** Returns which waits hold, as soon as one does or `ms` has passed. */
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
        if (!entry) return true;
        if (op === "hangUp") return entry.channel.hangUp?.aborted === true;
        return op === "take" ? this.#canTake(entry) : !entry.isPutting;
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

  /** An item that is still being sent is finished before the channel closes. */
  close(handle: number): void {
    const entry = this.#entries.get(handle);
    if (!entry) return;
    entry.isClosed = true;
    if (entry.isPutting && !this.#isClosed) return;
    this.#entries.delete(handle);
    entry.closing.abort(CLOSED);
    const { next } = entry;
    if (typeof next === "object" && next.head.handle) this.close(next.head.handle);
  }

  closeAll(): void {
    this.#isClosed = true;
    for (const handle of this.#entries.keys()) this.close(handle);
    this.#onChange();
  }

  #canTake(entry: Entry): boolean {
    if (entry.next) return entry.next !== "fetching";
    entry.next = "fetching";
    void entry.channel.items
      .next()
      .then(
        ({ done, value }): Message<HostReply> => {
          if (done) return { head: { state: "over" } };
          const { meta, bytes, accept } = value;
          return { head: { ...meta, ...(accept && this.open(accept)) }, bytes };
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
