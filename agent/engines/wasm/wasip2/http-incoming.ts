import type { ItemMeta } from "../runner-protocol.ts";
import { type Pipe, PipeError } from "../to-host/pipe.ts";
import { type Fields, receivedFields, valuesOf } from "./http-fields.ts";
import { IncomingBody } from "./http-incoming-body.ts";
import { OutgoingMessage } from "./http-outgoing-body.ts";
import { type ErrorCode, methodFrom, type Variant } from "./http-values.ts";
import { Once, type Result, refuse } from "./resource.ts";
import { sinkOver } from "./streams.ts";

/** A handler's side of `wasi:http`. The runner closes the pipe when the handler returns. */

/** A target may be a whole URL, whose authority then overrides `Host`. */
const TARGET = /^(?:https?:\/\/([^/?]*))?(.*)$/i;

export class IncomingRequest {
  readonly #meta: ItemMeta;
  readonly #body: Once<IncomingBody>;

  constructor(meta: ItemMeta, pipe: Pipe) {
    this.#meta = meta;
    this.#body = new Once(new IncomingBody(pipe, () => {}));
  }

  method(): Variant {
    return methodFrom(this.#meta.method ?? "");
  }

  pathWithQuery(): string {
    const [, , path = ""] = TARGET.exec(this.#meta.target ?? "") ?? [];
    return path.replace(/^(?=\?|$)/, "/");
  }

  scheme(): Variant {
    return { tag: "HTTP" };
  }

  authority(): string {
    const { target = "", headers = [] } = this.#meta;
    return TARGET.exec(target)?.[1] ?? valuesOf(headers, "host")[0] ?? "localhost";
  }

  headers(): Fields {
    return receivedFields(this.#meta.headers);
  }

  consume(): IncomingBody {
    return this.#body.take();
  }
}

export class OutgoingResponse extends OutgoingMessage {
  #status = 200;

  constructor(headers: Fields) {
    super(headers, "response");
  }

  statusCode(): number {
    return this.#status;
  }

  setStatusCode(status: number): void {
    this.#status = status >= 200 && status <= 999 ? status : refuse();
  }
}

export class ResponseOutparam {
  readonly #pipe: Pipe;

  constructor(pipe: Pipe) {
    this.#pipe = pipe;
  }

  static set(
    param: ResponseOutparam,
    { tag, val: response }: Result<OutgoingResponse, ErrorCode>,
  ): void {
    const pipe = param.#pipe;
    if (tag === "err") return;
    const end = (_held: Uint8Array, isWhole: boolean): void => {
      if (isWhole) unlessClientLeft(() => pipe.put({ isLast: true }));
    };
    unlessClientLeft(() =>
      pipe.put({ meta: { status: response.statusCode(), headers: response.headerList } }),
    );
    unlessClientLeft(() => response.sendBodyTo({ sink: sinkOver(pipe), end }));
  }
}

/** A handler learns of a lost client when it writes. Most handlers crash on an error anywhere else. */
function unlessClientLeft(send: () => void): void {
  try {
    send();
  } catch (error) {
    if (!(error instanceof PipeError)) throw error;
  }
}
