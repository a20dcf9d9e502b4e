import {
  type BigIntStats,
  closeSync,
  constants,
  fchmodSync,
  fdatasyncSync,
  fstatSync,
  ftruncateSync,
  openSync,
  readSync,
  writeSync,
} from "node:fs";
import { OPEN_SAFELY, pathOfOpen } from "../../../../core/platform/host-files.ts";
import { FD_FLAG, WasiError } from "./abi.ts";
import { type DiskQuota, inodeOf } from "./disk-quota.ts";

/** The most bytes in one system call. Runtimes refuse 2 GiB and more. */
const TRANSFER_BYTES_MAX = 2 ** 30;

export interface FileMode {
  reads: boolean;
  writes: boolean;
  creates: boolean;
  appends: boolean;
}

/** A regular file that a guest has open. Bytes go straight between the disk and its memory. */
export class OpenFile {
  fd = -1;
  position = 0;
  /** The permissions that the file had when it was opened, or that were set here since. */
  mode: number;
  readonly #hostPath: string;
  readonly #inode: string;
  readonly #quota: DiskQuota;
  readonly #access: number;
  #appends: boolean;

  constructor(hostPath: string, { reads, writes, creates, appends }: FileMode, quota: DiskQuota) {
    this.#access =
      !writes && !creates ? constants.O_RDONLY : reads ? constants.O_RDWR : constants.O_WRONLY;
    this.#appends = appends && writes;
    const creation = creates ? constants.O_CREAT | constants.O_EXCL : 0;
    const open = (): BigIntStats => {
      this.fd = openSync(hostPath, this.#hostFlags | creation | OPEN_SAFELY, 0o666);
      return fstatSync(this.fd, { bigint: true });
    };
    const stats = creates ? quota.create(hostPath, open) : open();
    if (!stats.isFile()) {
      closeSync(this.fd);
      throw new WasiError("EACCES");
    }
    this.mode = Number(stats.mode) & 0o7777;
    this.#hostPath = hostPath;
    this.#inode = inodeOf(stats);
    this.#quota = quota;
    quota.opened(this.#inode);
  }

  get size(): number {
    return fstatSync(this.fd).size;
  }

  /** Reads at `offset`. Without one, it reads at the position and advances it. */
  read(buffers: Uint8Array[], offset?: number): number {
    const start = offset ?? this.position;
    const total = transfer(buffers, (buffer, length, done) =>
      readSync(this.fd, buffer, 0, length, start + done),
    );
    if (offset === undefined) this.position += total;
    return total;
  }

  write(buffers: Uint8Array[], flags: number, offset?: number): number {
    const { size } = this;
    const start = this.#appends ? size : (offset ?? this.position);
    const length = buffers.reduce((sum, buffer) => sum + buffer.length, 0);
    if (length > 0) this.#quota.resize(this.#inode, Math.max(0, start + length - size));
    const total = transfer(buffers, (buffer, count, done) => {
      // A nearly full disk accepts part of a write, and reports the error only at the next write.
      for (let at = 0; at < count; )
        at += writeSync(this.fd, buffer, at, count - at, this.#appends ? null : start + done + at);
      return count;
    });
    if (offset === undefined) this.position = start + total;
    if (flags & (FD_FLAG.sync | FD_FLAG.dataSync)) fdatasyncSync(this.fd);
    return total;
  }

  resize(size: number): void {
    this.#quota.resize(this.#inode, size - this.size);
    ftruncateSync(this.fd, size);
  }

  setMode(mode: number): void {
    if (mode !== this.mode) fchmodSync(this.fd, mode);
    this.mode = mode;
  }

  /** The kernel does the appending, so that other writers to a host's file lose nothing. */
  setAppending(appends: boolean): void {
    if (appends === this.#appends || this.#access === constants.O_RDONLY) return;
    this.#appends = appends;
    const reopened = openSync(pathOfOpen(this.fd, this.#hostPath), this.#hostFlags);
    closeSync(this.fd);
    this.fd = reopened;
  }

  close(): void {
    this.#quota.closed(this.#inode);
    closeSync(this.fd);
  }

  get #hostFlags(): number {
    return this.#access | (this.#appends ? constants.O_APPEND : 0);
  }
}

/** Transfers the buffers in order, and stops after a short transfer. */
function transfer(
  buffers: Uint8Array[],
  move: (buffer: Uint8Array, length: number, done: number) => number,
): number {
  let done = 0;
  for (const buffer of buffers) {
    const moved = move(buffer, Math.min(buffer.length, TRANSFER_BYTES_MAX - done), done);
    done += moved;
    if (moved < buffer.length || done === TRANSFER_BYTES_MAX) break;
  }
  return done;
}
