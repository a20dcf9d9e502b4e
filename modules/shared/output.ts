// Standard output, buffered: a call to the host costs far more than copying a line.
import { fd_write } from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";
import { utf8 } from "./bytes";

const STDOUT: u32 = 1;
const BUFFER_BYTES: usize = 65536;
const buffer = heap.alloc(BUFFER_BYTES);
let filled: usize = 0;

export function printRange(from: usize, end: usize): void {
  for (let at = from; at < end; ) {
    if (filled === BUFFER_BYTES) flush();
    const count = min(end - at, BUFFER_BYTES - filled);
    memory.copy(buffer + filled, at, count);
    filled += count;
    at += count;
  }
}

export function printBytes(bytes: Uint8Array): void {
  printRange(bytes.dataStart, bytes.dataStart + bytes.length);
}

export function print(text: string): void {
  printBytes(utf8(text));
}

export function flush(): void {
  const iovec = memory.data(8);
  const written = memory.data(4);
  for (let at: usize = 0; at < filled; at += load<usize>(written)) {
    store<usize>(iovec, buffer + at);
    store<usize>(iovec, filled - at, 4);
    if (fd_write(STDOUT, iovec, 1, written) !== 0) process.exit(2);
  }
  filled = 0;
}
