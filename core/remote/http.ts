import {
  type ClientRequest,
  type IncomingHttpHeaders,
  type IncomingMessage,
  request as plainRequest,
} from "node:http";
import { request as secureRequest } from "node:https";
import { isIP } from "node:net";
import { formatDuration } from "../base/duration.ts";
import { codeOf, messageOf } from "../base/errors.ts";
import { RunError } from "../base/failure.ts";
import type { Chunks } from "../base/frames.ts";
import { bareHost } from "../base/hosts.ts";
import { formatBytes, KiB } from "../base/units.ts";
import type { Destination } from "../model/net/domains.ts";
import { leadsToLoopback, ON_BEHALF_OF_A_JOB } from "../platform/local-api.ts";
import { VERSION } from "../platform/package.ts";
import { abortable } from "../platform/promises.ts";
import { resolveBehindProxy, resolveHost } from "./names.ts";
import { type Agents, DIRECT, type Outbound } from "./outbound.ts";
import { brokenTransfer, UntrustedCertificate } from "./refusals.ts";
import { ProxyError, proxyRefusal, requestVia, unreachableProxy } from "./tunnel.ts";

export const DEFAULT_STALL_MS = 30_000;
/** Each repeat of an upload may stall for twice as long, up to this multiple. */
export const STALL_FACTOR_MAX = 16;

/** Writes start small enough to show progress at a kilobyte a second, and grow while they are quick. */
const WRITE_BYTES = { min: 16 * KiB, max: 256 * KiB };
const QUICK_WRITE_MS = 20;

const CUT: ReadonlySet<unknown> = new Set(["ECONNRESET", "EPIPE"]);
const UNREACHABLE: ReadonlySet<unknown> = new Set([
  "ECONNREFUSED",
  "ENETUNREACH",
  "EHOSTUNREACH",
  "EADDRNOTAVAIL",
  "EAFNOSUPPORT",
]);

export type Headers = Record<string, string>;

/** A request body, which may be read more than once. Each chunk is sent before the next is read. */
export interface Body {
  size?: number;
  read(): Chunks;
}

export interface Request {
  method: string;
  url: URL;
  headers?: Headers;
  body?: Body;
  /** A multiplier for the stall timeout. */
  stallFactor?: number;
  /** Prevents a resend when a kept-alive connection is cut, since the server may have acted already. */
  sendsOnce?: boolean;
  signal: AbortSignal;
}

/** A reply, whose body must be read or discarded. */
export interface Reply {
  url: URL;
  status: number;
  headers: IncomingHttpHeaders;
  /** The headers in their original order and case. */
  rawHeaders: [string, string][];
  body: AsyncIterable<Uint8Array>;
  /** Trailers are available once the body has been read. */
  trailer(name: string): string | undefined;
  discard(): void;
}

export interface HttpOptions {
  /** How long a transfer may make no progress in either direction. */
  stallMs: number;
  /** Checks every address that a host resolves to, before any is dialled. @throws to refuse. */
  vet?(host: string, addresses: string[]): void;
  /** Called with the size of each body chunk that is sent or received. */
  onBytes?(bytes: number): void;
  outbound?: Outbound;
  /** The agents for HTTPS, in place of those of `outbound`. */
  agents?: Agents;
}

/** How one request gets to its server: to one of its addresses, or by its name through a proxy. */
interface Route {
  host: string;
  proxy?: URL;
  outbound: Outbound;
  agents: Agents;
}

export function destinationOf(url: URL): Destination {
  const port = Number(url.port || (url.protocol === "http:" ? 80 : 443));
  return { host: bareHost(url.hostname), port };
}

export function bytesBody(bytes: Uint8Array): Body {
  return { size: bytes.length, read: () => [bytes] };
}

export function textBody(text: string): Body {
  return bytesBody(Buffer.from(text));
}

export function headerListOf(flat: string[]): [string, string][] {
  return flat.flatMap((name, at): [string, string][] =>
    at % 2 === 0 ? [[name, flat[at + 1] ?? ""]] : [],
  );
}

/** Calls servers outside the fleet. It follows no redirect, and throws only `RunError`s of its own. */
export class Http {
  readonly #options: HttpOptions;

  constructor(options: HttpOptions) {
    this.#options = options;
  }

