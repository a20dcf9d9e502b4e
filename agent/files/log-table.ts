import type { Content } from "./content.ts";
import { stampOf } from "./file-stats.ts";
import type { FollowerOptions } from "./follower.ts";
import { LogFile, type Position } from "./log-file.ts";

const PREFIX = "logs/";
/** The files that changed last stay open, so that they can be read even if they are deleted. */
const OPEN_MAX = { listed: 64, gone: 32 };

/** The logs that a job knows, by path and by inode. Each has its own key in the checkpoint. */
export class LogTable {
  /** The logs that are at their paths. */
  readonly byPath = new Map<string, LogFile>();
  readonly byInode = new Map<string, LogFile>();
  /** The logs that were moved away, deleted or truncated, and may yet be found under another name. */
  readonly gone = new Set<LogFile>();
  /** The logs of `gone` that are still open, oldest first. */
  readonly goneButOpen = new Set<LogFile>();
  /** Files that are copies of a log, with lines that have not been read from the log yet. */
  readonly copies = new Set<string>();
  /** The paths to examine again, even if they don't change. */
  readonly doubted = new Set<string>();
  /** A log has been added or has left its path. The follower resets this. */
  hasMoved = false;
  readonly #options: FollowerOptions;
  readonly #byTopic = new Map<string, Set<LogFile>>();
  readonly #open = new Set<LogFile>();
  #nextId = 0;

  constructor(options: FollowerOptions) {
    this.#options = options;
  }

  async load(): Promise<void> {
    const stored = await this.#options.feed.load<Position>(PREFIX);
    const files = [...stored].map(([id, position]) => new LogFile(Number(id), position));
    files.sort((a, b) => a.id - b.id);
    this.#nextId = (files.at(-1)?.id ?? -1) + 1;
    for (const [index, file] of files.entries()) {
      // A log that was gone has the path of the later log that replaced it.
      const earlier = this.byPath.get(file.position.path);
      if (earlier) this.unlist(earlier);
      this.byPath.set(file.position.path, file);
      this.byInode.set(file.position.inode, file);
      this.#index(file);
      const staysClosed = file.isRotated || index < files.length - OPEN_MAX.listed;
      if (staysClosed && !file.hasUnread) file.checkedStamp = stampOf(file.position);
    }
  }

  create(position: Position): LogFile {
    this.hasMoved = true;
    return new LogFile(this.#nextId++, position);
  }

  save(file: LogFile): void {
    this.#options.feed.save(PREFIX + file.id, { ...file.position });
  }

  hasTopic(topic: string): boolean {
    return this.#byTopic.has(topic);
  }

  logsOf(topics: string[]): LogFile[] {
    return topics.flatMap((topic) => [...(this.#byTopic.get(topic) ?? [])]);
  }

  goneOf(topics: string[]): LogFile[] {
    return this.gone.size > 0 ? this.logsOf(topics).filter((file) => this.gone.has(file)) : [];
  }

  /** Records where a log is now, and saves its position if that has changed. */
  list(file: LogFile, now: Omit<Position, "topic" | "offset" | "tail">): void {
    const { position } = file;
    const isSame = this.byPath.get(now.path) === file && stampOf(now) === stampOf(position);
    this.#remove(file);
    const other = this.byPath.get(now.path);
    if (other) this.unlist(other);
    Object.assign(position, now, { wasSeenToGo: undefined });
    this.byPath.set(now.path, file);
    this.byInode.set(now.inode, file);
    this.#index(file);
    file.checkedStamp = stampOf(now);
    file.changedAtMs = this.#options.clock.monotonicMs();
    file.wasSeen = true;
    if (!isSame) this.save(file);
  }

  /** Records that a log is no longer at its path. If it is open, it can still be read. */
  unlist(file: LogFile): void {
    if (this.gone.has(file)) return;
    this.byPath.delete(file.position.path);
    this.gone.add(file);
    if (file.wasSeen) {
      file.position.wasSeenToGo = true;
      this.save(file);
    }
    this.hasMoved = true;
    file.changedAtMs = this.#options.clock.monotonicMs();
    if (this.#open.delete(file)) this.goneButOpen.add(file);
    const [oldest] = this.goneButOpen;
    if (oldest && this.goneButOpen.size > OPEN_MAX.gone) this.close(oldest);
    this.doubtCopies();
  }

  /** Records that a log's inode holds something else now. */
  lose(file: LogFile): void {
    this.unlist(file);
    this.close(file);
    if (this.byInode.get(file.position.inode) === file) this.byInode.delete(file.position.inode);
  }

  forget(file: LogFile): void {
    this.close(file);
    this.#remove(file);
    this.#options.feed.save(PREFIX + file.id, undefined);
  }

  /** Keeps a listed log open, and closes the one that has gone longest without a change. */
  keepOpen(file: LogFile, content: Content): void {
    if (file.content !== content) void file.content?.close();
    file.content = content;
    this.#open.delete(file);
    this.#open.add(file);
    const [oldest] = this.#open;
    if (!oldest || this.#open.size <= OPEN_MAX.listed) return;
    this.close(oldest);
    oldest.unfinished = undefined;
  }

  close(file: LogFile): void {
    void file.content?.close();
    file.content = undefined;
    this.#open.delete(file);
    if (!this.goneButOpen.delete(file)) return;
    // A copy may have the rest, so the log is remembered for a while from now on.
    file.changedAtMs = this.#options.clock.monotonicMs();
    this.doubtCopies();
  }

  doubtCopies(): void {
    for (const path of this.copies) this.doubted.add(path);
    this.copies.clear();
  }

  async closeAll(): Promise<void> {
    await Promise.all([...this.#open, ...this.goneButOpen].map(({ content }) => content?.close()));
  }

  #index(file: LogFile): void {
    const { topic } = file.position;
    this.#byTopic.set(topic, (this.#byTopic.get(topic) ?? new Set()).add(file));
  }

  #remove(file: LogFile): void {
    const { path, inode, topic } = file.position;
    if (this.byPath.get(path) === file) this.byPath.delete(path);
    if (this.byInode.get(inode) === file) this.byInode.delete(inode);
    this.gone.delete(file);
    this.goneButOpen.delete(file);
    const sameTopic = this.#byTopic.get(topic);
    if (sameTopic?.delete(file) && sameTopic.size === 0) this.#byTopic.delete(topic);
  }
}
