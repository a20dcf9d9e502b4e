import { createHash } from "node:crypto";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { addAbortSignal } from "node:stream";
import { codeOf } from "../../core/model/errors.ts";
import type { RunOutput } from "../../core/model/execution.ts";
import { RunError } from "../../core/model/failure.ts";
import type { Chunks } from "../../core/model/frames.ts";
import { formatBytes } from "../../core/model/resources.ts";
import {
  type ArchiveEntry,
  type Entries,
  outputEntries,
  packArchive,
  treeEntries,
} from "../../core/platform/archive.ts";
import { sha256OfFile, sizeOf, syncPath } from "../../core/platform/files.ts";
import type { BlobFile } from "../link/blob-client.ts";
import { isWorthCompressing } from "./compressibility.ts";
import type { ResultDirectory } from "./mounts.ts";

/** A run's result on disk, as an archive or as a tree. Either would outlast a power cut. */

export interface ResultContent {
  output: RunOutput;
  readLog(): Chunks;
  directories: ResultDirectory[];
  bytesMax: number;
}

export function writeResultArchive(
  path: string,
  content: ResultContent,
  signal: AbortSignal,
): Promise<BlobFile> {
  const entries = async function* (): AsyncGenerator<ArchiveEntry> {
    yield* outputEntries(content.output, content.readLog);
    yield* directoriesOf(content);
  };
  return explaining(signal, writeArchive(path, entries, signal));
}

/** Moves the result directories into `path`, beside the output. */
export function writeResultTree(
  path: string,
  content: ResultContent,
  signal: AbortSignal,
): Promise<void> {
  const write = async (): Promise<void> => {
    await mkdir(path);
    for (const { name, content: file } of outputEntries(content.output, content.readLog)) {
      await writeFile(join(path, name), file?.read() ?? "");
      await syncPath(join(path, name));
    }
    const directories = [];
    for (const { name, hostPath } of content.directories) {
      await rename(hostPath, join(path, name));
      directories.push({ name, hostPath: join(path, name) });
    }
    for await (const { name } of directoriesOf({ ...content, directories })) {
      signal.throwIfAborted();
      await syncPath(join(path, name));
    }
    await syncUpward(path);
  };
  return explaining(signal, write());
}

export async function writeArchive(
  path: string,
  entries: () => Entries,
  signal: AbortSignal,
): Promise<BlobFile> {
  const compresses = await isWorthCompressing(entries(), signal);
  const hash = createHash("sha256");
  let size = 0;
  const measured = async function* (): AsyncGenerator<Uint8Array> {
    for await (const chunk of addAbortSignal(signal, packArchive(entries(), { compresses }))) {
      hash.update(chunk as Buffer);
      size += (chunk as Buffer).length;
      yield chunk as Buffer;
    }
  };
  // Unlike a write stream, this is done with the file when it fails, so cleaning up can follow.
  await writeFile(path, measured());
  await syncUpward(path);
  return { path: basename(path), sha256: hash.digest("hex"), size };
}

/** Makes a file in a workspace outlast a power cut, so that a record may name it. */
export async function sealFile(path: string): Promise<BlobFile> {
  await syncUpward(path);
  return {
    path: basename(path),
    sha256: await sha256OfFile(path),
    size: (await sizeOf(path)) ?? 0,
  };
}

async function syncUpward(path: string): Promise<void> {
  const workspace = dirname(path);
  for (const each of [path, workspace, dirname(workspace)]) await syncPath(each);
}

async function* directoriesOf({
  directories,
  bytesMax,
}: ResultContent): AsyncGenerator<ArchiveEntry> {
  // Hard links cost a task little disk, but each is a whole copy once it is published.
  let totalBytes = 0;
  for (const { name, hostPath } of directories) {
    for await (const entry of treeEntries(hostPath, name)) {
      totalBytes += entry.content?.size ?? 0;
      if (totalBytes > bytesMax) {
        throw new RunError(
          "DiskLimit",
          `The results are larger than ${formatBytes(bytesMax)}`,
          "Raise Resources.Disk.",
        );
      }
      yield entry;
    }
  }
}

async function explaining<T>(signal: AbortSignal, writing: Promise<T>): Promise<T> {
  try {
    return await writing;
  } catch (error) {
    signal.throwIfAborted();
    if (codeOf(error) !== "ENAMETOOLONG") throw error;
    throw new RunError(
      "DiskLimit",
      "The results are nested too deeply to pack",
      "Use shorter paths.",
    );
  }
}
