import { existsSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { connect, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { codeOf, messageOf } from "../../../core/base/errors.ts";
import { RunError, tellsOfFullDisk } from "../../../core/base/failure.ts";
import { abortable } from "../../../core/platform/promises.ts";

/** The version that this code is written for. A daemon that has dropped it is asked in its oldest. */
const API_MINOR = 41;
export const ANSWER_MS_MAX = 120_000;

export interface Call {
  query?: Record<string, string>;
  headers?: Record<string, string>;
  body?: unknown;
  /** Without one, the daemon has two minutes. */
  signal?: AbortSignal;
}

type OpenEnded = Call & { signal: AbortSignal };

/** A line of the answer to a pull or an import. */
export interface Step {
  id?: string;
  status?: string;
  progressDetail?: { current?: number; total?: number } | null;
  errorDetail?: { message?: string };
  /** Deprecated since API 1.48. */
  error?: string;
}

export class DockerRefusal extends RunError {
  readonly status: number;
  readonly said: string;

  constructor(status: number, said: string) {
    const isFull = tellsOfFullDisk(said);
    const hint = isFull ? "Remove images that are not needed." : "See Docker's log on the node.";
    super(isFull ? "DiskFull" : "NodeError", `Docker answered: ${said}`, hint);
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

function lostDocker(error: unknown): RunError {
  if (error instanceof RunError) return error;
  const message = `The agent lost its connection to Docker (${codeOf(error) ?? messageOf(error)})`;
  const hint = "See whether Docker was restarted, and its log.";
  return Object.assign(new RunError("NodeError", message, hint), { cause: error });
}

/** The Engine API on a Unix socket, Docker's or Podman's. */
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

  /** Settles which version of the API to speak, and says what the daemon is. */
  async greet(
    signal: AbortSignal,
  ): Promise<{ architecture: string; isPodman: boolean; version?: string }> {
    this.#prefix = "";
    const {
      Version: version,
      ApiVersion,
      MinAPIVersion = "",
      Arch,
      Components = [],
    } = await this.json<{
      Version?: string;
      ApiVersion: string;
      MinAPIVersion?: string;
      Arch: string;
      Components?: { Name: string }[];
    }>("GET", "/version", { signal });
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

  /** A long answer, as it comes. */
  async *chunks(method: string, path: string, call: OpenEnded): AsyncGenerator<Buffer> {
    try {
      yield* await this.stream(method, path, call);
    } catch (error) {
      call.signal.throwIfAborted();
      throw lostDocker(error);
    }
    // Not every runtime fails an answer that it was told to drop.
    call.signal.throwIfAborted();
  }

  /** A long answer that has one JSON value on each line. */
  async *lines<T>(method: string, path: string, call: OpenEnded): AsyncGenerator<T> {
    for await (const line of linesOf(this.chunks(method, path, call)))
      if (line.trim() !== "") yield parse(line) as T;
  }

  /** @throws a {@link DockerRefusal} also for an error that comes after the status 200. */
  async *steps(path: string, call: OpenEnded): AsyncGenerator<Step> {
    for await (const step of this.lines<Step>("POST", path, call)) {
      const said = step.errorDetail?.message || step.error;
      if (said) throw new DockerRefusal(200, said);
      yield step;
    }
  }

  /** @throws a {@link DockerRefusal} for any status but a success, or the 304 of what is so already. */
  async stream(method: string, path: string, call: OpenEnded): Promise<IncomingMessage> {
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
    const said = messageIn(await text(response).catch(messageOf));
    throw new DockerRefusal(status, said || `status ${status}`);
  }

  /** For a call that turns its connection into a raw stream. By hand, since the runtimes' clients differ there. */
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
      socket.on("close", () => reject(new Error("it hung up")));
      socket.setTimeout(ANSWER_MS_MAX, () => reject(new Error("it did not answer")));
    });
    socket.write(
      `POST ${this.#prefix}${path} HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n`,
    );
    try {
      const [, status = "", said = ""] =
        /^\S+ (\d+) (.*)/.exec(await abortable(answered, signal)) ?? [];
      if (status === "101" || status === "200") return socket;
      throw new DockerRefusal(Number(status), said);
    } catch (error) {
      socket.destroy();
      throw signal.aborted ? signal.reason : lostDocker(error);
    }
  }
}

async function* linesOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of chunks) {
    const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
    rest = lines.pop() ?? "";
    yield* lines;
  }
  yield rest;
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
