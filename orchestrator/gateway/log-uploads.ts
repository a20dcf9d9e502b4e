import { createHash } from "node:crypto";
import { OutputSummary } from "../../core/model/output-summary.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import type { LogEnd, UploadRef, UploadState } from "../../core/protocol/transfers.ts";
import type { BlobStore } from "../blobs/blob-store.ts";

/** Makes one blob of a rotated log when its run has ended. */
export class LogJoiner {
  readonly #blobs: BlobStore;
  readonly #addRef: (upload: UploadRef, digest: string) => Promise<void>;
  /** A node may retry while its slow request is still running, so commits are serialized. */
  readonly #turns = new KeyedMutex();

  constructor(blobs: BlobStore, addRef: (upload: UploadRef, digest: string) => Promise<void>) {
    this.#blobs = blobs;
    this.#addRef = addRef;
  }

  /** The blob holds all segments that arrived. That can be more than the node has, if its disk was full. */
  commit(upload: UploadRef, end: LogEnd): Promise<UploadState> {
    const { logs } = this.#blobs;
    return this.#turns.take(upload.executionId, async () => {
      if (logs.endOf(upload) >= end.size) {
        if (await this.#matches(upload, end)) return this.#join(upload);
        await logs.discard(upload, end.from);
      }
      return { size: logs.endOf(upload), committed: false };
    });
  }

  /** Segments are not synced, so a power cut may have corrupted them. */
  async #matches(upload: UploadRef, { from, size, sha256 }: LogEnd): Promise<boolean> {
    const { logs } = this.#blobs;
    const segment = logs.startsOf(upload).findLast((start) => start <= from);
    // A log that was trimmed here has nothing left to compare.
    if (segment === undefined) return true;
    const hash = createHash("sha256");
    for await (const { offset, bytes } of logs.read(upload, { segment, offset: from }))
      hash.update(bytes.subarray(0, Math.max(0, size - offset)));
    return hash.digest("hex") === sha256 || (logs.startsOf(upload)[0] ?? 0) > from;
  }

  async #join(upload: UploadRef): Promise<UploadState> {
    const blobs = this.#blobs;
    // No run has the number 0, so followers keep reading the segments until the report arrives.
    const joined = { ...upload, run: 0 };
    await blobs.discard(joined);
    const hash = createHash("sha256");
    let size = 0;
    const copied = async function* (): AsyncGenerator<Uint8Array> {
      for await (const bytes of blobs.logs.packed(upload)) {
        await blobs.append(joined, size, [bytes], Number.POSITIVE_INFINITY);
        hash.update(bytes);
        size += bytes.length;
        yield bytes;
      }
    };
    try {
      const output = (await OutputSummary.of(copied())).toOutput();
      const blob = hash.digest("hex");
      await this.#addRef(upload, blob);
      return { ...(await blobs.commit(joined, blob, size)), output: { ...output, blob } };
    } finally {
      await blobs.discard(joined);
    }
  }
}
