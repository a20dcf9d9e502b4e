import { existsSync, type FSWatcher, lstatSync, watch } from "node:fs";
import { opendir, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { causeOf, codeOf } from "../../core/base/errors.ts";
import type { FilePattern } from "../../core/model/file-pattern.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { statsFrom } from "./file-stats.ts";

/** A user's watches are limited, so further directories are only scanned. */
const WATCHES_MAX = 4096;
/** Linux drops events without notice once 16,384 are waiting. */
const BURST = { events: 16_000, withinMs: 1000 };

export interface WatcherOptions {
  pattern: FilePattern;
  clock: Clock;
  isRelevant(path: string): boolean;
  onChange(): void;
}

export interface Scan {
  paths: Set<string>;
  /** The root is missing or empty, as when its disk is not mounted. */
  isVacant: boolean;
  problem?: string;
}

/** Finds the paths that have changed, from the system's events. A scan finds what those miss. */
export class Watcher {
  /** Events may have been missed. */
  needsScan = false;
  readonly #options: WatcherOptions;
  readonly #watches = new Map<string, { inode: string; watcher: FSWatcher }>();
  #changed = new Set<string>();
  #burst = { events: 0, startMs: 0 };

  constructor(options: WatcherOptions) {
    this.#options = options;
  }

  get hasChanges(): boolean {
    return this.#changed.size > 0;
  }

  /** The relevant paths that events have named, with those in new directories. */
  async takeChanges(): Promise<Set<string>> {
    const { pattern, isRelevant } = this.#options;
    const changed = this.#changed;
    const found: Scan = { paths: new Set(), isVacant: false };
    this.#changed = new Set();
    for (const path of changed) {
      if (isRelevant(path)) found.paths.add(path);
      if (!pattern.mayHold(path)) continue;
      if (isDirectory(path)) await this.#list(path, found, new Set());
      else if (this.#watches.has(path)) this.needsScan = true;
    }
    return found.paths;
  }

  async scan(): Promise<Scan> {
    const found: Scan = { paths: new Set(), isVacant: true };
    const listed = new Set<string>();
    this.needsScan = false;
    await this.#list(this.#options.pattern.root, found, listed);
    for (const directory of this.#watches.keys())
      if (!listed.has(directory)) this.#unwatch(directory);
    return found;
  }

  close(): void {
    for (const directory of this.#watches.keys()) this.#unwatch(directory);
  }

  /** The watch starts before the listing, so that no file falls between them. */
  async #list(directory: string, found: Scan, listed: Set<string>): Promise<void> {
    const { pattern, isRelevant } = this.#options;
    const below: string[] = [];
    try {
      this.#watch(directory, statsFrom(await stat(directory, { bigint: true })).inode);
      listed.add(directory);
      for await (const entry of await opendir(directory, { bufferSize: 256 })) {
        const path = join(directory, entry.name);
        found.isVacant = false;
        if (!entry.isDirectory()) {
          if (!isRelevant(path)) continue;
          found.paths.add(path);
          if (path.includes("\uFFFD") && !existsSync(path))
            found.problem ??= `${path} can't be read (its name is not UTF-8)`;
        } else if (pattern.mayHold(path)) below.push(path);
        else if (!pattern.hasWildcards && pattern.matches(path))
          found.problem ??= `${path} is a directory (for its files, write ${path}/*)`;
      }
    } catch (error) {
      if (codeOf(error) !== "ENOENT")
        found.problem ??= `${directory} can't be read (${causeOf(error)})`;
      else if (directory === pattern.root) found.problem = `${directory} does not exist yet`;
    }
    for (const path of below) await this.#list(path, found, listed);
  }

  #watch(directory: string, inode: string): void {
    if (this.#watches.get(directory)?.inode === inode) return;
    this.#unwatch(directory);
    if (this.#watches.size >= WATCHES_MAX) return;
    try {
      const watcher = watch(directory, (_, name) => this.#onEvent(directory, name));
      watcher.on("error", () => this.#unwatch(directory));
      this.#watches.set(directory, { inode, watcher });
    } catch {
      // Scans still find the changes, and each tries to watch again.
    }
  }

  #unwatch(directory: string): void {
    this.#watches.get(directory)?.watcher.close();
    this.#watches.delete(directory);
  }

  #onEvent(directory: string, name: string | null): void {
    const { pattern, clock, isRelevant, onChange } = this.#options;
    const startMs = clock.monotonicMs();
    if (startMs - this.#burst.startMs > BURST.withinMs) this.#burst = { events: 0, startMs };
    // A directory's own deletion ends its watch, and a new directory may get the same inode.
    const mayBeItself = !name || name === basename(directory);
    const watched = this.#watches.get(directory);
    if (mayBeItself && watched) watched.inode = "";
    if (mayBeItself || ++this.#burst.events === BURST.events) {
      this.needsScan = true;
      onChange();
    }
    const path = name && join(directory, name);
    if (!path || this.#changed.has(path) || !(isRelevant(path) || pattern.mayHold(path))) return;
    this.#changed.add(path);
    onChange();
  }
}

function isDirectory(path: string): boolean {
  try {
    return lstatSync(path).isDirectory();
  } catch {
    return false;
  }
}
