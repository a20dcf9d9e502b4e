import type { UploadView } from "../../core/api/replies/index.ts";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import type { Chunks } from "../../core/base/frames.ts";
import { quote } from "../../core/base/messages.ts";
import { formatBytes, GiB, MiB } from "../../core/base/units.ts";
import { checkFileSize, type FileDigest } from "../../core/model/uploads.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import { keys, type UnusedUpload } from "../state/layout.ts";
import { hasAnyUnder, valuesUnder } from "../state/pages.ts";
import type { Parts } from "../state/parts.ts";
import type { BlobStore, FileUpload } from "./blob-store.ts";
import type { DiskBudget } from "./disk-budget.ts";
import type { BlobOwners } from "./owners.ts";

/** The limits on one namespace's partial and unused uploads. */
const UNUSED_BYTES_MAX = 16 * GiB;
const UNUSED_COUNT_MAX = 1000;

/** However little space there is, an upload stays for this long after its last request. */
const IDLE_MS_MIN = 600_000;
/** The time of the last request is stored only this often. */
const TOUCH_INTERVAL_MS = 60_000;

const BATCH_BYTES = 1 * MiB;

interface FileUploadsParts extends Parts {
  blobs: BlobStore;
  budget: DiskBudget;
  blobOwners: BlobOwners;
}

/** The files that users upload before their jobs. Each is held for its namespace until a job uses it. */
export class FileUploads {
  readonly #parts: FileUploadsParts;
  /** By their keys in the store. */
  readonly #unused = new Map<string, UnusedUpload>();
  /** The requests that are under way. */
  readonly #active = new Set<FileUpload>();
  /** Changes to one namespace's uploads are serialized, so that its limits hold. */
  readonly #namespaces = new KeyedMutex();
  readonly #commits = new KeyedMutex();

  private constructor(parts: FileUploadsParts) {
    this.#parts = parts;
  }

  static async open(parts: FileUploadsParts): Promise<FileUploads> {
    const uploads = new FileUploads(parts);
    const stored = await valuesUnder<UnusedUpload>(parts.store, keys.upload());
    for (const each of stored) uploads.#unused.set(keyOf(each), each);
    // Another leader may have finished or removed an upload that began here.
    await parts.blobs.discardFilesExcept(stored.map(refOf));
    return uploads;
  }

  /** How much of the file the namespace has. The answer never depends on other namespaces. */
  async stateOf(namespace: string, file: FileDigest): Promise<UploadView> {
    const { blobs, blobOwners } = this.#parts;
    const upload = refOf({ namespace, digest: file.SHA256 });
    const isOwned = await blobOwners.include(file.SHA256, [namespace]);
    const size = isOwned ? await blobs.size(file.SHA256) : undefined;
    if (size === file.Size) return { ...file, Received: size, IsStored: true };
    if (size !== undefined)
      throw invalid(
        `The file ${file.SHA256} has ${size} bytes, not ${file.Size}`,
        "Give its real size.",
      );
    const isBegun = this.#unused.get(keyOf(upload))?.size === file.Size;
    return { ...file, Received: isBegun ? await blobs.uploadedBytes(upload) : 0, IsStored: false };
  }

  /** Appends the bytes if `offset` is the upload's end, and stores the file once it is complete. */
  async append(
    namespace: string,
    file: FileDigest,
    offset: number,
    chunks: Chunks,
  ): Promise<UploadView> {
    const { blobs, budget } = this.#parts;
    checkFileSize("The file", file.Size);
    const upload = refOf({ namespace, digest: file.SHA256 });
    this.#active.add(upload);
    try {
      const state = await this.stateOf(namespace, file);
      if (state.IsStored) return state;
      await this.#checkFits(file.Size);
      await this.#namespaces.take(namespace, () => this.#record(upload, file.Size));
      await this.#reserve(upload, file.Size - state.Received);
      const Received = await blobs.append(upload, offset, batched(chunks), file.Size);
      if (Received < file.Size) return { ...state, Received };
      budget.release(keyOf(upload));
      return await this.#commits.take(keyOf(upload), () => this.#commit(upload, file));
    } finally {
      this.#active.delete(upload);
    }
  }

