import type { Pipe } from "../to-host/pipe.ts";
import { type ErrorCode, toHttpError } from "./http-values.ts";
import { type Condition, NOW, Pollable } from "./poll.ts";
import { Once, Resource, type Result } from "./resource.ts";
import { InputStream, type Source, sourceOver, TRANSFER_BYTES_MAX } from "./streams.ts";

type Ending = Result<undefined, ErrorCode>;

/** Reads an incoming body, and records how it ended for both its stream and its trailers. */
class BodyReader implements Source {
  ending: Ending | undefined;
  readonly #source: Source;

  constructor(pipe: Pipe) {
    this.#source = sourceOver(pipe);
  }

  read(lengthMax: number): Uint8Array | undefined {
    try {
      const bytes = this.#source.read(lengthMax);
      if (!bytes) this.ending ??= { tag: "ok", val: undefined };
      return bytes;
    } catch (error) {
      this.ending = { tag: "err", val: toHttpError(error) };
      throw error;
    }
  }

  condition(): Condition {
    return (!this.ending && this.#source.condition?.()) || NOW;
  }

  /** Discards the bytes that have arrived, and returns whether the body has ended. */
  discardSome(): boolean {
    try {
      if (!this.ending) this.read(TRANSFER_BYTES_MAX);
    } catch (error) {
      if (!this.ending) throw error;
    }
    return this.ending !== undefined;
  }
}

export class IncomingBody extends Resource {
  readonly #reader: BodyReader;
  readonly #stream: Once<InputStream>;
  protected readonly drop: () => void;

  constructor(pipe: Pipe, release: () => void) {
    super();
    this.#reader = new BodyReader(pipe);
    this.#stream = new Once(new InputStream(this.#reader));
    this.drop = release;
  }

  static finish(body: IncomingBody): FutureTrailers {
    return new FutureTrailers(body.#reader, body.drop);
  }

  stream(): InputStream {
    return this.#stream.take();
  }
}

/**
 * Trailers are dropped in both directions. This resource still reports whether the body was
 * complete.
 */
export class FutureTrailers extends Resource {
  readonly #reader: BodyReader;
  protected readonly drop: () => void;
  #isTaken = false;

  constructor(reader: BodyReader, release: () => void) {
    super();
    this.#reader = reader;
    this.drop = release;
    if (reader.ending) release();
  }

  subscribe(): Pollable {
    const reader = this.#reader;
    return new Pollable(
      () => reader.condition(),
      () => reader.discardSome(),
    );
  }

  get(): Result<Ending> | undefined {
    if (this.#isTaken) return { tag: "err", val: undefined };
    this.#isTaken = this.#reader.discardSome();
    const { ending } = this.#reader;
    return ending && { tag: "ok", val: ending };
  }
}
