import { codeOf } from "../../core/base/errors.ts";
import { formatBytes } from "../../core/base/units.ts";
import { sleep } from "../../core/platform/clock.ts";
import { Content } from "./content.ts";
import { type Follower, type FollowerOptions, FULL_CHECK_MS } from "./follower.ts";
import { HEAD_BYTES, type LogFile } from "./log-file.ts";
import { LogFinder } from "./log-finder.ts";
import { LogTable } from "./log-table.ts";
import { readLines } from "./read-lines.ts";
import { isGzip, oldestFirst } from "./rotated-names.ts";

/** A rotated log's last line is complete after this long, and a log that is gone has no copy. */
const FINAL_AFTER_MS = 5000;
/** A log that was deleted or moved away is read until it has been unchanged for this long. */
const CLOSE_AFTER_MS = 30_000;
const TIDY_INTERVAL_MS = 500;
/** After a truncation, the event that names the copy gets this long to arrive. */
const COPY_WAIT_MS = 20;
/** After a rotation, reading waits for this many further rounds of changes at most. */
const SETTLING_ROUNDS_MAX = 20;

/** Makes a message of each line that is added to the logs, through their rotations. */
export class LineFollower implements Follower {
  readonly #options: FollowerOptions;
  readonly #table: LogTable;
  readonly #finder: LogFinder;
  /** The logs with lines to read, in turn, with the offset at which each turn ends. Rotated logs go first. */
  readonly #turns = { rotated: new Map<LogFile, number>(), live: new Map<LogFile, number>() };
  /** Rotated logs that end in half a line. */
  readonly #unfinished = new Set<LogFile>();
  #tidyAtMs = 0;
  #settlingRounds = 0;

  constructor(options: FollowerOptions) {
    this.#options = options;
    this.#table = new LogTable(options);
    this.#finder = new LogFinder(options, this.#table);
  }

  get paths(): Iterable<string> {
    return this.#table.byPath.keys();
  }

  load(): Promise<void> {
    return this.#table.load();
  }

  isRelevant(path: string): boolean {
    return this.#finder.isRelevant(path);
  }