  /** A client like this one that trusts only those CAs, given in PEM. */
  trusting(ca: string): Http {
    const { outbound = DIRECT } = this.#options;
    return new Http({ ...this.#options, agents: outbound.agentsWith({ ca }) });
  }

  async send(request: Request): Promise<Reply> {
    const { onBytes } = this.#options;
    if (!onBytes) return this.#dial(request);
    async function* counted(chunks: Chunks): AsyncGenerator<Uint8Array> {
      for await (const chunk of chunks) {
        onBytes?.(chunk.length);
        yield chunk;
      }
    }
    const { body } = request;
    const reply = await this.#dial({
      ...request,
      body: body && { ...body, read: () => counted(body.read()) },
    });
    return { ...reply, body: counted(reply.body) };
  }

  /** Without a proxy, the vetted address itself is dialled, so DNS rebinding can't bypass the check. */
  async #dial(request: Request): Promise<Reply> {
    const { url, signal, stallFactor = 1 } = request;
    const { vet, stallMs, outbound = DIRECT, agents = outbound.agents } = this.#options;
    const { host, port } = destinationOf(url);
    const proxy = outbound.proxyFor({ host, port }, { isPlain: url.protocol === "http:" });
    const addresses = proxy ? [host] : await resolveHost(host, signal);
    vet?.(host, proxy ? await resolveBehindProxy(host, signal) : addresses);
    const marked = { ...request, headers: { ...request.headers, ...ON_BEHALF_OF_A_JOB } };
    for (let next = 0; ; ) {
      signal.throwIfAborted();
      const route = { host: addresses[next] ?? "", proxy, outbound, agents };
      // Only a job's requests are vetted, and coming from this machine must give them no rights.
      const isLocalCall = vet !== undefined && leadsToLoopback(route.host);
      const exchange = new Exchange(isLocalCall ? marked : request, route, stallMs * stallFactor);
      try {
        return await exchange.reply;
      } catch (error) {
        const triesNext = UNREACHABLE.has(codeOf(error)) && ++next < addresses.length;
        if (!triesNext && !exchange.wasStaleConnection(error)) throw exchange.explain(error);
      }
    }
  }
}

/** One request and its reply, ended early by the signal or by a stall. */
class Exchange {
  readonly reply: Promise<Reply>;
  readonly #request: Request;
  readonly #outgoing: ClientRequest;
  /** The proxy that forwards a plain HTTP request, for which there is no tunnel. */
  readonly #relay: URL | undefined;
  readonly #stall: ReturnType<typeof setTimeout>;
  /** Aborts with the reason why this side ended the exchange. */
  readonly #aborter = new AbortController();
  readonly #onAbort = (): void => this.#abort(this.#request.signal.reason);
  #incoming: IncomingMessage | undefined;

