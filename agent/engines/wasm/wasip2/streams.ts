import { codeOf, messageOf } from "../../../../core/base/errors.ts";
import { MiB } from "../../../../core/base/units.ts";
import { type Pipe, PipeError } from "../to-host/pipe.ts";
import { errnoOf } from "../wasip1/abi.ts";
import { fatalIfDiskFull } from "../wasip1/disk-quota.ts";
import { type Condition, NOW, Pollable } from "./poll.ts";
import { Resource } from "./resource.ts";

/** The most that one read or write moves. */
export const TRANSFER_BYTES_MAX = MiB;

const CLOSED = { tag: "closed" };

export interface Source {
  /** Returns the bytes that are available now, which may be none, or `undefined` at the end. */
  read(lengthMax: number): Uint8Array | undefined;
  /** Without this method, the stream is always ready. */
  condition?(): Condition;
  release?(): void;
}

export interface Sink extends Omit<Source, "read"> {
  /** Receives at most `TRANSFER_BYTES_MAX` bytes in one call. */
  write(bytes: Uint8Array): void;
  /** Waits until what was written is sent, and throws if it could not be. */
  flush?(): void;
}

/** Why a stream failed. The interface that the stream came from can turn it into a code. */
export class StreamFailure {
  readonly cause: unknown;

  constructor(cause: unknown) {
    this.cause = cause;
  }

  toDebugString(): string {
    const { cause } = this;
    // A system error's message would name the host's path.
    return cause instanceof PipeError ? cause.message : (codeOf(cause) ?? messageOf(cause));
  }
}

abstract class Stream<End extends Omit<Source, "read">> extends Resource {
  readonly #end: End;
  #isClosed = false;

  constructor(end: End) {
    super();
    this.#end = end;
  }

  subscribe(): Pollable {
    return new Pollable(() => (this.#isClosed ? NOW : (this.#end.condition?.() ?? NOW)));
  }

  /** A socket calls this when it is shut down. */
  close(): void {
    this.#isClosed = true;
  }

  protected use<T>(operate: (end: End) => T): T {
    if (this.#isClosed) throw CLOSED;
    try {
      return operate(this.#end);
    } catch (thrown) {
      const error = fatalIfDiskFull(thrown);
      if (!(error instanceof PipeError) && errnoOf(error) === undefined) throw error;
      this.close();
      throw { tag: "last-operation-failed", val: new StreamFailure(error) };
    }
  }

  protected drop(): void {
    this.#end.release?.();
  }
}

export class InputStream extends Stream<Source> {
  read(length: bigint): Uint8Array {
    const bytes = this.use((source) => source.read(Math.min(Number(length), TRANSFER_BYTES_MAX)));
    if (bytes) return bytes;
    throw CLOSED;
  }

  blockingRead(length: bigint): Uint8Array {
    if (length === 0n) this.subscribe().block();
    for (;;) {
      const bytes = this.read(length);
      if (bytes.length > 0 || length === 0n) return bytes;
      this.subscribe().block();
    }
  }

  skip(length: bigint): bigint {
    return BigInt(this.read(length).length);
  }

  blockingSkip(length: bigint): bigint {
    return BigInt(this.blockingRead(length).length);
  }
}

export class OutputStream extends Stream<Sink> {
  #isFlushing = false;

  checkWrite(): bigint {
    if (!this.use(() => this.subscribe().ready())) return 0n;
    // The flush has finished, and this call reports its result to the guest.
    if (this.#isFlushing) this.blockingFlush();
    return BigInt(TRANSFER_BYTES_MAX);
  }

  write(bytes: Uint8Array): void {
    this.use((sink) => {
      for (let at = 0; at < bytes.length; at += TRANSFER_BYTES_MAX)
        sink.write(bytes.subarray(at, at + TRANSFER_BYTES_MAX));
    });
  }

  flush(): void {
    this.#isFlushing = this.use(() => true);
  }

  blockingFlush(): void {
    this.#isFlushing = false;
    this.use((sink) => sink.flush?.());
  }

  blockingWriteAndFlush(bytes: Uint8Array): void {
    this.write(bytes);
    this.blockingFlush();
  }

  writeZeroes(length: bigint): void {
    if (length > TRANSFER_BYTES_MAX) throw new RangeError("it wrote more than check-write allowed");
    this.write(new Uint8Array(Number(length)));
  }

  blockingWriteZeroesAndFlush(length: bigint): void {
    this.writeZeroes(length);
    this.blockingFlush();
  }

  splice(from: InputStream, length: bigint): bigint {
    return this.checkWrite() === 0n ? 0n : this.#pass(from.read(length));
  }

  blockingSplice(from: InputStream, length: bigint): bigint {
    // A write error must be reported before any input is consumed.
    this.blockingFlush();
    const passed = length === 0n ? 0n : this.#pass(from.blockingRead(length));
    this.blockingFlush();
    return passed;
  }

  #pass(bytes: Uint8Array): bigint {
    this.write(bytes);
    return BigInt(bytes.length);
  }
}

export function sourceOver(pipe: Pipe): Source {
  /** The unread bytes, or `undefined` after the end. */
  let held: Uint8Array | undefined = new Uint8Array();
  return {
    read(lengthMax) {
      if (held?.length === 0) {
        const { head, bytes = held } = pipe.take(false);
        held = head.state === "over" ? undefined : bytes;
      }
      const bytes = held?.subarray(0, lengthMax);
      held = held?.subarray(lengthMax);
      return bytes;
    },
    condition: () => (held?.length === 0 && !pipe.isReadable ? pipe.readable : NOW),
  };
}

export function sinkOver(pipe: Pipe): Sink {
  return {
    write: (bytes) => pipe.put({ bytes }),
    flush: () => pipe.flush(),
    condition: () => (pipe.isWritable ? NOW : pipe.writable),
  };
}
