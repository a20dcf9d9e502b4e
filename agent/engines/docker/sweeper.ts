import { existsSync } from "node:fs";
import { messageOf } from "../../../core/base/errors.ts";
import { graceMsOf } from "../../../core/model/grace-period.ts";
import type { Logger } from "../../../core/platform/logger.ts";
import type { Containers, Listed } from "./containers.ts";
import type { DaemonWatch } from "./daemon.ts";
import type { Helpers } from "./helpers.ts";
import { executionOf, labelsFor, type Note, noteOf } from "./note.ts";

export interface SweeperOptions {
  containers: Containers;
  helpers: Helpers;
  daemon: DaemonWatch;
  logger: Logger;
  isWanted(executionId: string): boolean;
}

/** Clears up after runs: makes their results the agent's own, and removes their containers. */
export class Sweeper {
  /** Containers may be left that could not be removed. */
  isOwed = false;
  /** The latest sweep. It never rejects. */
  done = Promise.resolve();
  readonly #options: SweeperOptions;
  /** The containers whose results are the agent's own by now. */
  readonly #collected = new Set<string>();
  /** By execution, the containers that no run wants and that are in their grace period. */
  readonly #stopping = new Map<string, { note: Note; removed: Promise<void> }>();
  #isClosed = false;

  constructor(options: SweeperOptions) {
    this.#options = options;
  }

  async collect(id: string, executionId: string, directories: string[]): Promise<void> {
    const { helpers, daemon } = this.#options;
    if (directories.length > 0 && process.getuid?.() !== 0) {
      // One slow answer on a busy device must not cost a task its results.
      if (!daemon.current) await daemon.refresh();
      await helpers.handOver(directories, daemon.require(), labelsFor(executionId));
    }
    this.#collected.add(id);
  }

  /** Removes every container of this agent that no run wants. */
  sweep(): Promise<void> {
    const { containers, logger, isWanted } = this.#options;
    const tryLater = (error: unknown): void => {
      this.isOwed = true;
      logger.warn({ error: messageOf(error) }, "Could not remove a container yet");
    };
    this.isOwed = true;
    this.done = this.done
      .then(async () => {
        if (!this.isOwed) return;
        this.isOwed = false;
        const all = await containers.list();
        // Podman keeps a relay for as long as a task's container uses its network.
        all.sort((a, b) => Number(!noteOf(a)) - Number(!noteOf(b)));
        for (const container of all) {
          const [executionId, note] = [executionOf(container), noteOf(container)];
          if (isWanted(executionId) || this.#stopping.has(executionId)) continue;
          if (note && container.State === "running" && !this.#collected.has(container.Id))
            this.#stopping.set(executionId, {
              note,
              removed: this.#stop(container, note).catch(tryLater),
            });
          else await this.#remove(container).catch(tryLater);
        }
      })
      .catch(tryLater);
    return this.done;
  }

  /** Resolves once the containers that are in their grace period, and that match, are gone. */
  async whenStopped(matches: (note: Note) => boolean = () => true): Promise<void> {
    const stopping = [...this.#stopping.values()].filter(({ note }) => matches(note));
    await Promise.all(stopping.map(({ removed }) => removed));
  }

  /** Docker goes on with any grace period by itself, and the next agent removes the container. */
  close(): Promise<void> {
    this.#isClosed = true;
    return this.done;
  }

  /** A grace period may be long, so a sweep does not wait for this. */
  async #stop(container: Listed, { job }: Note): Promise<void> {
    try {
      await this.#options.containers.stop(container.Id, job?.graceMs ?? graceMsOf());
      if (this.#isClosed) return;
      await this.#remove(container);
    } finally {
      this.#stopping.delete(executionOf(container));
    }
    // Its relay is left.
    await this.sweep();
  }

  async #remove(container: Listed): Promise<void> {
    const { containers } = this.#options;
    const { Id } = container;
    const directories =
      noteOf(container)?.resultDirectories.filter((path) => existsSync(path)) ?? [];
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
