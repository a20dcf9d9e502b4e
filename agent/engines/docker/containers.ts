import type { Readable } from "node:stream";
import { KiB } from "../../../core/base/units.ts";
import type { Closable } from "../../../core/platform/cleanup.ts";
import { ANSWER_MS_MAX, type DockerApi, DockerRefusal, unlessGone } from "./api.ts";
import { framesOf, type StampedFrame, withLineEnds } from "./log-frames.ts";

const OWNER_LABEL = "dunlin.agent";

export type Labels = Record<string, string>;

export interface ContainerSummary {
  Id: string;
  State: string;
  Labels: Labels;
}

export interface ContainerInfo {
  State: { Running: boolean; OOMKilled: boolean };
  SizeRw?: number;
  Mounts?: { Type: string; Source: string }[] | null;
}

/** Docker sends status 200 before it waits, so an error arrives here, with a meaningless code. */
interface WaitResult {
  StatusCode: number;
  Error?: { Message?: string } | null;
}

interface ProcessList {
  Titles: string[];
  Processes: string[][] | null;
}

export interface ContainerSpec {
  Image: string;
  Labels: Labels;
  HostConfig: Record<string, unknown>;
  [setting: string]: unknown;
}

/** This agent's containers. Others are not listed, even another agent's on the same Docker. */
export class Containers {
  readonly #api: DockerApi;
  readonly #owner: string;

  constructor(api: DockerApi, owner: string) {
    this.#api = api;
    this.#owner = owner;
  }

  list(): Promise<ContainerSummary[]> {
    const filters = JSON.stringify({ label: [`${OWNER_LABEL}=${this.#owner}`] });
    return this.#api.json("GET", "/containers/json", { query: { all: "true", filters } });
  }

  /** This takes no signal, because a container whose ID never arrived could not be removed. */
  async create(spec: ContainerSpec): Promise<string> {
    const body = { ...spec, Labels: { ...spec.Labels, [OWNER_LABEL]: this.#owner } };
    return (await this.#api.json<{ Id: string }>("POST", "/containers/create", { body })).Id;
  }

  /** Call before `start`. The task may never read its input, so the write is not awaited. */
  async feed(id: string, stdin: Uint8Array | Readable, signal: AbortSignal): Promise<Closable> {
    const socket = await this.#api.hijack(`/containers/${id}/attach?stream=1&stdin=1`, signal);
    if (stdin instanceof Uint8Array) socket.end(stdin);
    else stdin.pipe(socket);
    return { close: () => void socket.destroy() };
  }

  start(id: string): Promise<void> {
    return this.#api.json("POST", `/containers/${id}/start`);
  }

  async wait(id: string, signal: AbortSignal): Promise<number> {
    const ended = await this.#api.json<WaitResult | undefined>("POST", `/containers/${id}/wait`, {
      signal,
    });
    if (ended && !ended.Error?.Message) return ended.StatusCode;
    throw new DockerRefusal(200, ended?.Error?.Message ?? "no exit code");
  }

  /** Ends when the daemon disconnects. The filter only keeps the connection quiet. */
  async untilLost(id: string, signal: AbortSignal): Promise<void> {
    const query = { filters: JSON.stringify({ container: [id], event: ["destroy"] }) };
    for await (const _ of this.#api.chunks("GET", "/events", { query, signal }));
  }

  inspect(id: string, { withSize = false } = {}): Promise<ContainerInfo> {
    return this.#api.json("GET", `/containers/${id}/json`, { query: { size: String(withSize) } });
  }

  /** The agent's systemd unit hides other users' processes, so Docker is asked for them. */
  async residentBytesOf(id: string): Promise<number> {
    const query = { ps_args: "-eo pid,rss" };
    const list = await this.#api.json<ProcessList>("GET", `/containers/${id}/top`, { query });
    const column = list.Titles.indexOf("RSS");
    return KiB * (list.Processes ?? []).reduce((sum, row) => sum + Number(row[column]), 0);
  }

  /** Sends SIGTERM, then SIGKILL after `graceMs`. Docker does so even if the agent exits. */
  async stop(id: string, graceMs: number): Promise<void> {
    const graceSeconds = Math.ceil(graceMs / 1000);
    const query = { t: String(graceSeconds) };
    const signal = AbortSignal.timeout(graceSeconds * 1000 + ANSWER_MS_MAX);
    await unlessGone(this.#api.json("POST", `/containers/${id}/stop`, { query, signal }));
  }

  async remove(id: string): Promise<void> {
    await unlessGone(
      this.#api.json("DELETE", `/containers/${id}`, { query: { force: "true", v: "true" } }),
    );
  }

  /** Streams the whole log or its last `tail` frames, split the same way each time. */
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
