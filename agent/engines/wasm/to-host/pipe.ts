import type {
  ChannelSpec,
  HostCall,
  HostReply,
  ItemMeta,
  Message,
  Problem,
  Wait,
} from "../runner-protocol.ts";
import { callHost } from "./stdio.ts";

export class PipeError {
  readonly problem: Problem;
  readonly message: string;

  constructor(problem: Problem, message: string) {
    this.problem = problem;
    this.message = message;
  }
}

export interface Outgoing {
  meta?: ItemMeta;
  bytes?: Uint8Array;
  isLast?: boolean;
}

/** The runner's end of a channel that the agent holds for it. Its calls throw a {@link PipeError}. */
export class Pipe {
  readonly readable: Wait;
  readonly writable: Wait;
  readonly #handle: number;

  constructor(handle = 0) {
    this.#handle = handle;
    this.readable = { handle, op: "take" };
    this.writable = { handle, op: "put" };
  }

  static open(spec: ChannelSpec, bytes?: Uint8Array): Pipe {
    return new Pipe(call({ op: "open", spec }, bytes).head.handle);
  }

  take(blocks: boolean, meanwhile?: () => void): Message<HostReply> {
    return call({ op: "take", handle: this.#handle, blocks }, undefined, meanwhile);
  }

  put({ meta, bytes, isLast }: Outgoing): void {
    call({ op: "put", handle: this.#handle, meta, isLast }, bytes);
  }

  /** Whether a `take` is known not to block. If it is not, only the agent can tell. */
  get isReadable(): boolean {
    return false;
  }

  /** The same for a `put`. */
  get isWritable(): boolean {
    return false;
  }

  /** Waits for the last `put`, and throws if it failed. */
  flush(): void {
    this.put({});
  }

  close(): void {
    callHost({ op: "close", handle: this.#handle });
  }
}

function call(head: HostCall, bytes?: Uint8Array, meanwhile?: () => void): Message<HostReply> {
  const reply = callHost(head, bytes, meanwhile);
  const { problem, message = "" } = reply.head;
  if (problem) throw new PipeError(problem, message);
  return reply;
}
