import { FRAME_HEADER_BYTES, joinFrame } from "../../core/base/frames.ts";

/** Joins consecutive writes to one stream into one frame, so that short writes share a header. */
export class FrameJoiner {
  readonly #onFrame: (frame: Buffer) => void;
  #growing: { type: number; parts: Uint8Array[] } | undefined;
  #bytes = 0;

  constructor(onFrame: (frame: Buffer) => void) {
    this.#onFrame = onFrame;
  }

  /** The size of the frame that is still growing, with its header. */
  get bytes(): number {
    return this.#bytes;
  }

  add(type: number, bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    if (this.#growing?.type !== type) {
      this.flush();
      this.#growing = { type, parts: [] };
      this.#bytes = FRAME_HEADER_BYTES;
    }
    this.#growing.parts.push(bytes);
    this.#bytes += bytes.length;
  }

  flush(): void {
    if (!this.#growing) return;
    const { type, parts } = this.#growing;
    this.#growing = undefined;
    this.#bytes = 0;
    this.#onFrame(joinFrame(type, parts));
  }
}
