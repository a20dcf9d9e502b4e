import type { HttpRequest, ItemMeta } from "../runner-protocol.ts";
import { Pipe } from "../to-host/pipe.ts";
import { type Fields, receivedFields, TOKEN } from "./http-fields.ts";
import { IncomingBody } from "./http-incoming-body.ts";
import { OutgoingMessage } from "./http-outgoing-body.ts";
import { type ErrorCode, nameOf, toHttpError, type Variant } from "./http-values.ts";
import { NEVER, NOW, Pollable } from "./poll.ts";
import { Once, Resource, type Result, refuse } from "./resource.ts";

/** A client's side of `wasi:http`. */

export const STALL_MS_MAX = 86_400_000;

/** Refuses user-info and characters that end an authority early, which could disguise the host. */
const AUTHORITY = /^[^\s/\\?#@]+(?<!:)$/;
const PATH_WITH_QUERY = /^([/?][^\s\p{Cc}]*)?$/u;
const SCHEME = /^[a-z][a-z\d+.-]*$/i;

export class OutgoingRequest extends OutgoingMessage {
  #method: Variant = { tag: "get" };
  #scheme: Variant | undefined;
  #authority: string | undefined;
  #pathWithQuery: string | undefined;

  constructor(headers: Fields) {
    super(headers, "request");
  }

  method(): Variant {
    return this.#method;
  }

  setMethod(method: Variant): void {
    this.#method = TOKEN.test(nameOf(method)) ? method : refuse();
  }

  scheme(): Variant | undefined {
    return this.#scheme;
  }

  setScheme(scheme: Variant | undefined): void {
    this.#scheme = !scheme || SCHEME.test(nameOf(scheme)) ? scheme : refuse();
  }

  authority(): string | undefined {
    return this.#authority;
  }

  setAuthority(authority: string | undefined): void {
    const isValid =
      authority === undefined || (AUTHORITY.test(authority) && URL.canParse(`http://${authority}`));
    this.#authority = isValid ? authority : refuse();
  }

  pathWithQuery(): string | undefined {
    return this.#pathWithQuery;
  }

  setPathWithQuery(path: string | undefined): void {
    this.#pathWithQuery = PATH_WITH_QUERY.test(path ?? "") ? path : refuse();
  }
}

/** The agent has only one stall timeout, so it uses the longest of these three. */
export class RequestOptions {
  readonly timeouts: Record<string, bigint | undefined> = {};

  connectTimeout(): bigint | undefined {
    return this.timeouts.connect;
  }

  setConnectTimeout(ns: bigint | undefined): void {
    this.timeouts.connect = ns;
  }

  firstByteTimeout(): bigint | undefined {
    return this.timeouts.firstByte;
  }

  setFirstByteTimeout(ns: bigint | undefined): void {
    this.timeouts.firstByte = ns;
  }

  betweenBytesTimeout(): bigint | undefined {
    return this.timeouts.betweenBytes;
  }

  setBetweenBytesTimeout(ns: bigint | undefined): void {
    this.timeouts.betweenBytes = ns;
  }
}

/** The request is sent once its body is finished. */
export function handle(request: OutgoingRequest, options?: RequestOptions): FutureIncomingResponse {
  const scheme = nameOf(request.scheme() ?? { tag: "HTTPS" });
  const authority = request.authority();
  const method = nameOf(request.method());
  if (!/^https?$/i.test(scheme)) throw { tag: "HTTP-protocol-error" };
  if (!authority) throw { tag: "HTTP-request-URI-invalid" };
  if (/^connect$/i.test(method)) throw { tag: "HTTP-request-method-invalid" };
  const { connect = 0n, firstByte, betweenBytes } = options?.timeouts ?? {};
  const timeoutsMs = [connect, firstByte ?? 0n, betweenBytes ?? 0n].map((ns) => Number(ns) / 1e6);
  const future = new FutureIncomingResponse({
    kind: "request",
    method,
    url: `${scheme}://${authority}${request.pathWithQuery() ?? ""}`,
    headers: request.headerList,
    followsRedirects: false,
    // A limit on connecting alone says nothing about how long an answer may take.
    stallMs:
      firstByte || betweenBytes ? Math.min(Math.max(...timeoutsMs), STALL_MS_MAX) : undefined,
  });
  request.sendBodyTo({ end: (body, isWhole) => future.send(isWhole ? body : undefined) });
  return future;
}

export class FutureIncomingResponse extends Resource {
  readonly #request: HttpRequest;
  #state: "unsent" | Pipe | ErrorCode | "taken" = "unsent";

  constructor(request: HttpRequest) {
    super();
    this.#request = request;
  }

  send(body: Uint8Array | undefined): void {
    if (this.#state !== "unsent") return;
    try {
      this.#state = body
        ? Pipe.open(this.#request, body)
        : { tag: "internal-error", val: "the request's body was not finished" };
    } catch (error) {
      this.#state = toHttpError(error);
    }
  }

  subscribe(): Pollable {
    return new Pollable(() => {
      if (this.#state instanceof Pipe) return this.#state.readable;
      return this.#state === "unsent" ? NEVER : NOW;
    });
  }

  get(): Result<Result<IncomingResponse, ErrorCode>> | undefined {
    const state = this.#state;
    if (state === "unsent") return undefined;
    if (state === "taken") return { tag: "err", val: undefined };
    const outcome =
      state instanceof Pipe ? responseOn(state) : ({ tag: "err", val: state } as const);
    if (outcome) this.#state = "taken";
    return outcome && { tag: "ok", val: outcome };
  }

  protected drop(): void {
    if (this.#state instanceof Pipe) this.#state.close();
    this.#state = "taken";
  }
}

function responseOn(pipe: Pipe): Result<IncomingResponse, ErrorCode> | undefined {
  try {
    const { head } = pipe.take(false);
    return head.state ? undefined : { tag: "ok", val: new IncomingResponse(head, pipe) };
  } catch (error) {
    pipe.close();
    return { tag: "err", val: toHttpError(error) };
  }
}

export class IncomingResponse extends Resource {
  readonly #meta: ItemMeta;
  readonly #pipe: Once<Pipe>;

  constructor(meta: ItemMeta, pipe: Pipe) {
    super();
    this.#meta = meta;
    this.#pipe = new Once(pipe);
  }

  status(): number {
    return this.#meta.status ?? 0;
  }

  headers(): Fields {
    return receivedFields(this.#meta.headers);
  }

  consume(): IncomingBody {
    const pipe = this.#pipe.take();
    return new IncomingBody(pipe, () => pipe.close());
  }

  protected drop(): void {
    this.#pipe.left?.close();
  }
}
