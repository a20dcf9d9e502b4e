import type { HttpRequest, Note } from "../runner-protocol.ts";
import { Pipe } from "../to-host/pipe.ts";
import { type Fields, receivedFields, TOKEN } from "./http-fields.ts";
import { IncomingBody } from "./http-incoming-body.ts";
import { OutgoingMessage } from "./http-outgoing-body.ts";
import { type ErrorCode, explained, nameOf, type Variant } from "./http-values.ts";
import { NEVER, NOW, Pollable } from "./poll.ts";
import { Once, Resource, type Result, refuse } from "./resource.ts";

/** A client's side of `wasi:http`. */

const QUIET_MS_MAX = 86_400_000;

/** No user-info, and nothing that would end the authority early: the host is what it seems to be. */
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

/** The agent has one limit on how long nothing may move. It gets the longest of these. */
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

/** The request leaves once its body is finished. */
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
    quietMsMax:
      firstByte || betweenBytes ? Math.min(Math.max(...timeoutsMs), QUIET_MS_MAX) : undefined,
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
      this.#state = explained(error);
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
    return { tag: "err", val: explained(error) };
  }
}

export class IncomingResponse extends Resource {
  readonly #note: Note;
  readonly #pipe: Once<Pipe>;

  constructor(note: Note, pipe: Pipe) {
    super();
    this.#note = note;
    this.#pipe = new Once(pipe);
  }

  status(): number {
    return this.#note.status ?? 0;
  }

  headers(): Fields {
    return receivedFields(this.#note.headers);
  }

  consume(): IncomingBody {
    const pipe = this.#pipe.take();
    return new IncomingBody(pipe, () => pipe.close());
  }

  protected drop(): void {
    this.#pipe.left?.close();
  }
}
