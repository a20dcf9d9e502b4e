import { createHash } from "node:crypto";
import type { Stats } from "node:fs";
import { type FileHandle, open, stat } from "node:fs/promises";
import { causeOf, codeOf, DunlinError } from "../../core/base/errors.ts";
import { MiB } from "../../core/base/units.ts";
import { checkFileSize } from "../../core/model/uploads.ts";
import type { Upload } from "./inputs.ts";

const HASHED_BYTES = 1 * MiB;

/** One of a job's files, in memory or on disk. It stays open, so replacing it meanwhile does no harm. */
export class LocalFile {
  /** Its name in the job. */
  readonly name: string;
  readonly size: number;
  readonly #label: string;
  readonly #content: Uint8Array | FileHandle;
  readonly #isOwn: boolean;
  readonly #modifiedMs: number;

  private constructor(
    name: string,
    upload: Upload,
    content: Uint8Array | FileHandle,
    { size, mtimeMs }: Pick<Stats, "size" | "mtimeMs">,
  ) {
    this.name = name;
    this.size = size;
    this.#modifiedMs = mtimeMs;
    this.#label = "path" in upload ? upload.path : name;
    this.#content = content;
    this.#isOwn = "path" in upload;
  }

  static async open(name: string, upload: Upload): Promise<LocalFile> {
    if (upload instanceof Uint8Array)
      return new LocalFile(name, upload, upload, { size: upload.length, mtimeMs: 0 });
    const label = "path" in upload ? upload.path : name;
    try {
      // Opening a pipe would wait for its writer.
      const stats = await ("path" in upload ? stat(upload.path) : upload.handle.stat());
      if (!stats.isFile()) throw new Error("it is not a regular file");
      checkFileSize(label, stats.size);
      const handle = "path" in upload ? await open(upload.path) : upload.handle;
      return new LocalFile(name, upload, handle, await handle.stat());
    } catch (error) {
      throw error instanceof DunlinError ? error : unreadable(label, error);
    }
  }

  /** The bytes from `start`. A file on disk is read into `buffer`, if there is one. */
  async read(start: number, lengthMax: number, buffer?: Uint8Array): Promise<Uint8Array> {
    const length = Math.min(lengthMax, this.size - start);
    if (this.#content instanceof Uint8Array) return this.#content.subarray(start, start + length);
    const bytes = buffer?.subarray(0, length) ?? new Uint8Array(length);
    for (let done = 0; done < length; ) {
      const { bytesRead } = await this.#content
        .read(bytes, done, length - done, start + done)
        .catch((error: unknown) => Promise.reject(unreadable(this.#label, error)));
      if (bytesRead === 0) throw this.changedError();
      done += bytesRead;
    }
    return bytes;
  }

  async sha256(): Promise<string> {
    const [hash, buffer] = [createHash("sha256"), new Uint8Array(HASHED_BYTES)];
    for (let at = 0; at < this.size; at += HASHED_BYTES)
      hash.update(await this.read(at, HASHED_BYTES, buffer));
    return hash.digest("hex");
  }

  /** A digest can't tell that a file was still being written, since its first part stays the same. */
  async checkUnchanged(): Promise<void> {
    if (this.#content instanceof Uint8Array) return;
    const { size, mtimeMs } = await this.#content.stat();
    if (size !== this.size || mtimeMs !== this.#modifiedMs) throw this.changedError();
  }

  changedError(): DunlinError {
    return new DunlinError(
      "BadRequest",
      `${this.#label} changed while it was being uploaded`,
      "Try again once nothing writes to it.",
    );
  }

  async close(): Promise<void> {
    if (this.#isOwn && !(this.#content instanceof Uint8Array)) await this.#content.close();
  }
}

function unreadable(label: string, error: unknown): DunlinError {
  const code = codeOf(error) === "ENOENT" ? "NotFound" : "BadRequest";
  return new DunlinError(code, `Can't read ${label}: ${causeOf(error)}`, "Check the path.");
}
