import { codeOf } from "../../core/base/errors.ts";
import { KiB } from "../../core/base/units.ts";
import { Content, NotAllowed } from "./content.ts";
import { type FileStats, forEachInTurns, stampOf, statsAt } from "./file-stats.ts";
import type { FollowerOptions } from "./follower.ts";
import { formatOf } from "./lines.ts";
import { HEAD_BYTES, hashOf, type LogFile, startsWith, TAIL_BYTES } from "./log-file.ts";
import type { LogTable } from "./log-table.ts";
import { earlierPathsOf, isGzip, isOtherwiseCompressed, oldestFirst } from "./rotated-names.ts";

/** FAT rounds a file's time to this. */
const TIME_PRECISION_MS = 2000;
const LAST_LINE_BYTES_MAX = 64 * KiB;

interface Found extends FileStats {
  path: string;
}

/** A file that has been opened, with its first bytes. */
interface Opened extends Found {
  content: Content;
  head: Buffer;
}

/** Decides for each file whether it is a known log, a copy of one, or a new log. */
export class LogFinder {
  readonly #options: FollowerOptions;
  readonly #table: LogTable;
  /** The paths that are being examined. */
  #examined = new Set<string>();

  constructor(options: FollowerOptions, table: LogTable) {
    this.#options = options;
    this.#table = table;
  }

  /** Whether the path matches, or is a name that rotation gives to a path that matches. */
  isRelevant(path: string): boolean {
    if (isOtherwiseCompressed(path)) return false;
    return this.#matches(path) || earlierPathsOf(path).some((each) => this.#matches(each));
  }

  /** Brings the table up to date, and returns the logs that are new or have changed, oldest first. */
  async examine(paths: Set<string>, isFirst: boolean): Promise<LogFile[]> {
    const { feed, signal } = this.#options;
    const changed: Found[] = [];
    this.#examined = paths;
    await forEachInTurns(paths, (path) => {
      signal.throwIfAborted();
      try {
        const found = this.#changeAt(path, isFirst);
        if (found) changed.push(found);
        else feed.setTrouble(path);
      } catch (error) {
        feed.setTrouble(path, error);
      }
    });
    changed.sort(oldestFirst);
    // Known inodes come first, so that a log is known to be gone before its copy is examined.
    const logs = new Map<Found, LogFile | "unknown" | undefined>();
    for (const found of changed)
      logs.set(found, await this.#guarded(found, () => this.#recognize(found)));
    for (const found of changed.filter((each) => logs.get(each) === "unknown"))
      logs.set(found, await this.#guarded(found, () => this.#identify(found, isFirst)));
    return [...logs.values()].filter((log) => typeof log === "object");
  }

  #matches(path: string): boolean {
    const { pattern } = this.#options;
    return path.startsWith(pattern.root.replace(/\/?$/, "/")) && pattern.matches(path);
  }

  #changeAt(path: string, isFirst: boolean): Found | undefined {
    const table = this.#table;
    const known = table.byPath.get(path);
    // A new version of the job may have another Path.
    if (isFirst && known && !this.isRelevant(path)) return void table.forget(known);
    const stats = statsAt(path);
    table.copies.delete(path);
    if (known && stats?.inode !== known.position.inode) table.unlist(known);
    else if (known && stats && stampOf(stats) === known.checkedStamp) {
      known.wasSeen = true;
      return undefined;
    }
    return stats && { ...stats, path };
  }

