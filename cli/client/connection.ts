import { Agent as HttpAgent, request as httpRequest, type IncomingMessage } from "node:http";
import { Agent as HttpsAgent, request as httpsRequest } from "node:https";
import { type Duplex, Readable } from "node:stream";
import type { ErrorBody, Listing } from "../../core/api/replies/index.ts";
import { codeOf, DunlinError, invalid, messageOf } from "../../core/base/errors.ts";
import { retryRequest } from "./retry.ts";
import { chunksUnlessSilent, SilenceError, withSilenceTimeout } from "./silence.ts";

export type Query = Record<string, string | number | boolean | string[] | undefined>;

export interface ConnectionOptions {
  /** The namespace of every request. */
  namespace?: string;
  /** The job version that requests refer to; by default the latest. */
  jobVersion?: number;
  token?: string;
  /** The CA to trust, in PEM, or a function that reads it. */
  ca?: string | (() => Promise<string>);
  /** How long the orchestrator may be silent while a reply is due; 30 s by default. */
  timeoutMs?: number;
}

export interface Content {
  headers?: Record<string, string>;
  body?: Uint8Array | Readable;
  /** A status other than 200 that also counts as success. */
  alsoStatus?: number;
  /** Whether the request is idempotent, and so safe to retry. */
  isRepeatable?: boolean;
  /** Whether a reply says that a part of the work failed for now. The last such reply is returned. */
  isUnfinished?(reply: unknown): boolean;
  /** Extra time that the reply may take to begin. */
  graceMs?: number;
  signal?: AbortSignal;
  onSent?(bytes: number, totalBytes: number): void;
}

const PAGE_SIZE_MAX = 1000;
const TRIES_MAX = 5;
/** A try that timed out has already taken long, so fewer are made. */
const SILENT_TRIES_MAX = 2;
const DEFAULT_TIMEOUT_MS = 30_000;
/** Written bytes may still be in transit, so the timeout allows for a link of 32 kbit/s. */
const UPLOAD_BYTES_PER_MS_MIN = 4;
const BACKOFF = { firstMs: 250, maxMs: 2000 };
const CHUNK_BYTES = 256 * 1024;

/** A server or a proxy may close a connection after five idle seconds, and the client must do so first. */
const IDLE_MS_MAX = 4000;

const NO_WEBSOCKET = new DunlinError(
  "BadRequest",
  "The request for a websocket reached the orchestrator as a plain request",
  "Have the proxy in front of the API pass on the headers Upgrade and Connection.",
);

const UNFINISHED = new DunlinError("ServiceUnavailable", "The request is not finished", "");

/** Calls the API with `node:http`, since Node's `fetch` aborts a log that is idle for five minutes. */
export class ApiConnection {
  readonly base: URL;
  readonly #scope: Query;
  readonly #authorization: Record<string, string>;
  readonly #timeoutMs: number;
  readonly #ca: ConnectionOptions["ca"];
  /** An idle connection may have died unnoticed, so only a request that can be retried uses these. */
  readonly #pool: HttpAgent;

