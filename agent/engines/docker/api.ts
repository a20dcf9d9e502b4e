import { existsSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { text } from "node:stream/consumers";
import { codeOf, messageOf } from "../../../core/model/errors.ts";
import { RunError } from "../../../core/model/failure.ts";
import { abortable } from "../../../core/platform/promises.ts";

/** The version that this code is written for. A daemon that has dropped it is asked in its oldest. */
const API_MINOR = 41;
const ANSWER_MS_MAX = 120_000;

export interface Call {
  query?: Record<string, string>;
  headers?: Record<string, string>;
  body?: unknown;
  /** Without one, the daemon has two minutes. */
  signal?: AbortSignal;
}

export class DockerRefusal extends RunError {
  readonly status: number;
  readonly said: string;

  constructor(status: number, said: string) {
    super("NodeError", `Docker answered: ${said}`, "See Docker's log on the node.");
    this.status = status;
    this.said = said;
  }
}

export function unlessGone<T>(call: Promise<T>): Promise<T | undefined> {
  return call.catch((error: unknown) => {
    if (error instanceof DockerRefusal && error.status === 404) return undefined;
    throw error;
  });
}

export function lostDocker(error: unknown): RunError {
  if (error instanceof RunError) return error;
  const message = `The agent lost its connection to Docker (${codeOf(error) ?? messageOf(error)})`;
  return new RunError("NodeError", message, "See whether Docker was restarted, and its log.");
}

/** The Engine API on a Unix socket, Docker's or Podman's. */
export class DockerApi {
  readonly #candidates: readonly string[];
  #prefix = "";

  /** The first socket that exists is used. */
  constructor(candidates: readonly string[]) {
    this.#candidates = candidates;
  }

  get socketPath(): string | undefined {
    return this.#candidates.find((path) => existsSync(path));
  }

  /** Settles which version of the API to speak, and says what the daemon is. */
  async greet(signal: AbortSignal): Promise<{ architecture: string; isPodman: boolean }> {
    this.#prefix = "";
    const {
      ApiVersion,
      MinAPIVersion = "",
      Arch,
      Components = [],
    } = await this.json<{
      ApiVersion: string;
      MinAPIVersion?: string;
      Arch: string;
      Components?: { Name: string }[];
    }>("GET", "/version", { signal });
    const [newest = 0, oldest = 0] = [ApiVersion, MinAPIVersion].map(
      (each) => Number(each.split(".")[1]) || 0,
    );
    this.#prefix = `/v1.${Math.min(newest, Math.max(API_MINOR, oldest))}`;
    return { architecture: Arch, isPodman: Components.some(({ Name }) => Name.includes("Podman")) };
  }

  async json<T = undefined>(method: string, path: string, call: Call = {}): Promise<T> {
    const signal = call.signal ?? AbortSignal.timeout(ANSWER_MS_MAX);
    const body = await text(await this.stream(method, path, { ...call, signal })).catch((error) => {
      throw call.signal?.aborted ? signal.reason : lostDocker(error);
    });
    return (body.trim() === "" ? undefined : JSON.parse(body)) as T;
  }

  /** @throws a {@link DockerRefusal} for any status from 400 on. */
  async stream(
    method: string,
    path: string,
    call: Call & { signal: AbortSignal },
  ): Promise<IncomingMessage> {
    const { query, headers, body, signal } = call;
    signal.throwIfAborted();
    const isJson = body !== undefined && !(body instanceof Uint8Array);
    const outgoing = request({
      socketPath: this.socketPath ?? this.#candidates[0],
      method,
      path: `${this.#prefix}${path}${query ? `?${new URLSearchParams(query)}` : ""}`,
      headers: {
        host: "docker",
        ...(isJson && { "content-type": "application/json" }),
        ...headers,
      },
      agent: false,
    });
    const onAbort = (): void => void outgoing.destroy();
    signal.addEventListener("abort", onAbort);
    const forget = (): void => signal.removeEventListener("abort", onAbort);
    const answered = new Promise<IncomingMessage>((resolve, reject) => {
      outgoing
        .on("response", resolve)
        .on("error", reject)
        .end(isJson ? JSON.stringify(body) : body);
    });
    const response = await abortable(answered, signal).catch((error: unknown) => {
      forget();
      throw signal.aborted && signal.reason instanceof RunError ? signal.reason : lostDocker(error);
    });
    response.once("close", forget);
    const status = response.statusCode ?? 0;
    if (status < 400) return response;
    throw new DockerRefusal(status, messageIn(await text(response).catch(messageOf)));
  }
}

function messageIn(body: string): string {
  try {
    return String((JSON.parse(body) as { message: unknown }).message);
  } catch {
    return body.trim();
  }
}
