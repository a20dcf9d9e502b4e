import { Buffer, viewOf } from "./buffer.ts";
import { missing } from "./errors.ts";
import { host } from "./host.ts";

const words = new Uint32Array(1024);
let used = words.length;

/** QuickJS's own generator is seeded before the snapshot, so every run would repeat its numbers. */
export function random(): number {
  if (used === words.length) {
    host.fillRandom(viewOf(words));
    used = 0;
  }
  return (
    (((words[used++] as number) >>> 5) * 2 ** 26 + ((words[used++] as number) >>> 6)) / 2 ** 53
  );
}

export const crypto = {
  subtle: missing(
    "crypto.subtle",
    "digest importKey generateKey deriveBits deriveKey sign verify encrypt decrypt",
  ),
  getRandomValues<T extends ArrayBufferView>(values: T): T {
    host.fillRandom(viewOf(values));
    return values;
  },
  randomUUID(): string {
    const bytes = crypto.getRandomValues(new Buffer(16));
    bytes[6] = ((bytes[6] as number) & 0x0f) | 0x40;
    bytes[8] = ((bytes[8] as number) & 0x3f) | 0x80;
    return bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },
};