  constructor(request: Request, route: Route, stallMs: number) {
    const { url, body, signal } = request;
    this.#request = request;
    this.#relay = url.protocol === "http:" ? route.proxy : undefined;
    this.#outgoing = startRequest(request, route);
    this.#stall = setTimeout(() => this.#abort(stalled(url, stallMs)), stallMs);
    signal.addEventListener("abort", this.#onAbort);

    const response = new Promise<IncomingMessage>((resolve, reject) => {
      this.#outgoing.on("error", reject).on("response", (incoming) => {
        if (this.#relay && incoming.statusCode === 407)
          reject(proxyRefusal(this.#relay, incoming.statusCode, url.host));
        else resolve(incoming);
      });
    });
    this.reply = abortable(response, this.#aborter.signal).then(
      (incoming) => this.#replyOf(incoming),
      (error: unknown) => {
        this.#close();
        throw error;
      },
    );
    this.#write(body).catch((error: unknown) => this.#abort(error));
  }

  /** Whether the server closed a kept-alive connection just as it was reused. */
  wasStaleConnection(error: unknown): boolean {
    return !this.#request.sendsOnce && this.#outgoing.reusedSocket && CUT.has(codeOf(error));
  }

  explain(error: unknown): unknown {
    const { aborted, reason } = this.#aborter.signal;
    if (aborted) return reason;
    if (error instanceof ProxyError) return error;
    if (this.#relay && UNREACHABLE.has(codeOf(error))) return unreachableProxy(this.#relay, error);
    if (codeOf(error) === "EPROTO")
      return brokenTransfer(this.#request.url, "it does not speak TLS there", error);
    if (/CERT|UNABLE_TO_VERIFY/.test(codeOf(error) ?? "")) {
      const message = `The certificate of ${this.#request.url.host} is not trusted: ${messageOf(error)}`;
      const hint =
        "Check the clock. For a CA of your own, name its file in NODE_EXTRA_CA_CERTS, or an agent's --extra-ca.";
      return new UntrustedCertificate(message, hint);
    }
    const problem = CUT.has(codeOf(error)) ? "the connection was cut" : messageOf(error);
    return brokenTransfer(this.#request.url, problem, error);
  }

  async #write(body: Body | undefined): Promise<void> {
    const outgoing = this.#outgoing;
    let writeBytes = WRITE_BYTES.min;
    for await (const chunk of body?.read() ?? []) {
      for (let rest = chunk; rest.length > 0; ) {
        if (outgoing.destroyed) return;
        const startMs = performance.now();
        await written(outgoing, rest.subarray(0, writeBytes));
        this.#stall.refresh();
        rest = rest.subarray(writeBytes);
        const isQuick = performance.now() - startMs < QUICK_WRITE_MS;
        writeBytes = isQuick ? Math.min(2 * writeBytes, WRITE_BYTES.max) : WRITE_BYTES.min;
      }
    }
    outgoing.end();
  }

  #replyOf(incoming: IncomingMessage): Reply {
    this.#incoming = incoming.on("error", () => {});
    this.#stall.refresh();
    return {
      url: this.#request.url,
      status: incoming.statusCode ?? 0,
      headers: incoming.headers,
      rawHeaders: headerListOf(incoming.rawHeaders),
      body: this.#read(incoming),
      trailer: (name) => incoming.trailers?.[name],
      discard: () => this.#close(),
    };
  }

  async *#read(incoming: IncomingMessage): AsyncGenerator<Uint8Array> {
    try {
      for await (const chunk of incoming) {
        this.#stall.refresh();
        yield chunk as Buffer;
      }
      if (!incoming.complete || this.#aborter.signal.aborted) throw new Error("it was cut short");
    } catch (error) {
      // The bytes that arrived before the cut are valid, but the iterator drops them.
      const rest = this.#aborter.signal.aborted ? null : (incoming.read() as Buffer | null);
      if (rest) yield rest;
      throw this.explain(error);
    } finally {
      this.#close();
    }
  }

  #abort(reason: unknown): void {
    this.#aborter.abort(reason);
    this.#close();
    this.#incoming?.destroy();
  }

  /** The connection is reused only if both the request and the reply are complete. */
  #close(): void {
    clearTimeout(this.#stall);
    this.#request.signal.removeEventListener("abort", this.#onAbort);
    if (this.#incoming?.complete && this.#outgoing.writableEnded) this.#incoming.resume();
    else this.#outgoing.destroy();
  }
}

function startRequest({ method, url, headers, body }: Request, route: Route): ClientRequest {
  const { host, proxy, outbound, agents } = route;
  const { host: name, port } = destinationOf(url);
  const path = url.pathname + url.search;
  const options = {
    method,
    headers: {
      host: url.host,
      "user-agent": `dunlin/${VERSION}`,
      ...(body?.size !== undefined && { "content-length": String(body.size) }),
      ...headers,
    },
  };
  if (url.protocol === "http:") {
    return proxy
      ? requestVia(proxy, { ...options, ...outbound.trust, path: url.origin + path })
      : plainRequest({ ...options, host, port, path });
  }
  const agent = proxy ? agents.tunnelling : agents.direct;
  const serverName = !isIP(name) && { servername: name };
  return secureRequest({ ...options, host, port, path, agent, ...serverName });
}

function written(outgoing: ClientRequest, bytes: Uint8Array): Promise<void> {
  return new Promise((resolve) => {
    // A write that waits for a connection is never called back if none comes.
    const done = (): void => {
      outgoing.off("close", done);
      resolve();
    };
    outgoing.once("close", done).write(bytes, done);
  });
}

function stalled(url: URL, stallMs: number): RunError {
  return new RunError(
    "TransferStalled",
    `The transfer with ${url.host} stalled: nothing moved for ${formatDuration(stallMs)}`,
    "Check the server, and the link to it. If it is only slow, raise --stall-timeout.",
  );
}

export async function readBytes(reply: Reply, bytesMax: number): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of reply.body) {
    size += chunk.length;
    if (size > bytesMax)
      throw brokenTransfer(reply.url, `its answer is longer than ${formatBytes(bytesMax)}`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks, size);
}