  constructor(
    url: string,
    { namespace, jobVersion, token, ca, timeoutMs = DEFAULT_TIMEOUT_MS }: ConnectionOptions = {},
  ) {
    const full = url.includes("://") ? url : `http://${url}`;
    if (!/^https?:\/\//.test(full) || !URL.canParse(full))
      throw invalid(`${url} is not the API's address`, "Write it like http://127.0.0.1:1234.");
    const bearer = token?.trim();
    if (bearer && !/^[\w.-]+$/.test(bearer))
      throw invalid(
        "The API token is malformed",
        "Copy all of what `dunlin token create` prints; it starts with dunlin_.",
      );
    this.base = new URL(full);
    this.#scope = { namespace, job_version: jobVersion };
    this.#authorization = bearer ? { Authorization: `Bearer ${bearer}` } : {};
    this.#ca = ca;
    this.#timeoutMs = timeoutMs;
    const Agent = this.base.protocol === "https:" ? HttpsAgent : HttpAgent;
    this.#pool = new Agent({ keepAlive: true, timeout: IDLE_MS_MAX });
  }

  url(path: string, query: Query = {}): URL {
    const url = new URL(path.startsWith("/") ? path : `/api/v1/orchestrator/${path}`, this.base);
    for (const [name, values] of Object.entries({ ...this.#scope, ...query })) {
      for (const value of [values ?? []].flat()) url.searchParams.append(name, String(value));
    }
    return url;
  }

  json<T>(method: string, path: string, query: Query = {}, content?: Content): Promise<T> {
    const isRepeatable = method === "GET" || content?.isRepeatable;
    let wasReached = false;
    const shouldRetry = (error: unknown, failures: number): boolean => {
      if (!isRepeatable || !(error instanceof DunlinError) || !error.retryable) return false;
      // If the server was never reached, a wrong address is more likely than an outage.
      wasReached ||= !["ECONNREFUSED", "ENOTFOUND", "EPROTO"].includes(codeOf(error.cause) ?? "");
      return (
        wasReached && failures < (error instanceof SilenceError ? SILENT_TRIES_MAX : TRIES_MAX)
      );
    };
    let tries = 0;
    return retryRequest({ backoff: BACKOFF, shouldRetry }, async () => {
      tries++;
      const response = await this.send(method, this.url(path, query), { ...content, isRepeatable });
      const reply = await this.#readJson<T>(response);
      if (tries < TRIES_MAX && content?.isUnfinished?.(reply)) throw UNFINISHED;
      return reply;
    });
  }

  submit<T>(method: string, path: string, fields: object): Promise<T> {
    return this.json(method, path, {}, { body: Buffer.from(JSON.stringify(fields)) });
  }

  /** The items of a listing's pages. */
  items<Item>(path: string, query: Query = {}, limit = 0): Promise<Item[]> {
    return this.pages(path, query, limit, (page: Listing<Item>) => page.Items);
  }

  /** The items of a listing that has only one page. */
  async unpaged<Item>(path: string, query?: Query, content?: Content): Promise<Item[]> {
    return (await this.json<Listing<Item>>("GET", path, query, content)).Items;
  }

  /** Collects the items of a paged listing. A `limit` of 0 collects them all. */
  async pages<Page extends { NextToken: string }, Item>(
    path: string,
    query: Query,
    limit: number,
    itemsOf: (page: Page) => Item[],
    content?: Content,
  ): Promise<Item[]> {
    const wanted = limit || Number.POSITIVE_INFINITY;
    const items: Item[] = [];
    let token: string | undefined;
    do {
      const size = Math.min(wanted - items.length, PAGE_SIZE_MAX);
      const page: Page = await this.json(
        "GET",
        path,
        { ...query, limit: size, next_token: token },
        content,
      );
      items.push(...itemsOf(page));
      token = page.NextToken;
    } while (token && items.length < wanted);
    return items;
  }

  async send(
    method: string,
    url: URL,
    { headers, body, alsoStatus, graceMs = 0, signal, onSent, isRepeatable }: Content = {},
  ): Promise<IncomingMessage> {
    const request = url.protocol === "https:" ? httpsRequest : httpRequest;
    // Without keep-alive, a server that refuses an upload closes the socket early, and its reply is lost.
    const uploadHeaders = body && {
      Connection: "keep-alive",
      ...(body instanceof Uint8Array && { "Content-Length": body.length }),
    };
    const options = {
      method,
      headers: { ...this.#authorization, ...uploadHeaders, ...headers },
      agent: isRepeatable ? this.#pool : false,
      signal,
      ca: await this.#trustedCa(),
    };
    const outgoing = request(url, options);
    // A followed log may be idle for long, so only TCP keep-alive can detect a dead link.
    outgoing.on("socket", (socket) => socket.setKeepAlive?.(true, DEFAULT_TIMEOUT_MS));
    const responded = new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on("response", resolve).on("error", reject);
      if (body instanceof Readable)
        body.on("error", (error) => outgoing.destroy(error)).pipe(outgoing);
      else if (body && onSent)
        Readable.from(chunksOf(body, onSent), { objectMode: false }).pipe(outgoing);
      else outgoing.end(body);
    }).catch((error: unknown) => {
      throw explainUnreachable(url, error);
    });
    const uploadMs = body instanceof Uint8Array ? body.length / UPLOAD_BYTES_PER_MS_MIN : 0;
    const timeoutMs = this.#timeoutMs + graceMs + uploadMs;
    const response = await withSilenceTimeout(responded, url.origin, timeoutMs, () =>
      outgoing.destroy(),
    );
    if (response.statusCode === 200 || response.statusCode === alsoStatus) return response;
    const refusal = await this.#refusalOf(response);
    if (body instanceof Readable) response.socket?.destroy();
    throw refusal;
  }

  async dialTunnel(url: URL): Promise<Duplex> {
    const { dialTunnel } = await import("../../core/remote/tunnel-stream.ts");
    const ca = await this.#trustedCa();
    const options = { headers: this.#authorization, ca, handshakeTimeout: this.#timeoutMs };
    const refusalOf = async (response: IncomingMessage): Promise<DunlinError> =>
      response.statusCode === 200 ? NO_WEBSOCKET : this.#refusalOf(response);
    return dialTunnel(url, { options, refusalOf }).catch((error: unknown) => {
      throw error instanceof DunlinError ? error : explainUnreachable(url, error);
    });
  }

  async textOf(response: IncomingMessage): Promise<string> {
    const read: Buffer[] = [];
    for await (const chunk of chunksUnlessSilent(response, this.base.origin, this.#timeoutMs))
      read.push(chunk);
    return Buffer.concat(read).toString();
  }

  async #trustedCa(): Promise<string | undefined> {
    return typeof this.#ca === "function" ? this.#ca() : this.#ca;
  }

  async #refusalOf(response: IncomingMessage): Promise<DunlinError> {
    const refusal = await this.#readJson<Partial<ErrorBody>>(response);
    const { Code = "BadRequest", Message, Hint = "", Line, Column = 1 } = refusal;
    return new DunlinError(Code, Message ?? `The server answered ${response.statusCode}`, Hint, {
      place: Line ? { line: Line, column: Column } : undefined,
    });
  }

  async #readJson<T>(response: IncomingMessage): Promise<T> {
    try {
      return JSON.parse(await this.textOf(response)) as T;
    } catch (error) {
      if (error instanceof SilenceError) throw error;
      throw new DunlinError(
        "ServiceUnavailable",
        `The server's reply (status ${response.statusCode}) is incomplete, or is not from Dunlin`,
        "Check the address.",
      );
    }
  }
}

function* chunksOf(
  body: Uint8Array,
  onSent: NonNullable<Content["onSent"]>,
): Generator<Uint8Array> {
  for (let at = 0; at < body.length; at += CHUNK_BYTES) {
    onSent(at, body.length);
    yield body.subarray(at, at + CHUNK_BYTES);
  }
}

function explainUnreachable({ origin }: URL, error: unknown): DunlinError {
  const cause = codeOf(error) ?? messageOf(error);
  if (/CERT|SIGNATURE|ISSUER/i.test(cause)) {
    return new DunlinError(
      "Unauthorized",
      `The certificate of ${origin} is not trusted: ${messageOf(error)}`,
      "Use a host name that the certificate lists, and give its CA: with --api-ca, or in a program as `ca`.",
    );
  }
  const hint =
    cause === "ECONNRESET" || cause === "EPROTO"
      ? "If it is up, check whether the address should start with http:// or https://."
      : "Run this where the orchestrator is, or give its address with --api. `dunlin up` starts a new one.";
  return new DunlinError(
    "ServiceUnavailable",
    `Can't reach an orchestrator at ${origin} (${cause})`,
    hint,
    { cause: error },
  );
}