  /** Stops holding the files that a stored job now holds. */
  async release(namespace: string, digests: string[]): Promise<void> {
    for (const digest of digests) {
      const upload = this.#unused.get(keyOf({ namespace, digest }));
      if (upload) await this.#removeIf(upload, () => !this.#isActive(upload));
    }
  }

  /** Removes the uploads that have had no request for `ageMs`. */
  async expire(ageMs: number): Promise<void> {
    const isDue = (upload: UnusedUpload): boolean =>
      !this.#isRecent(upload) && this.#ageMsOf(upload) >= ageMs;
    for (const upload of this.#oldestFirst()) await this.#removeIf(upload, isDue);
  }

  /** Removes idle uploads, oldest first. Returns the bytes freed. */
  async free(wantedBytes: number): Promise<number> {
    const all = this.#oldestFirst();
    // A job's first file must stay while its last one is still being sent.
    const busy = new Set(all.filter((each) => this.#isRecent(each)).map((each) => each.namespace));
    let freedBytes = 0;
    for (const upload of all)
      if (freedBytes < wantedBytes && !busy.has(upload.namespace))
        freedBytes += await this.#removeIf(upload, (each) => !this.#isRecent(each));
    return freedBytes;
  }

  async #checkFits(size: number): Promise<void> {
    const bytesMax = await this.#parts.budget.uploadBytesMax();
    if (size <= bytesMax) return;
    throw new DunlinError(
      "TooLarge",
      `The file has ${formatBytes(size)}, and the orchestrator's disk can hold ${formatBytes(bytesMax)}`,
      "Move its data directory to a larger disk, or have the nodes read the file from S3 or a web server.",
    );
  }

  async #reserve(upload: FileUpload, bytes: number): Promise<void> {
    // Like a result, an upload leaves the headroom that logs and jobs need.
    const request = { name: keyOf(upload), bytes, kind: "result", reservesSpace: true } as const;
    if (bytes === 0 || (await this.#parts.budget.admit(request))) return;
    throw new DunlinError(
      "ServiceUnavailable",
      `The orchestrator's disk has no space for another ${formatBytes(bytes)}`,
      "Try again when retention has freed space, or free space on the disk of its data directory.",
    );
  }

  async #record({ namespace, digest }: FileUpload, size: number): Promise<void> {
    const { writer, now } = this.#parts;
    const upload: UnusedUpload = { namespace, digest, size, touchedSteadyMs: now().steadyMs };
    const known = this.#unused.get(keyOf(upload));
    if (known?.size !== size) {
      if (known) await this.#remove(known);
      await this.#makeSpaceFor(upload);
    } else if (this.#ageMsOf(known) < TOUCH_INTERVAL_MS) return;
    await writer.write((transaction) => transaction.put(keyOf(upload), upload));
    this.#unused.set(keyOf(upload), upload);
  }

  /** Keeps a namespace within its limits, by removing its own oldest uploads. */
  async #makeSpaceFor({ namespace, size }: UnusedUpload): Promise<void> {
    const own = this.#oldestFirst().filter((each) => each.namespace === namespace);
    const fits = (others: UnusedUpload[]): boolean =>
      others.length < UNUSED_COUNT_MAX &&
      others.reduce((sum, each) => sum + each.size, size) <= UNUSED_BYTES_MAX;
    if (!fits(own.filter((each) => this.#isRecent(each))))
      throw new DunlinError(
        "TooLarge",
        `The namespace ${quote(namespace)} may have ${UNUSED_COUNT_MAX} files or ${formatBytes(UNUSED_BYTES_MAX)} that no job uses yet`,
        "Submit the jobs that use its earlier uploads, or try again in ten minutes.",
      );
    for (const oldest of own.filter((each) => !this.#isRecent(each))) {
      if (fits(own)) return;
      await this.#remove(oldest);
      own.splice(own.indexOf(oldest), 1);
    }
  }

  async #commit(upload: FileUpload, file: FileDigest): Promise<UploadView> {
    const { blobs, writer } = this.#parts;
    // A repeated request may have waited for the first one's commit.
    const { IsStored: isOwned } = await this.stateOf(upload.namespace, file);
    const record = (): Promise<void> =>
      writer.write((transaction) => transaction.put(useKeyOf(upload), true));
    const { committed } = await blobs.commit(upload, file.SHA256, file.Size, { isOwned, record });
    if (committed) return { ...file, Received: file.Size, IsStored: true };
    throw invalid(
      `The bytes that arrived do not have the SHA-256 ${file.SHA256}, and were discarded`,
      "Check the digest and the size, and upload the file again from its start.",
    );
  }

  #removeIf(upload: UnusedUpload, isDue: (upload: UnusedUpload) => boolean): Promise<number> {
    return this.#namespaces.take(upload.namespace, async () =>
      this.#unused.get(keyOf(upload)) === upload && isDue(upload) ? this.#remove(upload) : 0,
    );
  }

  /** Returns the bytes freed. */
  async #remove(upload: UnusedUpload): Promise<number> {
    const { writer, store, blobs, budget } = this.#parts;
    const { digest } = upload;
    await writer.write((transaction) => transaction.deleteAll([keyOf(upload), useKeyOf(upload)]));
    this.#unused.delete(keyOf(upload));
    budget.release(keyOf(upload));
    const partBytes = await blobs.uploadedBytes(refOf(upload));
    await blobs.discard(refOf(upload));
    // A blob that is held meanwhile is left to retention's next full sweep.
    const isUsed = (): Promise<boolean> => hasAnyUnder(store, keys.blobUse(digest));
    return partBytes + ((await blobs.removeUnless(digest, isUsed)) ?? 0);
  }

  #oldestFirst(): UnusedUpload[] {
    return [...this.#unused.values()].sort((a, b) => a.touchedSteadyMs - b.touchedSteadyMs);
  }

  #isRecent(upload: UnusedUpload): boolean {
    return this.#isActive(upload) || this.#ageMsOf(upload) < IDLE_MS_MIN;
  }

  #isActive(upload: UnusedUpload): boolean {
    return [...this.#active].some((each) => keyOf(each) === keyOf(upload));
  }

  #ageMsOf({ touchedSteadyMs }: UnusedUpload): number {
    return this.#parts.now().steadyMs - touchedSteadyMs;
  }
}

/** Joins a socket's small chunks, since each append opens the file. A batch is valid until the next. */
async function* batched(chunks: Chunks): AsyncGenerator<Uint8Array> {
  const batch = Buffer.allocUnsafe(BATCH_BYTES);
  let size = 0;
  try {
    for await (const chunk of chunks) {
      for (let at = 0; at < chunk.length; ) {
        const part = chunk.subarray(at, at + BATCH_BYTES - size);
        batch.set(part, size);
        [at, size] = [at + part.length, (size + part.length) % BATCH_BYTES];
        if (size === 0) yield batch;
      }
    }
  } catch (error) {
    // The bytes that arrived before a cut are valid.
    if (size > 0) yield batch.subarray(0, size);
    throw error;
  }
  if (size > 0) yield batch.subarray(0, size);
}

type Name = Pick<FileUpload, "namespace" | "digest">;

function refOf({ namespace, digest }: Name): FileUpload {
  return { kind: "file", namespace, digest };
}

function keyOf({ namespace, digest }: Name): string {
  return keys.upload(namespace, digest);
}

function useKeyOf(name: Name): string {
  return keys.blobUse(name.digest, keyOf(name));
}
