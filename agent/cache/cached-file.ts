import {
  closeSync,
  fchmodSync,
  fstatSync,
  openSync,
  readSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { open, rm, truncate } from "node:fs/promises";
import { dirname } from "node:path";
import type { Chunks } from "../../core/base/frames.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { exists, linkOrCopy, readJsonFile, sizeOf, syncPath } from "../../core/platform/files.ts";
import { BatchedWriter } from "./batched-writer.ts";

export const METADATA_SUFFIX = ".json";
const SCRATCH_SUFFIX = ".tmp";

/** A power cut loses at most about this much of a download's time. */
const CHECKPOINT_INTERVAL_MS = 2000;

/** The first bytes of a script and of a Linux program. */
const PROGRAM_PREFIXES = ["#!", "\x7fELF"];

/** What the server said about the bytes, so that they can be revalidated and resumed. */
export interface Origin {
  /** The URL's path after any redirects. */
  path?: string;
  etag?: string;
  modified?: string;
  size?: number;
  name?: string;
}

/** Stored beside the file. Only the first `bytes` bytes are known to have been synced. */
interface Metadata {
  origin: Origin;
  bytes: number;
  isWhole: boolean;
}

export interface CacheContext {
  clock: Clock;
  /** Runs syncs one at a time, without blocking jobs. */
  inBackground(work: () => Promise<void>): Promise<void>;
}

/** A whole or partial file in the cache. `FileCache` gives it to one user at a time. */
export class CachedFile {
  readonly path: string;
  /** The size on disk. Before `load`, this may include bytes that were never synced. */
  bytes: number;
  origin: Origin | undefined;
  isWhole = false;
  /** The digest, computed on first use. */
  sha256: string | undefined;
  /** When the server last confirmed this version, and for which request. */
  confirmed: { atMs: number; request: string } | undefined;
  readonly #context: CacheContext;
  #isLoaded = false;
  #isPermitted = false;
  #checkpoint: Promise<void> | undefined;

  constructor(path: string, bytes: number, context: CacheContext) {
    this.path = path;
    this.bytes = bytes;
    this.#context = context;
  }

  /** Loads the file that an earlier process left, up to the size in its metadata. */
  async load(): Promise<void> {
    const size = (await sizeOf(this.path)) ?? 0;
    // The operator may empty the directory at any time.
    if (this.#isLoaded && size > 0 && size === this.bytes) return;
    this.sha256 = undefined;
    this.#isPermitted = false;
    await this.#checkpoint;
    const links = statSync(this.path, { throwIfNoEntry: false })?.nlink;
    const metadata = links
      ? await readJsonFile<Metadata>(this.path + METADATA_SUFFIX).catch(() => undefined)
      : undefined;
    // A file with hard links is never truncated, because that would truncate a service's copy too.
    const isGood =
      metadata?.origin && links && (links > 1 ? metadata.bytes === size : metadata.bytes <= size);
    if (isGood && metadata.bytes < size) await truncate(this.path, metadata.bytes);
    this.origin = isGood ? metadata.origin : undefined;
    this.bytes = isGood ? metadata.bytes : size;
    this.isWhole = isGood ? metadata.isWhole : false;
    this.#isLoaded = true;
  }

  /** Starts a new version. Jobs that have the old one linked keep it. */
  async begin(origin: Origin): Promise<void> {
    const hadMetadata = this.origin !== undefined;
    await this.remove();
    // Without this sync, a power cut could leave the old metadata beside new bytes.
    if (hadMetadata) await syncPath(dirname(this.path));
    this.origin = origin;
  }

  /** Appends the rest of the file. Bytes that arrive before an error are kept for the next try. */
  async complete(chunks: Chunks, release?: (chunk: Uint8Array) => void): Promise<void> {
    const { clock } = this.#context;
    const writer = new BatchedWriter(await open(this.path, "a"), this, release);
    let checkpointMs = clock.monotonicMs();
    try {
      try {
        for await (const chunk of chunks) {
          await writer.write(chunk);
          if (this.#checkpoint || clock.monotonicMs() - checkpointMs < CHECKPOINT_INTERVAL_MS)
            continue;
          checkpointMs = clock.monotonicMs();
          this.#takeCheckpoint();
        }
      } finally {
        await writer.close();
      }
      this.isWhole = true;
    } finally {
      this.#takeCheckpoint();
    }
  }

  /**
   * Lets a container's user read the file, whatever the agent's umask. A download has no mode, so
   * it is made executable if it looks like a program.
   */
  async permitTasks(isExecutable = false): Promise<void> {
    if (this.#isPermitted) return;
    const fd = openSync(this.path, "r");
    try {
      const head = Buffer.alloc(4);
      readSync(fd, head, 0, head.length, 0);
      const isProgram = PROGRAM_PREFIXES.some((start) => head.toString("latin1").startsWith(start));
      trySetMode(fd, isExecutable || isProgram ? 0o755 : 0o644);
    } finally {
      closeSync(fd);
    }
    this.#isPermitted = true;
  }

  /** Puts the whole file into a task's tree. */
  async linkTo(path: string, isExecutable?: boolean): Promise<void> {
    await this.permitTasks(isExecutable);
    await linkOrCopy(this.path, path);
  }

  async remove(): Promise<void> {
    await this.#checkpoint;
    for (const path of [this.path + METADATA_SUFFIX, this.path])
      if (await exists(path)) await rm(path, { force: true });
    this.bytes = 0;
    this.isWhole = this.#isPermitted = false;
    this.origin = this.sha256 = this.confirmed = undefined;
  }

  #takeCheckpoint(): void {
    const { path, origin = {}, bytes, isWhole } = this;
    const checkpoint = this.#context.inBackground(async () => {
      await syncPath(path);
      writeFileSync(
        path + SCRATCH_SUFFIX,
        JSON.stringify({ origin, bytes, isWhole } satisfies Metadata),
      );
      renameSync(path + SCRATCH_SUFFIX, path + METADATA_SUFFIX);
    });
    this.#checkpoint = checkpoint;
    void checkpoint.then(() => {
      if (this.#checkpoint === checkpoint) this.#checkpoint = undefined;
    });
  }
}

function trySetMode(fd: number, mode: number): void {
  try {
    if ((fstatSync(fd).mode & 0o777) !== mode) fchmodSync(fd, mode);
  } catch {
    // FAT refuses any change of mode.
  }
}
