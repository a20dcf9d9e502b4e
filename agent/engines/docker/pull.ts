import { formatDuration } from "../../../core/base/duration.ts";
import { RunError } from "../../../core/base/failure.ts";
import { formatBytes } from "../../../core/base/units.ts";
import { pulling } from "../../../core/model/status-messages.ts";
import { Alarm, type Clock } from "../../../core/platform/clock.ts";
import type { Preparation } from "../engine.ts";
import { type DockerApi, DockerRefusal } from "./api.ts";
import { CHECK_REGISTRY, pullFailure } from "./refusals.ts";

/** Docker reports in steps, so a slow pull is silent for longer than a slow download. */
const STALL_MS_MAX = 300_000;

/** Progress is first reported after this time, and the interval then doubles. */
const FIRST_PROGRESS_MS = 5000;

export interface Pull extends Pick<Preparation, "signal" | "traffic" | "notify"> {
  api: DockerApi;
  clock: Clock;
  headers: Record<string, string>;
  /** For each layer, the most bytes that any attempt has downloaded. */
  furthest: Map<string, number>;
  madeProgress(): void;
  /** Called whenever Docker reports a step, which it does only once the registry has answered. */
  onAnswer?(): void;
}

interface Layer {
  current: number;
  total: number;
}

/** Makes one attempt, and returns the digest if the daemon reports it. */
export async function pull(image: string, options: Pull): Promise<string | undefined> {
  const { api, clock, headers, furthest, madeProgress, traffic, notify } = options;
  const layers = new Map<string, Layer>();
  const sum = (field: keyof Layer): number =>
    [...layers.values()].reduce((bytes, layer) => bytes + layer[field], 0);
  const [stall, progress] = [new Alarm(clock), new Alarm(clock)];
  const reportProgress = (afterMs: number): void =>
    progress.set(afterMs, () => {
      const [current, total] = [sum("current"), sum("total")].map((bytes) => formatBytes(bytes));
      if (layers.size > 0) notify(pulling(image, `${current} of at least ${total}`));
      reportProgress(2 * afterMs);
    });
  const stalled = new AbortController();
  const watchForStall = (): void =>
    stall.set(STALL_MS_MAX, () => {
      const message = `The pull of ${image} stalled for ${formatDuration(STALL_MS_MAX)}`;
      stalled.abort(new RunError("TransferStalled", message, CHECK_REGISTRY));
    });

  // Without a tag, Docker would pull every tag.
  const query = { fromImage: /[:@][^/]*$/.test(image) ? image : `${image}:latest` };
  const signal = AbortSignal.any([options.signal, stalled.signal]);
  const latest = new Map<string, string>();
  let digest: string | undefined;
  try {
    // Even the HTTP status arrives only once the registry has answered.
    watchForStall();
    reportProgress(FIRST_PROGRESS_MS);
    for await (const step of api.steps("/images/create", { query, headers, signal })) {
      const { id = "", status, progressDetail } = step;
      options.onAnswer?.();
      digest = /^Digest: (sha256:\w+)/.exec(status ?? "")?.[1] ?? digest;
      const current = progressDetail?.current ?? 0;
      // The containerd store repeats itself ten times a second, whether bytes come or not.
      if (latest.get(id) === `${status} ${current}`) continue;
      latest.set(id, `${status} ${current}`);
      watchForStall();

      if (status === "Downloading")
        layers.set(id, { current, total: Math.max(current, progressDetail?.total ?? 0) });
      const layer = layers.get(id);
      if (status === "Download complete" && layer) layer.current = layer.total;
      // Podman never says "Pull complete".
      const reached = /complete$/.test(status ?? "") ? Number.POSITIVE_INFINITY : layer?.current;
      if (reached === undefined || reached <= (furthest.get(id) ?? 0)) continue;
      furthest.set(id, reached);
      madeProgress();
    }
    return digest;
  } catch (error) {
    throw error instanceof DockerRefusal ? pullFailure(image, error) : error;
  } finally {
    stall.clear();
    progress.clear();
    traffic.fetchedBytes += sum("current");
  }
}
