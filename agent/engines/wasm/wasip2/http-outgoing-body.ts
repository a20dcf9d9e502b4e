import { formatBytes } from "../../../../core/base/units.ts";
import { type HeaderList, REQUEST_BODY_BYTES_MAX } from "../runner-protocol.ts";
import { Fields, valuesOf } from "./http-fields.ts";
import { BodySizeError, type MessageKind, toHttpError } from "./http-values.ts";
import { NOW } from "./poll.ts";
import { Once, Resource } from "./resource.ts";
import { OutputStream, type Sink } from "./streams.ts";

/** Where a body goes once its message has been sent. */
export interface Destination {
  /** Without a sink, the whole body is buffered and passed to `end`. */
  sink?: Sink;
  end(buffered: Uint8Array, isWhole: boolean): void;
}

export class OutgoingBody extends Resource {
  readonly #kind: MessageKind;
  readonly #contentLength: number | undefined;
  readonly #stream: Once<OutputStream>;
  readonly #buffered: Uint8Array[] = [];
  #bytes = 0;
  #destination: Destination | undefined;
  #isWhole: boolean | undefined;
  #failure: BodySizeError | undefined;

  constructor(headers: HeaderList, kind: MessageKind) {
    super();
    this.#kind = kind;
    const [length] = valuesOf(headers, "content-length");
    this.#contentLength = length === undefined ? undefined : Number(length);
    this.#stream = new Once(
      new OutputStream({
        write: (bytes) => this.#write(bytes),
        flush: () => this.#destination?.sink?.flush?.(),
        condition: () => this.#destination?.sink?.condition?.() ?? NOW,
      }),
    );
  }

  static finish(body: OutgoingBody): void {
    try {
      body.#finish();
    } catch (error) {
      throw toHttpError(error);
    }
  }

  write(): OutputStream {
    return this.#stream.take();
  }

  sendTo(destination: Destination, { isEmpty }: { isEmpty: boolean }): void {
    this.#destination = destination;
    if (destination.sink)
      for (const bytes of this.#buffered.splice(0)) destination.sink.write(bytes);
    if (isEmpty || this.#isWhole !== undefined) this.#end(this.#isWhole ?? true);
  }

  protected drop(): void {
    this.#end(false);
  }

  #finish(): void {
    if (this.#failure) throw this.#failure;
    // A reply to HEAD has a length and no body.
    const mayBeHead = this.#kind === "response" && this.#bytes === 0;
    if (!mayBeHead && this.#bytes !== (this.#contentLength ?? this.#bytes))
      this.#fail("the body is shorter than its Content-Length");
    this.#end(true);
  }

  #write(bytes: Uint8Array): void {
    const sink = this.#destination?.sink;
    this.#bytes += bytes.length;
    if (this.#bytes > (this.#contentLength ?? this.#bytes))
      this.#fail("the body is longer than its Content-Length");
    if (!sink && this.#bytes > REQUEST_BODY_BYTES_MAX)
      this.#fail(`the body is longer than ${formatBytes(REQUEST_BODY_BYTES_MAX)}`);
    if (sink) sink.write(bytes);
    else this.#buffered.push(Buffer.from(bytes));
  }

  #fail(message: string): never {
    this.#failure = new BodySizeError(this.#kind, this.#bytes, message);
    this.#end(false);
    throw this.#failure;
  }

  #end(isWhole: boolean): void {
    this.#isWhole ??= isWhole;
    const destination = this.#destination;
    this.#destination = undefined;
    destination?.end(Buffer.concat(this.#buffered.splice(0)), this.#isWhole);
  }
}

/** What an outgoing request and an outgoing response have in common. */
export abstract class OutgoingMessage {
  readonly headerList: HeaderList;
  readonly #body: OutgoingBody;
  readonly #untaken: Once<OutgoingBody>;

  constructor(headers: Fields, kind: MessageKind) {
    this.headerList = headers.list;
    this.#body = new OutgoingBody(this.headerList, kind);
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
