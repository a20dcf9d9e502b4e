// AssemblyScript has no file API of its own, so this calls WASI directly.
import {
  fd_close,
  fd_read,
  path_open,
} from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";

/** Dunlin opens `/` for a guest with mounts, as the first descriptor after the standard streams. */
const ROOT: u32 = 3;
const FOLLOW_SYMLINKS: u32 = 1;
const RIGHT_TO_READ: u64 = 2;
const NEWLINE: u8 = 10;
const RETURN: u8 = 13;
export const LINE_BYTES_MAX = 65536;

/** Calls `take` with the addresses of each line of a file. Returns false if the file can't be read. */
export function forEachLine(path: string, take: (start: usize, end: usize) => void): bool {
  const name = String.UTF8.encode(path.startsWith("/") ? path.slice(1) : path);
  const result = memory.data(4);
  const iovec = memory.data(8);
  const errno = path_open(
    ROOT,
    FOLLOW_SYMLINKS,
    changetype<usize>(name),
    name.byteLength,
    0,
    RIGHT_TO_READ,
    0,
    0,
    result,
  );
  if (errno !== 0) return false;
  const fd = load<u32>(result);

  const buffer = new Uint8Array(LINE_BYTES_MAX);
  let filled = 0;
  let lastBreak = NEWLINE;
  let isAtEnd = false;
  while (!isAtEnd) {
    store<usize>(iovec, buffer.dataStart + filled);
    store<usize>(iovec, buffer.length - filled, 4);
    if (filled === buffer.length || fd_read(fd, iovec, 1, result) !== 0) return false;
    isAtEnd = load<u32>(result) === 0;
    filled += load<u32>(result);

    const data = buffer.dataStart;
    let start = 0;
    for (let at = 0; at < filled; at++) {
      const byte = load<u8>(data + at);
      if (byte !== NEWLINE && byte !== RETURN) continue;
      const endsPair = byte === NEWLINE && at === start && lastBreak === RETURN;
      if (!endsPair) take(data + start, data + at);
      lastBreak = byte;
      start = at + 1;
    }
    buffer.copyWithin(0, start, filled);
    filled -= start;
  }
  take(buffer.dataStart, buffer.dataStart + filled);
  return fd_close(fd) === 0;
}
