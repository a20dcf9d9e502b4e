import { mkdir, readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf, messageOf } from "../../core/base/errors.ts";
import { linkOrCopy, sizeOf, syncPath, unlessMissing } from "../../core/platform/files.ts";
import type { Logger } from "../../core/platform/logger.ts";
import type { KeptResult, UploadRef } from "../../core/protocol/transfers.ts";
import { freeBytesAt } from "../disk/free-space.ts";
import type { BlobClient, BlobFile } from "../link/blob-client.ts";
import type { Published } from "./publisher.ts";

/** Archives that stay on this node until they are requested. They are never evicted. */
export class KeptResults {
  readonly #directory: string;
  readonly #bytesMax: number;
  readonly #logger: Logger;
  /** The executions whose archives are being uploaded, or are queued for upload. */
  readonly #requested = new Set<string>();
  readonly #closing = new AbortController();
  #sending = Promise.resolve();

  constructor(directory: string, bytesMax: number, logger: Logger) {
    this.#directory = directory;
    this.#bytesMax = bytesMax;
    this.#logger = logger;
  }

  /** Measures the files themselves, so that an operator can free space by deleting some. */
  async isFull(): Promise<boolean> {
    let bytes = 0;
    for (const name of (await unlessMissing(readdir(this.#directory))) ?? [])
      bytes += (await sizeOf(join(this.#directory, name))) ?? 0;
    return bytes >= this.#bytesMax;
  }

  /** A failed upload would lose its result, so it may exceed the limit while that much disk is free. */
  async canRescue(): Promise<boolean> {
    return !(await this.isFull()) || (await freeBytesAt(this.#directory)) >= this.#bytesMax;
  }

  async keep(upload: UploadRef, { path: source, sha256, size }: BlobFile): Promise<Published> {
    const directory = this.#directory;
    const path = this.#pathOf(upload);
    await mkdir(directory, { recursive: true });
    await rm(path, { force: true });
    await linkOrCopy(source, path);
    for (const each of [path, directory, dirname(directory)]) await syncPath(each);
    return { Type: "local", Params: { Blob: sha256, Size: String(size), Keep: "true" } };
  }

  /** Uploads and deletes each result in turn. The orchestrator repeats requests that are still open. */
  send(results: KeptResult[], blobs: BlobClient): void {
    for (const result of results) {
      const { executionId } = result.upload;
      if (this.#requested.has(executionId)) continue;
      this.#requested.add(executionId);
      this.#sending = this.#sending
        .then(() => this.#uploadAndDelete(result, blobs))
        .catch((error: unknown) => {
          this.#logger.warn(
            { executionId, error: messageOf(error) },
            "Could not send a kept result",
          );
        })
        .finally(() => this.#requested.delete(executionId));
    }
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.#sending;
  }

  async #uploadAndDelete({ upload, sha256, size }: KeptResult, blobs: BlobClient): Promise<void> {
    const { signal } = this.#closing;
    const path = this.#pathOf(upload);
    try {
      await blobs.upload(upload, { path, sha256, size }, signal);
    } catch (error) {
      const isGone = codeOf(error) === "ENOENT";
      const reason = isGone ? "it is no longer on its disk" : messageOf(error);
      await blobs.abandon(upload, { reason, isGone }, signal);
      throw error;
    }
    await rm(path, { force: true });
  }

  #pathOf({ executionId }: UploadRef): string {
    return join(this.#directory, `${executionId}.tar.gz`);
  }
}
