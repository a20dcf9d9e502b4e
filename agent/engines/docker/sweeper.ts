import { existsSync } from "node:fs";
import { messageOf } from "../../../core/base/errors.ts";
import { graceMsOf } from "../../../core/model/grace-period.ts";
import type { Logger } from "../../../core/platform/logger.ts";
import type { ContainerSummary, Containers } from "./containers.ts";
import type { DaemonWatch } from "./daemon.ts";
import type { Helpers } from "./helpers.ts";
import { executionOf, labelsFor, type RunRecord, recordOf } from "./labels.ts";

export interface SweeperOptions {
  containers: Containers;
  helpers: Helpers;
  daemon: DaemonWatch;
  logger: Logger;
  isWanted(executionId: string): boolean;
}

/** Cleans up after runs: takes ownership of their results, and removes their containers. */
export class Sweeper {
  /** True if containers may be left, so that another sweep is needed. */
  isNeeded = false;
  /** The latest sweep. It never rejects. */
  done = Promise.resolve();
  readonly #options: SweeperOptions;
  /** The containers whose results the agent already owns. */
  readonly #collected = new Set<string>();
  /** The orphaned containers that are in their grace period, by execution ID. */
  readonly #stopping = new Map<string, { record: RunRecord; removed: Promise<void> }>();
  #isClosed = false;

  constructor(options: SweeperOptions) {
    this.#options = options;
  }

  async collect(id: string, executionId: string, directories: string[]): Promise<void> {
    const { helpers, daemon } = this.#options;
    if (directories.length > 0 && process.getuid?.() !== 0) {
      // One slow answer on a busy device must not cost a task its results.
      if (!daemon.current) await daemon.refresh();
      await helpers.takeOwnership(directories, daemon.require(), labelsFor(executionId));
    }
    this.#collected.add(id);
  }

  /** Removes every container of this agent that no run needs. */
  sweep(): Promise<void> {
    const { containers, logger, isWanted } = this.#options;
    const tryLater = (error: unknown): void => {
      this.isNeeded = true;
      logger.warn({ error: messageOf(error) }, "Could not remove a container yet");
    };
    this.isNeeded = true;
    this.done = this.done
      .then(async () => {
        if (!this.isNeeded) return;
        this.isNeeded = false;
        const all = await containers.list();
        // Podman keeps a relay for as long as a task's container uses its network.
        all.sort((a, b) => Number(!recordOf(a)) - Number(!recordOf(b)));
        for (const container of all) {
          const [executionId, record] = [executionOf(container), recordOf(container)];
          if (isWanted(executionId) || this.#stopping.has(executionId)) continue;
          if (record && container.State === "running" && !this.#collected.has(container.Id))
            this.#stopping.set(executionId, {
              record,
              removed: this.#stop(container, record).catch(tryLater),
            });
          else await this.#remove(container).catch(tryLater);
        }
      })
      .catch(tryLater);
    return this.done;
  }

  /** Resolves once the matching containers that are in their grace period have been removed. */
  async whenStopped(matches: (record: RunRecord) => boolean = () => true): Promise<void> {
    const stopping = [...this.#stopping.values()].filter(({ record }) => matches(record));
    await Promise.all(stopping.map(({ removed }) => removed));
  }

  /** Docker finishes any grace period by itself, and the next agent removes the container. */
  close(): Promise<void> {
    this.#isClosed = true;
    return this.done;
  }

  /** A grace period may be long, so a sweep does not wait for this. */
  async #stop(container: ContainerSummary, { job }: RunRecord): Promise<void> {
    try {
      await this.#options.containers.stop(container.Id, job?.graceMs ?? graceMsOf());
      if (this.#isClosed) return;
      await this.#remove(container);
    } finally {
      this.#stopping.delete(executionOf(container));
    }
    // The container's relay still has to be removed.
    await this.sweep();
  }

  async #remove(container: ContainerSummary): Promise<void> {
    const { containers } = this.#options;
    const { Id } = container;
    const directories =
      recordOf(container)?.resultDirectories.filter((path) => existsSync(path)) ?? [];
    try {
      if (this.#collected.has(Id) || directories.length === 0) return;
      await containers.stop(Id, 0);
      await this.collect(Id, executionOf(container), directories);
    } finally {
      this.#collected.delete(Id);
      await containers.remove(Id);
    }
  }
}
