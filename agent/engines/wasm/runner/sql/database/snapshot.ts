import { fstatSync } from "node:fs";
import { RunError } from "../../../../../../core/base/failure.ts";
import { MiB } from "../../../../../../core/base/units.ts";
import type { OpenFile } from "../../../wasip1/open-file.ts";
import { Restart } from "../errors.ts";
import type { Files, Listed } from "../files.ts";
import type { Image } from "../sqlite/vfs.ts";
import { openUnpacked } from "../text/byte-source.ts";
import { bytesAt, LOG_FORMATS, LOG_HEADER_BYTES, type LogFormat, type Overlay } from "./logs.ts";

/** File times are this coarse on FAT, so a second write within this time may leave no trace. */
const SETTLED_MS = 2000;
/** Most file systems take their times from a clock that ticks at least twice in this time. */
const FINE_TICK_MS = 20;
/** A database that was written this recently is likely to be written during a long query. */
const ACTIVE_MS = 3_600_000;
const PATIENCE_MS = 15_000;
const RETRY_MS = 1;

interface Log {
  format: LogFormat;
  file: OpenFile;
  id: string;
}

/**
 * One committed state of a database that another process may be writing. JavaScript can't take
 * SQLite's locks, so this never blocks the writer. It reads the files in place while they stay
 * unchanged. Otherwise it copies them, and keeps the copy only if it is provably consistent.
 */
export class Snapshot implements Image {
  size = 0;
  readonly #files: Files;
  readonly #listed: Listed;
  readonly #file: OpenFile;
  /** The time of the file's last change, when the reading began. */
  #changedNs = 0n;
  #log: Log | undefined;
  #overlay: Overlay | undefined;
  #copy: OpenFile | undefined;

  constructor(files: Files, listed: Listed) {
    this.#files = files;
    this.#listed = listed;
    const { file, isCopy } = openUnpacked(files, listed);
    this.#file = file;
    if (isCopy) {
      [this.#copy, this.size] = [file, file.size];
      return;
    }
    this.#begin();
    if (this.#ageMs() > SETTLED_MS) this.#readOverlay();
    if (this.#ageMs() <= SETTLED_MS || !this.#isUnchanged()) this.#takeCopy();
  }

  read(into: Uint8Array, offset: number): number {
    const wanted = into.subarray(0, Math.max(this.size - offset, 0));
    if (this.#copy) return this.#copy.read([wanted], offset);
    const { pageBytes = 1, offsets } = this.#overlay ?? {};
    const inLog = offsets?.get(Math.floor(offset / pageBytes) + 1);
    const log = inLog === undefined ? undefined : this.#log;
    const count = (log?.file ?? this.#file).read(
      [wanted],
      inLog === undefined ? offset : inLog + (offset % pageBytes),
    );
    if (log ? idOf(log.format, log.file) === log.id : this.#changeTime() === this.#changedNs)
      return count;
    this.#takeCopy();
    throw new Restart(this.#listed.path);
  }

  /** Copies a database that is in use. Returns true if it did, since the copy may have other rows. */
  secure(): boolean {
    if (this.#copy || (!this.#log && this.#ageMs() > ACTIVE_MS)) return false;
    this.#takeCopy();
    return true;
  }

  #takeCopy(): void {
    const copy = this.#files.lasting(() => this.#files.createScratch());
    const buffers = [Buffer.allocUnsafe(MiB), Buffer.allocUnsafe(MiB)] as const;
    const endMs = performance.now() + PATIENCE_MS;
    while (!this.#tryCopy(copy, ...buffers)) {
      if (performance.now() > endMs)
        throw new RunError(
          "InputMissing",
          `${this.#listed.path} changed during every attempt to copy it, for ${PATIENCE_MS / 1000} s`,
          "Have its writer use PRAGMA journal_mode = WAL, or commit less often.",
        );
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, RETRY_MS);
    }
    this.#files.close(this.#log?.file);
    this.#files.close(this.#file);
    this.#copy = copy;
  }

  /**
   * While one log is in use, it has every page that is written to the file, so reading the log after
   * the file repairs the copy. Without a log, the file must not change at all.
   */
  #tryCopy(copy: OpenFile, buffer: Buffer, other: Buffer): boolean {
    this.#begin();
    const log = this.#log;
    const tickMs = this.#changedNs % 10_000_000n === 0n ? SETTLED_MS : FINE_TICK_MS;
    /** These were read so soon after a write that another may have had the same time. */
    let doubtedBytes = 0;
    const holds = (): boolean =>
      log ? this.#hasSameLog() : this.#changeTime() === this.#changedNs;
    const { size } = this.#file;
    for (let at = 0; at < size; at += buffer.length) {
      if (!log && this.#ageMs() <= tickMs) doubtedBytes = at + buffer.length;
      copy.write([buffer.subarray(0, this.#file.read([buffer], at))], 0, at);
      if (!holds()) return false;
    }
    this.#readOverlay();
    if (log && this.#overlay) {
      const { pageBytes, offsets } = this.#overlay;
      const page = buffer.subarray(0, pageBytes);
      for (const [number, at] of offsets) {
        log.file.read([page], at);
        if (number > 0 && number * pageBytes <= this.size)
          copy.write([page], 0, (number - 1) * pageBytes);
      }
    }
    for (let at = 0; at < doubtedBytes; at += buffer.length) {
      const count = this.#file.read([buffer], at);
      if (copy.read([other], at) < count || buffer.compare(other, 0, count, 0, count) !== 0)
        return false;
    }
    return log ? holds() : this.#isUnchanged();
  }

  #begin(): void {
    this.#files.close(this.#log?.file);
    this.#changedNs = this.#changeTime();
    this.#log = this.#openLog();
  }

  #readOverlay(): void {
    this.#overlay = this.#log?.format.read(this.#log.file);
    this.size = this.#overlay ? this.#overlay.pageCount * this.#overlay.pageBytes : this.#file.size;
  }

  #isUnchanged(): boolean {
    return this.#hasSameLog() && this.#changeTime() === this.#changedNs;
  }

  /** The log is opened again, because the writer may have deleted it and begun another. */
  #hasSameLog(): boolean {
    const log = this.#openLog();
    this.#files.close(log?.file);
    return log?.id === this.#log?.id;
  }

  #openLog(): Log | undefined {
    for (const format of LOG_FORMATS) {
      const file = this.#files.openBeside(this.#listed, format.suffix);
      const id = file && idOf(format, file);
      if (file && id) return { format, file, id };
      this.#files.close(file);
    }
    return undefined;
  }

  #changeTime(): bigint {
    return fstatSync(this.#file.fd, { bigint: true }).ctimeNs;
  }

  #ageMs(): number {
    return Date.now() - Number(this.#changedNs / 1_000_000n);
  }
}

function idOf(format: LogFormat, file: OpenFile): string | undefined {
  return format.idOf(bytesAt(file, 0, LOG_HEADER_BYTES));
}
