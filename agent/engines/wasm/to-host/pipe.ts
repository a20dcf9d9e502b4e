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

  take(blocks: boolean): Message<HostReply> {
    return call({ op: "take", handle: this.#handle, blocks });
  }

  put({ meta, bytes, isLast }: { meta?: ItemMeta; bytes?: Uint8Array; isLast?: boolean }): void {
    call({ op: "put", handle: this.#handle, meta, isLast }, bytes);
  }

  /** Waits for the last `put`, and throws if it failed. */
  flush(): void {
    this.put({});
  }

  close(): void {
    callHost({ op: "close", handle: this.#handle });
  }
}

function call(head: HostCall, bytes?: Uint8Array): Message<HostReply> {
  const reply = callHost(head, bytes);
  const { problem, message = "" } = reply.head;
  if (problem) throw new PipeError(problem, message);
  return reply;
}
