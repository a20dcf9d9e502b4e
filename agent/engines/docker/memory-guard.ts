import { RunError } from "../../../core/base/failure.ts";
import { formatBytes, KiB } from "../../../core/base/units.ts";
import { type Clock, sleep } from "../../../core/platform/clock.ts";
import type { SystemFiles } from "../../fingerprint/system-files.ts";
import { readSystemMemory } from "../../fingerprint/system-memory.ts";
import type { DockerApi } from "./api.ts";

const CHECK_INTERVAL_MS = 500;
/** The device is short of memory when less than this fraction is available. */
const AVAILABLE_RATIO_MIN = 0.15;

interface ProcessList {
  Titles: string[];
  Processes: string[][] | null;
}

/**
 * Replaces the memory cgroup on a host that has none, such as stock Raspberry Pi OS. A sum of
 * resident sizes counts shared pages more than once, and Docker starts a program to list them, so a
 * container is measured only while the device is short of memory.
 */
export class MemoryGuard {
  readonly #api: DockerApi;
  readonly #files: SystemFiles;
  readonly #clock: Clock;

  constructor(api: DockerApi, files: SystemFiles, clock: Clock) {
    this.#api = api;
    this.#files = files;
    this.#clock = clock;
  }

  /** Throws when the container must be killed, or when the signal aborts. */
  async watch(id: string, limitBytes: number, signal: AbortSignal): Promise<never> {
    for (;;) {
      await sleep(this.#clock, CHECK_INTERVAL_MS, signal);
      const { totalBytes, availableBytes } = await readSystemMemory(this.#files);
      const isShort = availableBytes < totalBytes * AVAILABLE_RATIO_MIN;
      const bytes = isShort ? await this.#residentBytesOf(id).catch(() => 0) : 0;
      if (bytes > limitBytes)
        throw new RunError(
          "MemoryLimit",
          `The task took ${formatBytes(bytes)}, with a limit of ${formatBytes(limitBytes)}, while the node was short of memory`,
          "Raise Resources.Memory.",
        );
    }
  }

  /** The agent's systemd unit hides other users' processes, so Docker is asked for them. */
  async #residentBytesOf(id: string): Promise<number> {
    const query = { ps_args: "-eo pid,rss" };
    const list = await this.#api.json<ProcessList>("GET", `/containers/${id}/top`, { query });
    const column = list.Titles.indexOf("RSS");
    return KiB * (list.Processes ?? []).reduce((sum, row) => sum + Number(row[column]), 0);
  }
}
