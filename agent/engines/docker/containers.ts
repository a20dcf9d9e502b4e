import type { Closable } from "../../../core/platform/cleanup.ts";
import { ANSWER_MS_MAX, type DockerApi, DockerRefusal, unlessGone } from "./api.ts";
import { framesOf, type StampedFrame, withLineEnds } from "./log-frames.ts";

const OWNER_LABEL = "dunlin.agent";

export type Labels = Record<string, string>;

export interface Listed {
  Id: string;
  State: string;
  Labels: Labels;
}

export interface Inspected {
  State: { Running: boolean; OOMKilled: boolean };
  SizeRw?: number;
  Mounts?: { Type: string; Source: string }[] | null;
}

/** The status 200 is sent before the wait, so an error comes in here, with a code that means nothing. */
interface Ended {
  StatusCode: number;
  Error?: { Message?: string } | null;
}

export interface ContainerSpec {
  Image: string;
  Labels: Labels;
  HostConfig: Record<string, unknown>;
  [setting: string]: unknown;
}

/** This agent's containers. It sees no others, not even another agent's on the same Docker. */
export class Containers {
  readonly #api: DockerApi;
  readonly #owner: string;

  constructor(api: DockerApi, owner: string) {
    this.#api = api;
    this.#owner = owner;
  }

  list(): Promise<Listed[]> {
    const filters = JSON.stringify({ label: [`${OWNER_LABEL}=${this.#owner}`] });
    return this.#api.json("GET", "/containers/json", { query: { all: "true", filters } });
  }

  /** Not to be aborted: a container whose ID never arrived could not be removed. */
  async create(spec: ContainerSpec): Promise<string> {
    const body = { ...spec, Labels: { ...spec.Labels, [OWNER_LABEL]: this.#owner } };
    return (await this.#api.json<{ Id: string }>("POST", "/containers/create", { body })).Id;
  }

  /** For before its start. It may never read them, so nothing waits until the bytes have gone. */
  async feed(id: string, stdin: Uint8Array, signal: AbortSignal): Promise<Closable> {
    const socket = await this.#api.hijack(`/containers/${id}/attach?stream=1&stdin=1`, signal);
    socket.end(stdin);
    return { close: () => void socket.destroy() };
  }

  start(id: string): Promise<void> {
    return this.#api.json("POST", `/containers/${id}/start`);
  }

  async wait(id: string, signal: AbortSignal): Promise<number> {
    const ended = await this.#api.json<Ended | undefined>("POST", `/containers/${id}/wait`, {
      signal,
    });
    if (ended && !ended.Error?.Message) return ended.StatusCode;
    throw new DockerRefusal(200, ended?.Error?.Message ?? "nothing, when asked for an exit code");
  }

  /** Settles when the daemon goes away. The filter only keeps the connection quiet. */
  async untilLost(id: string, signal: AbortSignal): Promise<void> {
    const query = { filters: JSON.stringify({ container: [id], event: ["destroy"] }) };
    for await (const _ of this.#api.chunks("GET", "/events", { query, signal }));
  }

  inspect(id: string, { withSize = false } = {}): Promise<Inspected> {
    return this.#api.json("GET", `/containers/${id}/json`, { query: { size: String(withSize) } });
  }

  /** SIGTERM, and SIGKILL once the grace is over. Docker times that, so it holds if the agent exits meanwhile. */
  async stop(id: string, graceMs: number): Promise<void> {
    const graceSeconds = Math.ceil(graceMs / 1000);
    await unlessGone(
      this.#api.json("POST", `/containers/${id}/stop`, {
        query: { t: String(graceSeconds) },
        signal: AbortSignal.timeout(graceSeconds * 1000 + ANSWER_MS_MAX),
      }),
    );
  }

  async remove(id: string): Promise<void> {
    await unlessGone(
      this.#api.json("DELETE", `/containers/${id}`, { query: { force: "true", v: "true" } }),
    );
  }

  /** All that Docker has kept or its last `tail` frames, in the same pieces each time. */
  logs(
    id: string,
    { follows, tail, signal }: { follows: boolean; tail?: number; signal: AbortSignal },
  ): AsyncGenerator<StampedFrame> {
    const query = {
      stdout: "true",
      stderr: "true",
      timestamps: "true",
      follow: String(follows),
      tail: String(tail ?? "all"),
    };
    const chunks = this.#api.chunks("GET", `/containers/${id}/logs`, { query, signal });
    return withLineEnds(framesOf(chunks));
  }
}
