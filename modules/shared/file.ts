// AssemblyScript has no file API of its own, so this calls WASI directly.
import {
  errno,
  fd_advise,
  fd_close,
  fd_filestat_set_times,
  fd_pread,
  fd_write,
  fstflags,
  lookupflags,
  oflags,
  path_open,
  rights,
} from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";
import { Location, Locator } from "./locations";
import { Status } from "./status";
import { fromRoot, ROOT, succeeded } from "./wasi";

/** How much to ask of the host at a time. */
export const CHUNK_BYTES: usize = 262144;

const STDIN: u32 = 0;
const ADVICE_COPY_MODE: u8 = 128;
const RIGHTS_TO_WRITE = rights.FD_WRITE | rights.FD_FILESTAT_SET_TIMES;

const iovec = memory.data(8);
const result = memory.data(4);
const sources = new Locator();
const targets = new Locator();

/** An open file. Its first failure is reported, and after that it reads as empty. */
export class File {
  path: string;
  fd: u32;
  hasFailed: bool = false;

  static open(path: string, followsLink: bool): File | null {
    const wanted = rights.FD_READ | rights.FD_SEEK | rights.FD_READDIR | rights.FD_FILESTAT_GET;
    const location = followsLink ? new Location(ROOT, fromRoot(path)) : sources.locate(path);
    const code = openAt(location, followsLink ? lookupflags.SYMLINK_FOLLOW : 0, 0, wanted);
    return succeeded(code, path) ? new File(path, load<u32>(result)) : null;
  }

  /** Dunlin lets a guest read its standard input at any offset. Its size is reported as 0. */
  static stdin(): File {
    return new File("(standard input)", STDIN);
  }

  /** An older agent can't read standard input at an offset, which counts as having none. */
  static hasStdin(): bool {
    store<usize>(iovec, result);
    store<usize>(iovec, 1, 4);
    return fd_pread(STDIN, iovec, 1, 0, result) === errno.SUCCESS && load<usize>(result) > 0;
  }

  static create(path: string): File | null {
    const code = openAt(targets.locate(path), 0, oflags.CREAT | oflags.TRUNC, RIGHTS_TO_WRITE);
    return succeeded(code, path) ? new File(path, load<u32>(result)) : null;
  }

  /** Creates a file where nothing is yet. A failure is not reported. */
  static tryCreateNew(path: string): File | null {
    const code = openAt(targets.locate(path), 0, oflags.CREAT | oflags.EXCL, RIGHTS_TO_WRITE);
    return code === errno.SUCCESS ? new File(path, load<u32>(result)) : null;
  }

  private constructor(path: string, fd: u32) {
    this.path = path;
    this.fd = fd;
  }

  status(): Status {
    const status = Status.ofDescriptor(this.fd);
    this.check(status.error);
    return status;
  }

  /** Returns the number of bytes read, which is 0 at the end. */
  read(offset: i64, into: usize, countMax: usize): usize {
    if (this.hasFailed) return 0;
    store<usize>(iovec, into);
    store<usize>(iovec, countMax, 4);
    return this.check(fd_pread(this.fd, iovec, 1, offset, result)) ? load<usize>(result) : 0;
  }

  /** Like `read`, but gives fewer bytes than are wanted only at the end. */
  fill(offset: i64, into: usize, wanted: usize): usize {
    let filled: usize = 0;
    while (filled < wanted) {
      const count = this.read(offset + filled, into + filled, wanted - filled);
      if (count === 0) break;
      filled += count;
    }
    return filled;
  }

  write(from: usize, end: usize): void {
    for (let at = from; at < end && !this.hasFailed; at += load<usize>(result)) {
      store<usize>(iovec, at);
      store<usize>(iovec, end - at, 4);
      this.check(fd_write(this.fd, iovec, 1, result));
    }
  }

  /**
   * Errors are ignored, because some file systems keep no times. The access time is set too, since
   * the host would have to read it in order to keep it.
   */
  trySetModified(timeNs: i64): void {
    fd_filestat_set_times(this.fd, 0, max(timeNs, 0), fstflags.SET_MTIM | fstflags.SET_ATIM_NOW);
  }

  /** WASI has no modes, so this uses a Dunlin extension. It works only for files in a result. */
  tryCopyMode(source: File): void {
    fd_advise(this.fd, source.fd, 0, ADVICE_COPY_MODE);
  }

  close(): void {
    if (this.fd !== STDIN) this.check(fd_close(this.fd));
  }

  check(code: errno): bool {
    if (!this.hasFailed) this.hasFailed = !succeeded(code, this.path);
    return !this.hasFailed;
  }
}

function openAt(location: Location, lookup: u32, mode: u16, wanted: u64): errno {
  const name = location.name;
  const directory = location.directory;
  return path_open(directory, lookup, name.dataStart, name.length, mode, wanted, 0, 0, result);
}
