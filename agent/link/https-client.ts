import type { IncomingMessage } from "node:http";
import { Agent, type AgentOptions, request } from "node:https";
import { DunlinError, type ErrorCode } from "../../core/model/errors.ts";
import { bareHost } from "../../core/model/hosts.ts";
import { KiB } from "../../core/model/resources.ts";
import { SERVER_NAME } from "../../core/protocol/enrolment.ts";

const STALL_MS_MAX = 60_000;
const REPLY_BYTES_MAX = 64 * KiB;

export interface Call {
  method: "GET" | "POST" | "PATCH";
  path: string;
  headers?: Record<string, string>;
  body?: Uint8Array | string;
  signal: AbortSignal;
}

/** Whether the link or the orchestrator's own trouble, and not a refusal, ended a call. */
export function mayPass(error: unknown): boolean {
  return !(error instanceof DunlinError) || error.retryable || error.code === "InternalError";
}

/** Calls the orchestrator's HTTPS port for agents. */
export class HttpsClient {
  readonly #url: URL;
  readonly #tls: AgentOptions;
  readonly #agent: Agent;

  constructor(url: string, tls: Pick<AgentOptions, "ca" | "cert" | "key" | "rejectUnauthorized">) {
    this.#url = new URL(url);
    this.#tls = { ...tls, servername: SERVER_NAME };
    this.#agent = new Agent({ ...this.#tls, keepAlive: true });
  }

  /** @throws the orchestrator's {@link DunlinError} if it refuses. */
  async call({ method, path, headers, body, signal }: Call): Promise<IncomingMessage> {
    const address = {
      host: bareHost(this.#url.hostname),
      port: this.#url.port,
      agent: this.#agent,
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const outgoing = request(
        { ...this.#tls, ...address, method, path, headers, signal },
        resolve,
      );
      outgoing.setTimeout(STALL_MS_MAX, () =>
        outgoing.destroy(new Error("the connection stalled")),
      );
      outgoing.on("error", reject).end(body);
    });
    if ((response.statusCode ?? 0) < 300) return response;
    const refusal = await readJson<{ Code: ErrorCode; Message: string; Hint: string }>(response);
    throw new DunlinError(refusal.Code, refusal.Message, refusal.Hint);
  }

  async json<T>(call: Call): Promise<T> {
    return readJson(await this.call(call));
  }

  close(): void {
    this.#agent.destroy();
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
