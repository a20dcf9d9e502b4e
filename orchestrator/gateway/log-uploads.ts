import { createHash } from "node:crypto";
import { OutputSummary } from "../../core/model/output-summary.ts";
import { Turns } from "../../core/platform/turns.ts";
import type { LogEnd, UploadRef, UploadState } from "../../core/protocol/transfers.ts";
import type { BlobStore } from "../blobs/blob-store.ts";

/** Makes one blob of a rotated log when its run has ended. */
export class LogJoiner {
  readonly #blobs: BlobStore;
  readonly #claim: (upload: UploadRef, digest: string) => Promise<void>;
  /** A node that gave up on a slow request may be back while that request is still at work. */
  readonly #turns = new Turns();

  constructor(blobs: BlobStore, claim: (upload: UploadRef, digest: string) => Promise<void>) {
    this.#blobs = blobs;
    this.#claim = claim;
  }

  /** The blob holds all that the orchestrator has, which after a full disk is more than the node has. */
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

  /** A power cut may have left wrong bytes, since segments are not synced. */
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
    // No run has this number, so followers go on reading the segments until the report is in.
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
      await this.#claim(upload, blob);
      return { ...(await blobs.commit(joined, blob, size)), output: { ...output, blob } };
    } finally {
      await blobs.discard(joined);
    }
  }
}