  async examine(paths: Set<string>, isFirst: boolean): Promise<void> {
    const logs = await this.#finder.examine(paths, isFirst);
    for (const file of this.#table.goneButOpen) await this.#checkGone(file);
    for (const file of logs) this.#schedule(file);
    if (logs.some((file) => file.isRotated) || this.#table.hasMoved)
      this.#turns.rotated = new Map(
        [...this.#turns.rotated].sort(([a], [b]) => oldestFirst(a.position, b.position)),
      );
  }

  async work(hasChanges: boolean): Promise<number> {
    const { feed, clock } = this.#options;
    const { doubted, gone } = this.#table;
    if (doubted.size > 0) {
      const paths = new Set(doubted);
      doubted.clear();
      await this.examine(paths, false);
      return 0;
    }
    // A rotation takes several steps, and the changes that are waiting may show an older log.
    if (this.#table.hasMoved && hasChanges && ++this.#settlingRounds <= SETTLING_ROUNDS_MAX)
      return 0;
    this.#table.hasMoved = false;
    this.#settlingRounds = 0;
    const needsTidying = gone.size > 0 || this.#unfinished.size > 0;
    if (needsTidying && clock.monotonicMs() >= this.#tidyAtMs) {
      await this.#tidy();
      this.#tidyAtMs = clock.monotonicMs() + TIDY_INTERVAL_MS;
      return 0;
    }
    const { rotated, live } = this.#turns;
    const turns = rotated.size > 0 ? rotated : live;
    const [turn] = turns;
    if (!(await feed.hasSpace())) return FULL_CHECK_MS;
    if (!turn) return needsTidying ? TIDY_INTERVAL_MS : Number.POSITIVE_INFINITY;
    const [file, endOffset] = turn;
    const hasMore = await this.#read(file);
    if (hasMore && (turns === rotated || file.position.offset < endOffset)) return 0;
    turns.delete(file);
    if (hasMore) this.#schedule(file);
    return 0;
  }

  close(): Promise<void> {
    return this.#table.closeAll();
  }

  #isRotated(file: LogFile): boolean {
    return file.isRotated || this.#table.gone.has(file);
  }

  #schedule(file: LogFile): void {
    const { rotated, live } = this.#turns;
    const turns = this.#isRotated(file) ? rotated : live;
    if (turns.has(file) || !file.hasUnread) return;
    live.delete(file);
    turns.set(file, file.position.size);
  }

  /** Reads some of a log's lines, and returns whether more are waiting. */
  async #read(file: LogFile): Promise<boolean> {
    const { feed, clock, signal } = this.#options;
    const table = this.#table;
    const { path } = file.position;
    try {
      const content = file.content ?? (await this.#reopen(file));
      if (!content) return false;
      const isFinal = this.#isRotated(file) && this.#quietMsOf(file) >= FINAL_AFTER_MS;
      const save = (): void => table.save(file);
      const end = await readLines(this.#options, file, content, { isFinal, save });
      if (end === "more") return true;
      if (end === "replaced") {
        table.lose(file);
        table.doubted.add(path);
        await sleep(clock, COPY_WAIT_MS, signal);
      } else if (content.isGzip) {
        table.close(file);
        if (content.isCut) feed.report(path, "The compressed file ends early", { drops: 0 });
      } else if (file.unfinished && this.#isRotated(file)) this.#unfinished.add(file);
    } catch (error) {
      signal.throwIfAborted();
      file.checkedStamp = undefined;
      if (codeOf(error) === "ENOENT") table.doubted.add(path);
      else feed.setTrouble(path, error);
    }
    return false;
  }

  async #reopen(file: LogFile): Promise<Content | undefined> {
    const table = this.#table;
    const { path, inode } = file.position;
    if (table.byPath.get(path) !== file) return undefined;
    const content = await Content.open(path, this.#options.policy);
    table.keepOpen(file, content);
    if ((await content.stats()).inode === inode) return content;
    table.close(file);
    table.doubted.add(path);
    return undefined;
  }

  /** A writer may still add to a log that has left its path, and no event need tell of that. */
  async #checkGone(file: LogFile): Promise<void> {
    const { content, position } = file;
    if (!content) return;
    const { size, mtimeMs } = await content.stats();
    if (size < position.size) return this.#table.lose(file);
    if (size > position.size) {
      if (file.head.length < HEAD_BYTES)
        position.head = (await content.read(0, HEAD_BYTES)).toString("base64");
      Object.assign(position, { size, mtimeMs });
      file.changedAtMs = this.#options.clock.monotonicMs();
    } else if (this.#unfinished.has(file)) return;
    this.#schedule(file);
  }

  #quietMsOf(file: LogFile): number {
    return this.#options.clock.monotonicMs() - file.changedAtMs;
  }

  /** Completes the last lines of rotated logs, and forgets the logs that are gone for good. */
  async #tidy(): Promise<void> {
    const { feed } = this.#options;
    const table = this.#table;
    for (const file of this.#unfinished)
      if (this.#quietMsOf(file) >= FINAL_AFTER_MS && this.#unfinished.delete(file))
        this.#schedule(file);
    for (const file of table.goneButOpen) {
      await this.#checkGone(file);
      if (this.#quietMsOf(file) < CLOSE_AFTER_MS) continue;
      if (!file.hasUnread) table.forget(file);
      // A deleted file takes up disk space for as long as it is open.
      else if (feed.isDiskFull || !this.#turns.rotated.has(file)) table.close(file);
    }
    for (const file of table.gone) {
      if (file.content || this.#quietMsOf(file) < FINAL_AFTER_MS) continue;
      this.#accountFor(file);
      table.forget(file);
      for (const turns of Object.values(this.#turns)) turns.delete(file);
      await feed.commitIfLarge();
    }
  }

  /** Sends the last half line of a log that is gone, or reports what could not be read. */
  #accountFor(file: LogFile): void {
    const { feed, clock } = this.#options;
    const { path, topic, size, offset, skip } = file.position;
    if (file.unfinished?.size === size) feed.push(topic, file.unfinished.text, clock.wallMs());
    else if (file.hasUnread) {
      const amount = isGzip(path)
        ? "Some lines"
        : `At least ${formatBytes(size - offset)} of lines`;
      feed.report(path, `${amount} were removed before they could be read`, { drops: 1 });
    } else if (!file.wasSeen && !file.position.wasSeenToGo && !file.isRotated && !skip) {
      const problem =
        "The file was removed or truncated while it was not followed, so lines may be lost";
      feed.report(path, problem, { drops: 0 });
    }
  }
}
