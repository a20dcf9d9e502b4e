import { KiB } from "../../../../core/base/units.ts";
import type { HostReply, ItemMeta, Message } from "../runner-protocol.ts";
import { type Outgoing, Pipe } from "./pipe.ts";
import { notifyHost, notifyHostLater } from "./stdio.ts";

/**
 * A response is sent without waiting for the agent until it passes one of these. After that, a slow
 * client slows the handler, and the handler learns of a client that has gone.
 */
const UNCONFIRMED_MAX = { bytes: 64 * KiB, ms: 10 };

/** The channel of one request to a handler. A small request and response need no round trip. */
export class ServedPipe extends Pipe {
  readonly #handle: number;
  readonly #hasWholeBody: boolean;
  #body: Uint8Array | undefined;
  /** The agent sends a response's head with its first bytes, so the head can wait here as well. */
  #head: ItemMeta | undefined;
  #hasLength = false;
  #sentBytes = 0;
  #startMs: number | undefined;

  constructor({ head: { handle = 0, hasWholeBody = false }, bytes }: Message<HostReply>) {
    super(handle);
    this.#handle = handle;
    this.#hasWholeBody = hasWholeBody;
    this.#body = bytes;
  }

  override take(blocks: boolean): Message<HostReply> {
    if (!this.#hasWholeBody) return super.take(blocks);
    const bytes = this.#body;
    this.#body = undefined;
    return bytes ? { head: {}, bytes } : { head: { state: "over" } };
  }

  override get isReadable(): boolean {
    return this.#hasWholeBody;
  }

  override get isWritable(): boolean {
    const ms = this.#startMs === undefined ? 0 : performance.now() - this.#startMs;
    return this.#sentBytes <= UNCONFIRMED_MAX.bytes && ms <= UNCONFIRMED_MAX.ms;
  }

  override put({ meta = this.#head, bytes, isLast }: Outgoing): void {
    this.#head = meta;
    if (!bytes && !isLast) return;
    this.#head = undefined;
    this.#hasLength ||= meta?.headers?.some(([name]) => /^content-length$/i.test(name)) ?? false;
    this.#startMs ??= performance.now();
    this.#sentBytes += bytes?.length ?? 0;
    const call = { op: "put", handle: this.#handle, meta, isLast } as const;
    // A client that knows the length has the whole response already, so its end is not urgent.
    if (this.#hasLength && !meta && !bytes) notifyHostLater(call);
    else if (this.isWritable) notifyHost(call, bytes);
    else super.put({ meta, bytes, isLast });
  }

  override flush(): void {
    if (!this.isWritable) super.put({});
  }

  override close(): void {
    notifyHostLater({ op: "close", handle: this.#handle });
  }
}
