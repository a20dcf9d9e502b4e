import { formatBytes } from "../../../../core/model/resources.ts";
import { type Pipe, PipeError } from "../runner/pipe.ts";
import { type HeaderList, REQUEST_BODY_BYTES_MAX } from "../runner-protocol.ts";
import { Fields, valuesOf } from "./http-fields.ts";
import { httpErrorOf } from "./http-values.ts";
import { NOW, Pollable } from "./poll.ts";
import { Once, Resource, type Result } from "./resource.ts";
import { InputStream, OutputStream, type Sink, sourceOver } from "./streams.ts";

export class IncomingBody extends Resource {
  readonly #stream: Once<InputStream>;
  protected readonly drop: () => void;

  constructor(pipe: Pipe, release: () => void) {
    super();
    this.#stream = new Once(new InputStream(sourceOver(pipe)));
    this.drop = release;
  }

  static finish(body: IncomingBody): FutureTrailers {
    body.drop();
    return new FutureTrailers();
  }

  stream(): InputStream {
    return this.#stream.take();
  }
}

/** Trailers are not passed on, in either direction. */
export class FutureTrailers {
  #isTaken = false;

  subscribe(): Pollable {
    return new Pollable(() => NOW);
  }

  get(): Result<Result<undefined>> {
    if (this.#isTaken) return { tag: "err", val: undefined };
    this.#isTaken = true;
    return { tag: "ok", val: { tag: "ok", val: undefined } };
  }
}

/** Where a body goes, once its message has been handed over. */
export interface Destination {
  /** Without one, the whole body is held and given to `end`. */
  sink?: Sink;
  end(held: Uint8Array, isWhole: boolean): void;
}

export class OutgoingBody extends Resource {
  readonly #promisedBytes: number | undefined;
  readonly #stream: Once<OutputStream>;
  readonly #held: Uint8Array[] = [];
  #bytes = 0;
  #destination: Destination | undefined;
  #isWhole: boolean | undefined;

  constructor(headers: HeaderList) {
    super();
    const [length] = valuesOf(headers, "content-length");
    this.#promisedBytes = length === undefined ? undefined : Number(length);
    this.#stream = new Once(
      new OutputStream({
        write: (bytes) => this.#write(bytes),
        condition: () => this.#destination?.sink?.condition?.() ?? NOW,
      }),
    );
  }

  static finish(body: OutgoingBody): void {
    // A reply to HEAD has a length and no body.
    const isShort = body.#bytes > 0 && body.#bytes !== (body.#promisedBytes ?? body.#bytes);
    try {
      body.#end(!isShort);
    } catch (error) {
      throw httpErrorOf(error) ?? error;
    }
    if (isShort) throw { tag: "internal-error", val: "the body's size is not its Content-Length" };
  }

  write(): OutputStream {
    return this.#stream.take();
  }

  sendTo(destination: Destination, { isEmpty }: { isEmpty: boolean }): void {
    this.#destination = destination;
    if (destination.sink) for (const bytes of this.#held.splice(0)) destination.sink.write(bytes);
    if (isEmpty || this.#isWhole !== undefined) this.#end(this.#isWhole ?? true);
  }

  protected drop(): void {
    this.#end(false);
  }

  #write(bytes: Uint8Array): void {
    const sink = this.#destination?.sink;
    this.#bytes += bytes.length;
    if (this.#bytes > (this.#promisedBytes ?? this.#bytes))
      this.#fail("the body is longer than its Content-Length");
    if (!sink && this.#bytes > REQUEST_BODY_BYTES_MAX)
      this.#fail(`the body is longer than ${formatBytes(REQUEST_BODY_BYTES_MAX)}`);
    if (sink) sink.write(bytes);
    else this.#held.push(Buffer.from(bytes));
  }

  #fail(message: string): never {
    this.#end(false);
    throw new PipeError("network", message);
  }

  #end(isWhole: boolean): void {
    this.#isWhole ??= isWhole;
    const destination = this.#destination;
    this.#destination = undefined;
    destination?.end(Buffer.concat(this.#held.splice(0)), this.#isWhole);
  }
}

/** What an outgoing request and an outgoing response have in common. */
export abstract class OutgoingMessage {
  readonly headerList: HeaderList;
  readonly #body: OutgoingBody;
  readonly #untaken: Once<OutgoingBody>;

  constructor(headers: Fields) {
    this.headerList = headers.list;
    this.#body = new OutgoingBody(this.headerList);
    this.#untaken = new Once(this.#body);
  }

  headers(): Fields {
    return new Fields(this.headerList);
  }

  body(): OutgoingBody {
    return this.#untaken.take();
  }

  sendBodyTo(destination: Destination): void {
    this.#body.sendTo(destination, { isEmpty: this.#untaken.left !== undefined });
  }
}
