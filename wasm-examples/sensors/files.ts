// AssemblyScript has no file API of its own, so this calls WASI directly. Any failure ends the run.
import {
  dirent,
  errno,
  errnoToString,
  fd_close,
  fd_readdir,
  fd_write,
  fdflags,
  oflags,
  path_open,
  path_unlink_file,
  rights,
} from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";

/** Dunlin opens `/` for a guest with mounts, as the first descriptor after the standard streams. */
const ROOT: u32 = 3;
const DIRENT_BYTES: usize = 24;
const LISTING_BYTES: usize = 4096;

const iovec = memory.data(8);
const result = memory.data(4);

export function fail(message: string): void {
  process.stderr.write(`${message}\n`);
  process.exit(1);
}

function check(code: errno, path: string): void {
  if (code !== errno.SUCCESS) fail(`${path}: failed with E${errnoToString(code)}`);
}

/** WASI takes no absolute paths. */
function fromRoot(path: string): Uint8Array {
  return Uint8Array.wrap(String.UTF8.encode(path.startsWith("/") ? path.slice(1) : path));
}

function open(path: string, mode: u16, wanted: u64, flags: u16): u32 {
  const name = fromRoot(path);
  check(path_open(ROOT, 0, name.dataStart, name.length, mode, wanted, 0, flags, result), path);
  return load<u32>(result);
}

/** Appends in one write, so that concurrent runs don't mix their lines. */
export function append(path: string, text: string): void {
  const fd = open(path, oflags.CREAT, rights.FD_WRITE, fdflags.APPEND);
  const bytes = Uint8Array.wrap(String.UTF8.encode(text));
  for (let done = 0; done < bytes.length; done += load<i32>(result)) {
    store<usize>(iovec, bytes.dataStart + done);
    store<usize>(iovec, bytes.length - done, 4);
    check(fd_write(fd, iovec, 1, result), path);
  }
  check(fd_close(fd), path);
}

export function namesIn(directory: string): string[] {
  const fd = open(directory, oflags.DIRECTORY, rights.FD_READDIR, 0);
  const listing = heap.alloc(LISTING_BYTES);
  const names: string[] = [];
  let cookie: u64 = 0;
  let end = listing + LISTING_BYTES;
  while (end === listing + LISTING_BYTES) {
    check(fd_readdir(fd, listing, LISTING_BYTES, cookie, result), directory);
    end = listing + load<usize>(result);
    for (let at = listing; at + DIRENT_BYTES <= end; ) {
      const entry = changetype<dirent>(at);
      at += DIRENT_BYTES + entry.namlen;
      // An entry that is cut off comes again in the next batch.
      if (at > end) break;
      names.push(String.UTF8.decodeUnsafe(at - entry.namlen, entry.namlen));
      cookie = entry.next;
    }
  }
  heap.free(listing);
  check(fd_close(fd), directory);
  return names;
}

export function remove(path: string): void {
  const name = fromRoot(path);
  check(path_unlink_file(ROOT, name.dataStart, name.length), path);
}
