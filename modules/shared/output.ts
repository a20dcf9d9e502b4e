// Standard output, buffered: a call to the host costs far more than copying a line.
import { fd_write } from "@assemblyscript/wasi-shim/assembly/bindings/wasi_snapshot_preview1";
import { copyShort, paddedBuffer, utf8 } from "./bytes";

const STDOUT: u32 = 1;
const BUFFER_BYTES: usize = 65536;
const SHORT_BYTES_MAX: usize = 256;
const DIGITS_MAX: usize = 20;
const ZERO: u8 = 48;
const buffer = paddedBuffer(BUFFER_BYTES);
const digits = paddedBuffer(DIGITS_MAX + 1);
let filled: usize = 0;

/** The range must lie in a padded buffer. */
export function printRange(from: usize, end: usize): void {
  const count = end - from;
  if (count <= SHORT_BYTES_MAX && filled + count <= BUFFER_BYTES) {
    copyShort(buffer + filled, from, count);
    filled += count;
  } else printAny(from, end);
}

export function print(text: string): void {
  const bytes = utf8(text);
  printAny(bytes.dataStart, bytes.dataStart + bytes.length);
}

/** Prints a number and one more byte. Unlike `toString`, it allocates nothing. */
export function printNumber(value: u64, suffix: u8): void {
  let at = digits + DIGITS_MAX;
  store<u8>(at, suffix);
  let rest = value;
  do {
    store<u8>(--at, ZERO + u8(rest % 10));
    rest /= 10;
  } while (rest > 0);
  printRange(at, digits + DIGITS_MAX + 1);
}

function printAny(from: usize, end: usize): void {
  for (let at = from; at < end; ) {
    if (filled === BUFFER_BYTES) flush();
    const count = min(end - at, BUFFER_BYTES - filled);
    memory.copy(buffer + filled, at, count);
    filled += count;
    at += count;
  }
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
