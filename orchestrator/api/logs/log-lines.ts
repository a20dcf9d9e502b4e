import type { Frame } from "../../../core/base/frames.ts";
import { KiB } from "../../../core/base/units.ts";

const NEWLINE = 0x0a;

/** A longer line is split, so that output without a newline still appears. */
const LINE_BYTES_MAX = 64 * KiB;

/** Puts a name before each line of one run, so that many runs can share a terminal. */
export class LinePrefixer {
  readonly #prefix: Buffer;
  readonly #unfinished = new Map<number, Buffer>();

  constructor(name: string) {
    this.#prefix = Buffer.from(`${name}: `);
  }

  /** Returns the prefixed lines that the frame completes. */
  push({ type, bytes }: Frame): Frame {
    let rest = Buffer.concat([this.#unfinished.get(type) ?? Buffer.alloc(0), bytes]);
    const parts: Uint8Array[] = [];
    for (;;) {
      // The split does not depend on how the bytes arrive, so a reader can resume by offset.
      const newline = rest.subarray(0, LINE_BYTES_MAX + 1).indexOf(NEWLINE);
      if (newline < 0 && rest.length <= LINE_BYTES_MAX) break;
      const end = newline < 0 ? LINE_BYTES_MAX : newline;
      parts.push(this.#prefix, rest.subarray(0, end), Buffer.of(NEWLINE));
      rest = rest.subarray(newline < 0 ? end : end + 1);
    }
    this.#unfinished.set(type, rest);
    return { type, bytes: Buffer.concat(parts) };
  }

  /** Returns the last line of each stream, if it has no newline. */
  flush(): Frame[] {
    const types = [...this.#unfinished].filter(([, rest]) => rest.length > 0).map(([type]) => type);
    return types.map((type) => this.push({ type, bytes: Buffer.of(NEWLINE) }));
  }
}