  async #guarded<T>({ path }: Found, work: () => Promise<T>): Promise<T | undefined> {
    const { feed, signal } = this.#options;
    signal.throwIfAborted();
    await feed.commitIfLarge();
    try {
      const result = await work();
      feed.setTrouble(path);
      return result;
    } catch (error) {
      const isUnasked = error instanceof NotAllowed && !this.#matches(path);
      feed.setTrouble(path, isUnasked || codeOf(error) === "ENOENT" ? undefined : error);
      return undefined;
    }
  }

  /** Gives `use` the file that was found. The file is closed afterwards, unless a log keeps it. */
  async #withOpened<T>(found: Found, use: (opened: Opened) => Promise<T>): Promise<T | undefined> {
    const { path, inode } = found;
    const { byInode, doubted } = this.#table;
    const held = byInode.get(inode)?.content;
    const content = held ?? (await Content.open(path, this.#options.policy));
    try {
      const { isDeleted: _, ...stats } = await content.stats();
      if (stats.inode !== inode) return void doubted.add(path);
      const head = await content.read(0, HEAD_BYTES);
      // After a truncation in between, the size and the head would be those of different logs.
      const isHeadShort = !content.isGzip && head.length < Math.min(stats.size, HEAD_BYTES);
      if (isHeadShort || (await content.stats()).size < stats.size) return void doubted.add(path);
      return await use({ ...stats, path, content, head });
    } finally {
      if (!held && byInode.get(inode)?.content !== content) await content.close();
    }
  }

  /** Finds the log that has the file's inode, if the file still holds it. */
  async #recognize(found: Found): Promise<LogFile | "unknown" | undefined> {
    const table = this.#table;
    const file = table.byInode.get(found.inode);
    if (!file) return "unknown";
    const { position } = file;
    const isElsewhere = position.path !== found.path && !table.gone.has(file);
    // A link is another name for a log that is followed already.
    if (isElsewhere && statsAt(position.path)?.inode === found.inode) return undefined;
    return this.#withOpened(found, async (opened) => {
      if (await this.#holds(opened, file)) return this.#adopt(file, opened);
      table.lose(file);
      return "unknown";
    });
  }

  async #holds(opened: Opened, file: LogFile): Promise<boolean> {
    const { position } = file;
    const { path, size, content, head } = opened;
    if (isGzip(path) !== isGzip(position.path) || size < position.size) return false;
    // Only its being open shows that an empty file's inode has not been reused.
    if (!position.head && !file.content) return path === position.path;
    if (stampOf(opened) === stampOf(position) && head.equals(file.head)) return true;
    return position.skip !== "copy" && (await file.compareWith(content, head)) === "same";
  }

  async #identify(found: Found, isFirst: boolean): Promise<LogFile | undefined> {
    const table = this.#table;
    // The file may have a second name, under which it has just been identified.
    if (table.byInode.has(found.inode)) return undefined;
    return this.#withOpened(found, async (opened) => {
      const { path, head } = opened;
      const earlierPaths = earlierPathsOf(path);
      // An empty file with a rotated name may be about to become a copy.
      if (head.length === 0 && earlierPaths.length > 0) return undefined;
      if (!isFirst) this.#unlistMoved(earlierPaths, head);
      const copy = await this.#asCopy(opened, earlierPaths);
      if (copy) return this.#noteCopy(opened, copy);
      // A log may have been truncated or deleted since its own path was examined.
      for (const known of earlierPaths.flatMap((each) => table.byPath.get(each) ?? [])) {
        known.checkedStamp = undefined;
        const change = this.#changeAt(known.position.path, false);
        if (!change) continue;
        const log = await this.#recognize(change);
        table.doubted.add(change.path);
        if (typeof log === "object") log.checkedStamp = undefined;
        else if (!log && !isFirst) return void table.doubted.add(path);
      }
      const continued = await this.#continueGone(opened, [path, ...earlierPaths]);
      if (continued) return continued;
      if (await this.#identifyOriginals(earlierPaths, isFirst)) {
        const copy = await this.#asCopy(opened, earlierPaths);
        if (copy) return this.#noteCopy(opened, copy);
        // The original may have been truncated just now, so the next round decides.
        if (!isFirst) return void table.doubted.add(path);
      }
      const isFromEnd = isFirst && this.#options.source.From === "end";
      const isOld = isFirst && (!this.#matches(path) || (isFromEnd && isGzip(path)));
      return this.#add(opened, isOld ? "old" : undefined, isFromEnd);
    });
  }

  async #noteCopy(opened: Opened, copy: "read" | "unread"): Promise<LogFile | undefined> {
    return copy === "read" ? this.#add(opened, "copy") : void this.#table.copies.add(opened.path);
  }

  /** A copy may be found before its original. Returns whether one of the paths had a new log. */
  async #identifyOriginals(paths: string[], isFirst: boolean): Promise<boolean> {
    const { byPath, doubted } = this.#table;
    let hasFound = false;
    for (const path of paths.filter((each) => !byPath.has(each) && this.isRelevant(each))) {
      const stats = statsAt(path);
      const found = stats && { ...stats, path };
      const log = found && (await this.#guarded(found, () => this.#identify(found, isFirst)));
      if (!log) continue;
      log.checkedStamp = undefined;
      doubted.add(path);
      hasFound = true;
    }
    return hasFound;
  }

  /** A rotation may be under way, so a log with this head may have left its path since that was examined. */
  #unlistMoved(topics: string[], head: Buffer): void {
    const table = this.#table;
    for (const file of table.logsOf(topics)) {
      const { path, inode } = file.position;
      if (table.gone.has(file) || !startsWith(head, file.head) || statsAt(path)?.inode === inode)
        continue;
      table.unlist(file);
      table.doubted.add(path);
    }
  }

  /** Whether the file is a copy of the start of a log that can still be read, and whether that part was. */
  async #asCopy(opened: Opened, earlierPaths: string[]): Promise<"read" | "unread" | undefined> {
    const table = this.#table;
    const { path, content, head } = opened;
    const listed = earlierPaths.flatMap((each) => table.byPath.get(each) ?? []);
    const open = table.goneOf(earlierPaths).filter((file) => file.content);
    for (const file of [...listed, ...open]) {
      const { position } = file;
      if (!startsWith(file.head, head) && !startsWith(head, file.head)) continue;
      // The original is deleted once it has been compressed.
      if (path === `${position.path}.gz` && !table.gone.has(file)) return "unread";
      const { length, last } = await content.end(TAIL_BYTES);
      const read = (original: Content): Promise<Buffer> =>
        original.read(length - last.length, last.length);
      const bytes = await (file.content
        ? read(file.content)
        : this.#withOpened(position, (original) => read(original.content)).catch(() => undefined));
      if (bytes?.equals(last))
        return length <= position.offset || position.skip ? "read" : "unread";
    }
    return undefined;
  }

  /** Finds a log that is gone and that this file continues, as a copy or a compressed file does. */
  async #continueGone(opened: Opened, topics: string[]): Promise<LogFile | undefined> {
    const { path, content, head, mtimeMs } = opened;
    const candidates = this.#table.goneOf(topics).filter(({ position }) => position.head);
    candidates.sort((a, b) => Number(!!a.position.skip) - Number(!!b.position.skip));
    for (const file of head.length > 0 ? candidates : []) {
      const { position } = file;
      if (file.content && (path !== position.path || !(await file.content.stats()).isDeleted))
        continue;
      const isUnchanged = stampOf(opened) === stampOf(position) && head.equals(file.head);
      if (isUnchanged && isGzip(path) === isGzip(position.path) && path !== position.topic)
        return this.#adopt(file, opened);
      if (isGzip(position.path) || (position.skip && path === position.topic)) continue;
      const likeness = await file.compareWith(content, head);
      // Lines that were written between the copy and the truncation have been read from the original.
      const isEarlyCopy =
        likeness === "shorter" &&
        path !== position.topic &&
        mtimeMs <= position.mtimeMs + TIME_PRECISION_MS;
      if (likeness !== "same" && !isEarlyCopy) continue;
      if (isEarlyCopy) {
        const { length, last } = await content.end(TAIL_BYTES);
        if (length < position.offset) file.moveTo(length, last);
      }
      this.#adopt(file, opened);
      this.#table.save(file);
      return file;
    }
    return undefined;
  }

  async #add(
    opened: Opened,
    skip: "old" | "copy" | undefined,
    isFromEnd = false,
  ): Promise<LogFile> {
    const { path, inode, size, mtimeMs, content } = opened;
    const isAsked = this.#matches(path);
    const isOrigin = (each: string): boolean =>
      this.#matches(each) && (!isAsked || this.#isInUse(each));
    const topic =
      earlierPathsOf(path).find(isOrigin) ?? (isAsked ? path.replace(/\.gz$/, "") : path);
    const start = { offset: 0, head: "", tail: hashOf(Buffer.alloc(0)) };
    const file = this.#table.create({ path, topic, inode, size, mtimeMs, skip, ...start });
    if (skip && !content.isGzip) await file.moveToEndOf(content);
    else if (!skip && isFromEnd) await moveToLastLine(file, opened);
    return this.#adopt(file, opened);
  }

  /** Whether a log has this path, even if a rotation has renamed the file and not yet made the next. */
  #isInUse(path: string): boolean {
    return this.#table.hasTopic(path) || this.#examined.has(path) || statsAt(path) !== undefined;
  }

  #adopt(file: LogFile, { content, head, path, inode, size, mtimeMs }: Opened): LogFile {
    if (size !== file.position.size && file.position.isRead) file.position.isRead = false;
    this.#table.list(file, { path, inode, size, mtimeMs, head: head.toString("base64") });
    if (file.position.skip) this.#table.close(file);
    else this.#table.keepOpen(file, content);
    return file;
  }
}

/** Skips the complete lines. A line that is half written is sent whole once it ends. */
async function moveToLastLine(file: LogFile, { content, head, size }: Opened): Promise<void> {
  const format = formatOf(head);
  const start = Math.max(size - (size % format.unitBytes) - LAST_LINE_BYTES_MAX, 0);
  const from = Math.max(start - TAIL_BYTES, 0);
  const bytes = await content.read(from, size - from);
  let index = start - from;
  for (let end = format.endOfLine(bytes, index); end >= 0; end = format.endOfLine(bytes, index))
    index = end;
  file.position.isInSkippedLine = start > 0 && index === start - from;
  file.moveTo(from + index, bytes.subarray(0, index));
}
