import { existsSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { connect, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { codeOf, messageOf } from "../../../core/base/errors.ts";
import { mentionsFullDisk, RunError } from "../../../core/base/failure.ts";
import { abortable } from "../../../core/platform/promises.ts";

/** The API version that this code uses. A daemon that has dropped it is asked in its oldest. */
const API_MINOR = 41;
export const ANSWER_MS_MAX = 120_000;

export interface Call {
  query?: Record<string, string>;
  headers?: Record<string, string>;
  body?: unknown;
  /** Without a signal, the call times out after two minutes. */
  signal?: AbortSignal;
}

type StreamingCall = Call & { signal: AbortSignal };

/** One progress line of a pull or an import. */
export interface Step {
  id?: string;
  status?: string;
  progressDetail?: { current?: number; total?: number } | null;
  errorDetail?: { message?: string };
  /** Deprecated since API 1.48. */
  error?: string;
}

interface VersionReply {
  Version?: string;
  ApiVersion: string;
  MinAPIVersion?: string;
  Arch: string;
  Components?: { Name: string }[];
}

export interface DaemonIdentity {
  architecture: string;
  isPodman: boolean;
  version?: string;
}

export interface ImageInfo {
  Id: string;
  Os?: string;
  Architecture?: string;
  Size?: number;
  RepoTags?: string[] | null;
  RepoDigests?: string[] | null;
}

export class DockerRefusal extends RunError {
  readonly status: number;
  readonly detail: string;

  constructor(status: number, detail: string) {
    const isFull = mentionsFullDisk(detail);
    const hint = isFull ? "Remove images that are not needed." : "See Docker's log on the node.";
    super(isFull ? "DiskFull" : "NodeError", `Docker answered: ${detail}`, hint);
    this.status = status;
    this.detail = detail;
  }
}

export function unlessGone<T>(call: Promise<T>): Promise<T | undefined> {
  return call.catch((error: unknown) => {
    if (error instanceof DockerRefusal && error.status === 404) return undefined;
    throw error;
  });
}

export function describeImage(api: DockerApi, name: string): Promise<ImageInfo | undefined> {
  return unlessGone(api.json<ImageInfo>("GET", `/images/${name}/json`));
}

export function dockerFault(message: string): RunError {
  return new RunError("NodeError", message, "See Docker's log.");
}

function lostDocker(error: unknown): RunError {
  if (error instanceof RunError) return error;
  const message = `The agent lost its connection to Docker (${codeOf(error) ?? messageOf(error)})`;
  const hint = "Check whether Docker was restarted, and see its log.";
  return Object.assign(new RunError("NodeError", message, hint), { cause: error });
}

/** A client of Docker's or Podman's Engine API on a Unix socket. */
export class DockerApi {
  readonly #candidates: readonly string[];
  #prefix = "";

  /** The first socket that exists is used. */
  constructor(candidates: readonly string[]) {
    this.#candidates = candidates;
  }

  get #socketToDial(): string {
    return this.socketPath ?? this.#candidates[0] ?? "";
  }

  get socketPath(): string | undefined {
    return this.#candidates.find((path) => existsSync(path));
  }

  /** Negotiates the API version, and returns the daemon's identity. */
  async negotiate(signal: AbortSignal): Promise<DaemonIdentity> {
    this.#prefix = "";
    const reply = await this.json<VersionReply>("GET", "/version", { signal });
    const { Version: version, ApiVersion, MinAPIVersion = "", Arch, Components = [] } = reply;
    const [newest = 0, oldest = 0] = [ApiVersion, MinAPIVersion].map(
      (each) => Number(each.split(".")[1]) || 0,
    );
    this.#prefix = `/v1.${Math.min(newest, Math.max(API_MINOR, oldest))}`;
    const isPodman = Components.some(({ Name }) => Name.includes("Podman"));
    return { architecture: Arch, isPodman, version };
  }

  async json<T = undefined>(method: string, path: string, call: Call = {}): Promise<T> {
    const signal = call.signal ?? AbortSignal.timeout(ANSWER_MS_MAX);
    const body = await text(await this.stream(method, path, { ...call, signal })).catch((error) => {
      throw call.signal?.aborted ? signal.reason : lostDocker(error);
    });
    return (body.trim() === "" ? undefined : parse(body)) as T;
  }

  async *chunks(method: string, path: string, call: StreamingCall): AsyncGenerator<Buffer> {
    try {
      yield* await this.stream(method, path, call);
    } catch (error) {
      call.signal.throwIfAborted();
      throw lostDocker(error);
    }
    // Some runtimes end an aborted response without an error.
    call.signal.throwIfAborted();
  }

  /** Streams a response that has one JSON value on each line. */
  async *lines<T>(method: string, path: string, call: StreamingCall): AsyncGenerator<T> {
    const input = Readable.from(this.chunks(method, path, call));
    try {
      for await (const line of createInterface({ input })) if (line.trim()) yield parse(line) as T;
    } finally {
      input.destroy();
    }
  }

  /** @throws a {@link DockerRefusal} also for an error that comes after the status 200. */
  async *steps(path: string, call: StreamingCall): AsyncGenerator<Step> {
    for await (const step of this.lines<Step>("POST", path, call)) {
      const detail = step.errorDetail?.message || step.error;
      if (detail) throw new DockerRefusal(200, detail);
      yield step;
    }
  }

  /** @throws a {@link DockerRefusal} for any status but 2xx and 304 (already in that state). */
  async stream(method: string, path: string, call: StreamingCall): Promise<IncomingMessage> {
    const { query, headers, body, signal } = call;
    signal.throwIfAborted();
    const isJson = body !== undefined && !(body instanceof Uint8Array);
    const outgoing = request({
      socketPath: this.#socketToDial,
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
    if (status < 300 || status === 304) return response;
    const detail = messageIn(await text(response).catch(messageOf));
    throw new DockerRefusal(status, detail || `status ${status}`);
  }

  /** Upgrades a call to a raw stream. It avoids `node:http`, whose upgrades differ by runtime. */
  async hijack(path: string, signal: AbortSignal): Promise<Socket> {
    const socket = connect({ path: this.#socketToDial });
    const answered = new Promise<string>((resolve, reject) => {
      let head = "";
      const onData = (chunk: Buffer): void => {
        head += chunk.toString("latin1");
        if (!head.includes("\r\n\r\n")) return;
        socket.off("data", onData).resume();
        resolve(head);
      };
      socket.on("data", onData).on("error", reject);
      socket.on("close", () => reject(new Error("Docker closed it")));
      socket.setTimeout(ANSWER_MS_MAX, () => reject(new Error("Docker did not answer")));
    });
    socket.write(
      `POST ${this.#prefix}${path} HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n`,
    );
    try {
      const [, status = "", detail = ""] =
        /^\S+ (\d+) (.*)/.exec(await abortable(answered, signal)) ?? [];
      if (status === "101" || status === "200") return socket;
      throw new DockerRefusal(Number(status), detail);
    } catch (error) {
      socket.destroy();
      throw signal.aborted ? signal.reason : lostDocker(error);
    }
  }
}

function parse(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch {
    const message = `Docker's answer is not JSON: ${body.slice(0, 100)}`;
    throw new RunError("NodeError", message, "Check that the socket is Docker's or Podman's.");
  }
}

function messageIn(body: string): string {
  try {
    return (JSON.parse(body) as { message?: string }).message ?? body.trim();
  } catch {
    return body.trim();
  }
}
