import { codeOf, messageOf } from "../../../../core/model/errors.ts";
import { MiB } from "../../../../core/model/resources.ts";
import { type Pipe, PipeError } from "../runner/pipe.ts";
import { errnoOf } from "../wasi/abi.ts";
import { fatalIfDiskFull } from "../wasi/disk-quota.ts";
import { type Condition, NOW, Pollable } from "./poll.ts";
import { Resource } from "./resource.ts";

/** The most that one read or write moves. */
export const TRANSFER_BYTES_MAX = MiB;

const CLOSED = { tag: "closed" };

export interface Source {
  /** What is there now, which may be no bytes. At the end, nothing. */
  read(lengthMax: number): Uint8Array | undefined;
  /** Always ready, if absent. */
  condition?(): Condition;
  release?(): void;
}

export interface Sink extends Omit<Source, "read"> {
  write(bytes: Uint8Array): void;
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
  #hasFailed = false;

  constructor(end: End) {
    super();
    this.#end = end;
  }

  subscribe(): Pollable {
    return new Pollable(() => this.#end.condition?.() ?? NOW);
  }

  protected use<T>(operate: (end: End) => T): T {
    if (this.#hasFailed) throw CLOSED;
    try {
      return operate(this.#end);
    } catch (thrown) {
      const error = fatalIfDiskFull(thrown);
      if (!(error instanceof PipeError) && errnoOf(error) === undefined) throw error;
      this.#hasFailed = true;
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

/** Nothing is held back here, so to flush is only to wait until there is room again. */
export class OutputStream extends Stream<Sink> {
  checkWrite(): bigint {
    return this.use(() => (this.subscribe().ready() ? BigInt(TRANSFER_BYTES_MAX) : 0n));
  }

  write(bytes: Uint8Array): void {
    this.use((sink) => bytes.length > 0 && sink.write(bytes));
  }

  flush(): void {
    this.use(() => {});
  }

  blockingFlush(): void {
    this.use(() => this.subscribe().block());
  }

  blockingWriteAndFlush(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length; at += TRANSFER_BYTES_MAX)
      this.write(bytes.subarray(at, at + TRANSFER_BYTES_MAX));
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
    return this.#pass(from.read(this.checkWrite() === 0n ? 0n : length));
  }

  blockingSplice(from: InputStream, length: bigint): bigint {
    return this.#pass(from.blockingRead(length));
  }

  #pass(bytes: Uint8Array): bigint {
    this.write(bytes);
    return BigInt(bytes.length);
  }
}

export function sourceOver(pipe: Pipe): Source {
  let held: Uint8Array = new Uint8Array();
  return {
    read(lengthMax) {
      if (held.length === 0) {
        const { head, bytes } = pipe.take(false);
        if (head.state === "over") return undefined;
        held = bytes ?? held;
      }
      const bytes = held.subarray(0, lengthMax);
      held = held.subarray(bytes.length);
      return bytes;
    },
    condition: () => (held.length > 0 ? NOW : pipe.readable),
  };
}

export function sinkOver(pipe: Pipe): Sink {
  return {
    write(bytes) {
      for (let at = 0; at < bytes.length; at += TRANSFER_BYTES_MAX)
        pipe.put({ bytes: bytes.subarray(at, at + TRANSFER_BYTES_MAX) });
    },
    condition: () => pipe.writable,
  };
}
