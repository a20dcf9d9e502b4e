import { formatDuration, parseDuration } from "../../core/base/duration.ts";
import { BEING_WRITTEN, findWriters } from "../spool/writers.ts";
import { type FileStats, forEachInTurns, stampOf, statsAt } from "./file-stats.ts";
import { type Follower, type FollowerOptions, FULL_CHECK_MS } from "./follower.ts";

const PREFIX = "finished/";
/** An empty file must be unchanged for this long, and so must one whose writers can't be seen. */
const UNCERTAIN_MS = 30_000;
/** Each check for writers starts a process, so it covers many files and is not repeated at once. */
const WRITERS = { filesMax: 1000, intervalMs: 200, retryMs: 1000 };

interface Candidate extends FileStats {
  path: string;
  unchangedSinceMs: number;
  dueMs: number;
  isReported?: true;
}

/** Makes a message of each file once it is unchanged for a time, and nobody has it open for writing. */
export class FinishedFiles implements Follower {
  readonly #options: FollowerOptions;
  readonly #settleMs: number;
  /** The identity that each file had when it fired, by path. Each has its own key in the checkpoint. */
  #fired = new Map<string, string>();
  /** The same identities, so that a file that is only renamed does not fire again. */
  readonly #pathByIdentity = new Map<string, string>();
  /** Files that have not fired, by how long they wait between checks. Each list is in order of `dueMs`. */
  readonly #settling = new Map<string, Candidate>();
  readonly #retrying = new Map<string, Candidate>();
  #nextCheckMs = 0;

  constructor(options: FollowerOptions) {
    this.#options = options;
    this.#settleMs = parseDuration(options.source.Settle ?? "1s");
  }

  get paths(): Iterable<string> {
    return [...this.#fired.keys(), ...this.#settling.keys(), ...this.#retrying.keys()];
  }

  async load(): Promise<void> {
    this.#fired = await this.#options.feed.load<string>(PREFIX);
    for (const [path, identity] of this.#fired) this.#pathByIdentity.set(identity, path);
  }

  isRelevant(path: string): boolean {
    const { pattern } = this.#options;
    return path.startsWith(`${pattern.root}/`) && pattern.matches(path);
  }

  async examine(paths: Set<string>, isFirst: boolean): Promise<void> {
    const { feed, source, clock, signal } = this.#options;
    const changed: (FileStats & { path: string })[] = [];
    const gone: string[] = [];
    await forEachInTurns(paths, (path) => {
      signal.throwIfAborted();
      const stats = this.#statsAt(path);
      const waiting = this.#settling.get(path) ?? this.#retrying.get(path);
      if (stats && waiting && identityOf(stats) === identityOf(waiting)) return;
      this.#unschedule(path);
      if (!stats && waiting && feed.isFull)
        feed.report(path, "The file was removed while the queue was full", { drops: 1 });
      if (stats === undefined) gone.push(path);
      // An inode's number may change when its disk is mounted again, so only the stamp is compared.
      else if (stats && !this.#fired.get(path)?.endsWith(` ${stampOf(stats)}`))
        changed.push({ ...stats, path });
    });
    changed.sort((a, b) => a.mtimeMs - b.mtimeMs || (a.path < b.path ? -1 : 1));
    const renamed = new Set(changed.filter((file) => this.#pathByIdentity.has(identityOf(file))));
    for (const file of changed) {
      if (renamed.has(file) || (isFirst && source.From === "end")) {
        this.#record(file.path, file);
        await feed.commitIfLarge();
        continue;
      }
      const nowMs = clock.monotonicMs();
      const dueMs = nowMs + this.#settleMs;
      this.#settling.set(file.path, { ...file, unchangedSinceMs: nowMs, dueMs });
    }
    for (const path of gone.filter((path) => this.#fired.has(path))) {
      this.#record(path, undefined);
      await feed.commitIfLarge();
    }
  }

  async work(): Promise<number> {
    const { feed, clock } = this.#options;
    const lists = [this.#retrying, this.#settling];
    const firstDueMs = Math.min(
      ...lists.map(([first]) => first?.[1].dueMs ?? Number.POSITIVE_INFINITY),
    );
    if (!(await feed.hasSpace())) return FULL_CHECK_MS;
    const nowMs = clock.monotonicMs();
    const waitMs = Math.max(firstDueMs, this.#nextCheckMs) - nowMs;
    if (waitMs > 0) return waitMs;
    const due: Candidate[] = [];
    for (const list of lists) {
      const countMax = due.length + WRITERS.filesMax;
      for (const file of list.values()) {
        if (file.dueMs > nowMs || due.length === countMax) break;
        due.push(file);
      }
    }
    if (due.length < WRITERS.filesMax) this.#nextCheckMs = nowMs + WRITERS.intervalMs;
    await this.#fireFinished(due);
    return 0;
  }

  async close(): Promise<void> {}

  async #fireFinished(due: Candidate[]): Promise<void> {
    const { feed, clock, policy, pattern } = this.#options;
    const root = await policy.check(pattern.root, false);
    const writers = await findWriters(due.map(({ path }) => path));
    const changed = new Set<string>();
    let doubt: string | undefined;
    for (const file of due) {
      if (feed.isFull) break;
      const { path } = file;
      const stats = this.#statsAt(path);
      this.#unschedule(path);
      if (!stats || identityOf(stats) !== identityOf(file)) {
        changed.add(path);
        continue;
      }
      const nowMs = clock.monotonicMs();
      const isOld = nowMs - file.unchangedSinceMs >= UNCERTAIN_MS;
      const reason = writers.get(path);
      if (reason && reason !== BEING_WRITTEN)
        doubt = `${reason.text}, so each file must be unchanged for ${formatDuration(UNCERTAIN_MS)}`;
      if ("refusal" in root) doubt = `the node ${root.refusal}`;
      else if (reason !== BEING_WRITTEN && (isOld || (!reason && file.size > 0))) {
        feed.push(path, Buffer.from(path), clock.wallMs());
        this.#record(path, file);
        continue;
      } else if (isOld && !file.isReported) {
        file.isReported = true;
        feed.report(path, "The file has not fired, because a program keeps it open", { drops: 0 });
      }
      this.#retrying.set(path, { ...file, dueMs: nowMs + WRITERS.retryMs });
    }
    feed.wait("writers", doubt);
    await this.examine(changed, false);
  }

  /** Returns null if the path can't be examined at present. A link is not a file here. */
  #statsAt(path: string): FileStats | undefined | null {
    const { feed } = this.#options;
    try {
      const stats = this.isRelevant(path) ? statsAt(path, { followsLinks: false }) : undefined;
      feed.setTrouble(path);
      return stats;
    } catch (error) {
      feed.setTrouble(path, error);
      return null;
    }
  }

  #unschedule(path: string): void {
    this.#settling.delete(path);
    this.#retrying.delete(path);
  }

  #record(path: string, stats: FileStats | undefined): void {
    const earlier = this.#fired.get(path) ?? "";
    const identity = stats && identityOf(stats);
    if (this.#pathByIdentity.get(earlier) === path) this.#pathByIdentity.delete(earlier);
    if (identity) {
      this.#fired.set(path, identity);
      this.#pathByIdentity.set(identity, path);
    } else this.#fired.delete(path);
    this.#options.feed.save(PREFIX + path, identity);
  }
}

function identityOf(stats: FileStats): string {
  return `${stats.inode} ${stampOf(stats)}`;
}
