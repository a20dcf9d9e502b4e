import type { FileHandle } from "node:fs/promises";
import { MiB } from "../../core/base/units.ts";

const WAITING_BYTES_MAX = 1 * MiB;

/** Appends chunks to a file. Chunks that arrive during one write are batched into the next. */
export class BatchedWriter {
  readonly #handle: FileHandle;
  /** Each write adds to the file's `bytes`. */
  readonly #file: { bytes: number };
  readonly #release: ((chunk: Uint8Array) => void) | undefined;
  #waiting: Uint8Array[] = [];
  #waitingBytes = 0;
  #writing: Promise<void> | undefined;
  #failure: { error: unknown } | undefined;

  constructor(handle: FileHandle, file: { bytes: number }, release?: (chunk: Uint8Array) => void) {
    this.#release = release;
    this.#handle = handle;
    this.#file = file;
  }

  /** @throws the error of an earlier write. */
  async write(chunk: Uint8Array): Promise<void> {
    if (this.#failure) throw this.#failure.error;
    if (chunk.length === 0) return;
    this.#waiting.push(chunk);
    this.#waitingBytes += chunk.length;
    this.#writing ??= this.#drain();
    if (this.#waitingBytes >= WAITING_BYTES_MAX) await this.#writing;
  }

  async close(): Promise<void> {
    await this.#writing;
    await this.#handle.close();
    if (this.#failure) throw this.#failure.error;
  }

  async #drain(): Promise<void> {
    try {
      while (this.#waiting.length > 0) {
        const [batch, batchBytes] = [this.#waiting, this.#waitingBytes];
        [this.#waiting, this.#waitingBytes] = [[], 0];
        const { bytesWritten } = await this.#handle.writev(batch);
        this.#file.bytes += bytesWritten;
        // A nearly full disk accepts part of a write, and reports the error only at the next one.
        if (bytesWritten < batchBytes)
          this.#waiting.unshift(Buffer.concat(batch).subarray(bytesWritten));
        this.#waitingBytes += batchBytes - bytesWritten;
        for (const chunk of batch) this.#release?.(chunk);
      }
    } catch (error) {
      this.#failure = { error };
    }
    this.#writing = undefined;
  }
}
