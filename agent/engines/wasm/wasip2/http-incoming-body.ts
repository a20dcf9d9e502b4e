import type { Pipe } from "../to-host/pipe.ts";
import { type ErrorCode, explained } from "./http-values.ts";
import { type Condition, NOW, Pollable } from "./poll.ts";
import { Once, Resource, type Result } from "./resource.ts";
import { InputStream, type Source, sourceOver, TRANSFER_BYTES_MAX } from "./streams.ts";

type Ending = Result<undefined, ErrorCode>;

/** A body on its way in. It remembers how it ended, whether its stream or its trailers met that. */
class Reception implements Source {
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
      this.ending = { tag: "err", val: explained(error) };
      throw error;
    }
  }

  condition(): Condition {
    return (!this.ending && this.#source.condition?.()) || NOW;
  }

  /** Throws away what has come, and says whether that was all. */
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
  readonly #reception: Reception;
  readonly #stream: Once<InputStream>;
  protected readonly drop: () => void;

  constructor(pipe: Pipe, release: () => void) {
    super();
    this.#reception = new Reception(pipe);
    this.#stream = new Once(new InputStream(this.#reception));
    this.drop = release;
  }

  static finish(body: IncomingBody): FutureTrailers {
    return new FutureTrailers(body.#reception, body.drop);
  }

  stream(): InputStream {
    return this.#stream.take();
  }
}

/** Trailers are not passed on, in either direction. This still tells whether the body came whole. */
export class FutureTrailers extends Resource {
  readonly #reception: Reception;
  protected readonly drop: () => void;
  #isTaken = false;

  constructor(reception: Reception, release: () => void) {
    super();
    this.#reception = reception;
    this.drop = release;
    if (reception.ending) release();
  }

  subscribe(): Pollable {
    const reception = this.#reception;
    return new Pollable(
      () => reception.condition(),
      () => reception.discardSome(),
    );
  }

  get(): Result<Ending> | undefined {
    if (this.#isTaken) return { tag: "err", val: undefined };
    this.#isTaken = this.#reception.discardSome();
    const { ending } = this.#reception;
    return ending && { tag: "ok", val: ending };
  }
}
