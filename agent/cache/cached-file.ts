import { open, rename, rm, stat, truncate, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import type { Chunks } from "../../core/base/frames.ts";
import type { Clock } from "../../core/platform/clock.ts";
import {
  linkOrCopy,
  readJsonFile,
  sizeOf,
  syncPath,
  unlessMissing,
} from "../../core/platform/files.ts";
import { BatchedWriter } from "./batched-writer.ts";

export const NOTE_SUFFIX = ".json";
const SCRATCH_SUFFIX = ".tmp";

/** A power cut costs a download at most about this much of its time. */
const CHECKPOINT_INTERVAL_MS = 2000;

/** How a script and a Linux program begin. */
const PROGRAM_STARTS = ["#!", "\x7fELF"];

/** What the server said about the bytes, so that they can be revalidated and resumed. */
export interface Origin {
  /** Where the redirects ended. */
  path?: string;
  etag?: string;
  modified?: string;
  size?: number;
  name?: string;
}

/** Lies beside the file. Only the bytes that it vouches for are known to have reached the disk. */
interface Note {
  origin: Origin;
  bytes: number;
  isWhole: boolean;
}

export interface Backing {
  clock: Clock;
  /** Runs syncs one at a time, out of the way of the jobs. */
  inBackground(work: () => Promise<void>): Promise<void>;
}

/** One file of the cache, whole or in part. Whoever uses it has its turn to themselves. */
export class CachedFile {
  readonly path: string;
  /** What it takes on disk. Until it is loaded, not all of that need be good. */
  bytes: number;
  origin: Origin | undefined;
  isWhole = false;
  /** Known once someone has needed it. */
  sha256: string | undefined;
  /** When its origin last confirmed it, and to which request. */
  confirmed: { atMs: number; request: string } | undefined;
  readonly #backing: Backing;
  #isLoaded = false;
  #isPermitted = false;
  #checkpoint: Promise<void> | undefined;

  constructor(path: string, bytes: number, backing: Backing) {
    this.path = path;
    this.bytes = bytes;
    this.#backing = backing;
  }

  /** Takes up what an earlier process left, as far as its note goes. */
  async load(): Promise<void> {
    const size = (await sizeOf(this.path)) ?? 0;
    // Anyone may empty the directory at any time.
    if (this.#isLoaded && size > 0 && size === this.bytes) return;
    this.sha256 = undefined;
    this.#isPermitted = false;
    await this.#checkpoint;
    const note = await readJsonFile<Note>(this.path + NOTE_SUFFIX).catch(() => undefined);
    const links = (await unlessMissing(stat(this.path)))?.nlink;
    // Cutting it back to an older note would cut a service's copy too.
    const isGood = note?.origin && links && (links > 1 ? note.bytes === size : note.bytes <= size);
    if (isGood && note.bytes < size) await truncate(this.path, note.bytes);
    this.origin = isGood ? note.origin : undefined;
    this.bytes = isGood ? note.bytes : size;
    this.isWhole = isGood ? note.isWhole : false;
    this.#isLoaded = true;
  }

  /** Starts a new version. Jobs that have the old one linked keep it. */
  async begin(origin: Origin): Promise<void> {
    const hadNote = this.origin !== undefined;
    await this.remove();
    // Or a power cut could leave the old note vouching for new bytes.
    if (hadNote) await syncPath(dirname(this.path));
    this.origin = origin;
  }

  /** Adds the rest of the file. What arrives before an error is kept for the next try. */
  async complete(chunks: Chunks, release?: (chunk: Uint8Array) => void): Promise<void> {
    const { clock } = this.#backing;
    const writer = new BatchedWriter(
      await open(this.path, "a"),
      (bytes) => {
        this.bytes += bytes;
      },
      release,
    );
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
   * Lets a container's user read the file, whatever the agent's umask. A download has no mode of its own,
   * so it is executable if the kernel could run it.
   */
  async permitTasks(isExecutable = false): Promise<void> {
    if (this.#isPermitted) return;
    const handle = await open(this.path);
    try {
      const { buffer } = await handle.read(Buffer.alloc(4), 0, 4, 0);
      const isProgram = PROGRAM_STARTS.some((start) => buffer.toString("latin1").startsWith(start));
      const mode = isExecutable || isProgram ? 0o755 : 0o644;
      // FAT refuses any change of mode.
      if (((await handle.stat()).mode & 0o777) !== mode) await handle.chmod(mode).catch(() => {});
    } finally {
      await handle.close();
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
    await rm(this.path + NOTE_SUFFIX, { force: true });
    await rm(this.path, { force: true });
    this.bytes = 0;
    this.isWhole = this.#isPermitted = false;
    this.origin = this.sha256 = this.confirmed = undefined;
  }

  #takeCheckpoint(): void {
    const { path, origin = {}, bytes, isWhole } = this;
    const checkpoint = this.#backing.inBackground(async () => {
      await syncPath(path);
      await writeFile(
        path + SCRATCH_SUFFIX,
        JSON.stringify({ origin, bytes, isWhole } satisfies Note),
      );
      await rename(path + SCRATCH_SUFFIX, path + NOTE_SUFFIX);
    });
    this.#checkpoint = checkpoint;
    void checkpoint.then(() => {
      if (this.#checkpoint === checkpoint) this.#checkpoint = undefined;
    });
  }
}
