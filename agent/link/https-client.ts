import type { IncomingMessage } from "node:http";
import { type Agent, type AgentOptions, request } from "node:https";
import type { ErrorBody } from "../../core/api/error-body.ts";
import { DunlinError, ERROR_CODES } from "../../core/base/errors.ts";
import { bareHost } from "../../core/base/hosts.ts";
import { KiB } from "../../core/base/units.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { abortable } from "../../core/platform/promises.ts";
import { SERVER_NAME } from "../../core/protocol/enrolment.ts";
import { DIRECT, type Outbound } from "../../core/remote/outbound.ts";
import type { TunnelStream } from "../../core/remote/tunnel-stream.ts";

const STALL_MS_MAX = 60_000;
/** A kept connection may be dead, and the orchestrator repeats its request for a tunnel after 13 s. */
const HANDSHAKE_MS_MAX = 12_000;
/** Large enough for all of a job's secrets. */
const REPLY_BYTES_MAX = 1024 * KiB;

type Tls = Pick<AgentOptions, "ca" | "cert" | "key" | "rejectUnauthorized">;

export interface Call {
  method: "GET" | "POST" | "PATCH";
  path: string;
  headers?: Record<string, string>;
  body?: Uint8Array | string;
  signal: AbortSignal;
}

/** True for a network error or a fault of the orchestrator, and false for a refusal. */
export function isRetryable(error: unknown): boolean {
  return !(error instanceof DunlinError) || error.retryable || error.code === "InternalError";
}

/** Calls the orchestrator's HTTPS port for agents. */
export class HttpsClient {
  onUnauthorized: (() => void) | undefined;
  readonly #outbound: Outbound;
  /** The first URL is used. The list rotates when that URL does not answer. */
  #urls: string[];
  #tls: AgentOptions;
  #agent: Agent;

  constructor(url: string | string[], tls: Tls, outbound: Outbound = DIRECT) {
    this.#outbound = outbound;
    this.#urls = [url].flat();
    this.#tls = { ...tls, servername: SERVER_NAME };
    this.#agent = this.#outbound.newAgent({ ...this.#tls, keepAlive: true });
  }

  /** Aborts the calls in progress, because their connections use the old certificate. */
  renew(tls: Tls): void {
    this.close();
    this.#tls = { ...tls, servername: SERVER_NAME };
    this.#agent = this.#outbound.newAgent({ ...this.#tls, keepAlive: true });
  }

  /** Aborts the calls in progress if the leader changed, because a frozen one would never reply. */
  moveTo(urls: string[]): void {
    if (urls[0] !== this.#urls[0]) this.renew(this.#tls);
    this.#urls = urls;
  }

  /** @throws the orchestrator's {@link DunlinError} if it refuses. */
  async call({ method, path, headers, body, signal }: Call): Promise<IncomingMessage> {
    const urls = this.#urls;
    const { hostname, port } = new URL(urls[0] ?? "");
    const address = { host: bareHost(hostname), port, agent: this.#agent };
    const answered = new Promise<IncomingMessage>((resolve, reject) => {
      const outgoing = request(
        { ...this.#tls, ...address, method, path, headers, signal },
        resolve,
      );
      outgoing.setTimeout(STALL_MS_MAX, () =>
        outgoing.destroy(new Error("the connection stalled")),
      );
      outgoing.on("error", reject).end(body);
    });
    // A request ignores the signal while it waits for its tunnel.
    const response = await abortable(answered, signal).catch((error: unknown) => {
      this.#rotate(urls);
      throw error;
    });
    if ((response.statusCode ?? 0) < 300) return response;
    throw await this.#refusalOf(response);
  }

  async dialTunnel(path: string, clock: Clock): Promise<TunnelStream> {
    const { dialTunnel } = await import("../../core/remote/tunnel-stream.ts");
    const options = {
      ...(this.#tls as Tls),
      agent: this.#agent,
      handshakeTimeout: HANDSHAKE_MS_MAX,
    };
    const refusalOf = (response: IncomingMessage): Promise<Error> => this.#refusalOf(response);
    const urls = this.#urls;
    return dialTunnel(new URL(path, urls[0]), { options, clock, refusalOf }).catch(
      (error: unknown) => {
        if (!(error instanceof DunlinError)) this.#rotate(urls);
        throw error;
      },
    );
  }

  async json<T>(call: Call): Promise<T> {
    return readJson(await this.call(call));
  }

  close(): void {
    this.#agent.destroy();
  }

  /** Goes on to the next URL, unless another call that failed has done so. */
  #rotate(tried: string[]): void {
    if (tried === this.#urls) this.#urls = [...tried.slice(1), ...tried.slice(0, 1)];
  }

  async #refusalOf(response: IncomingMessage): Promise<DunlinError> {
    const { Code, Message, Hint, Retryable } = await readJson<ErrorBody>(response);
    if (Code === "Unauthorized") this.onUnauthorized?.();
    // A newer orchestrator may send unknown codes.
    const nearest = Retryable ? "ServiceUnavailable" : "BadRequest";
    return new DunlinError(ERROR_CODES.find((known) => known === Code) ?? nearest, Message, Hint);
  }
}

async function readJson<T>(response: IncomingMessage): Promise<T> {
  let text = "";
  for await (const chunk of response.setEncoding("utf8")) {
    text += chunk;
    if (text.length > REPLY_BYTES_MAX) throw new Error("the reply is too long");
  }
  return JSON.parse(text) as T;
}

/** One call, on a connection of its own. */
export async function callOnce<T>(
  url: string,
  tls: Tls,
  call: Call,
  outbound?: Outbound,
): Promise<T> {
  const https = new HttpsClient(url, tls, outbound);
  return https.json<T>(call).finally(() => https.close());
}
