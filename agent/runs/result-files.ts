import { createHash } from "node:crypto";
import { renameSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { addAbortSignal } from "node:stream";
import { RunError } from "../../core/base/failure.ts";
import type { Chunks } from "../../core/base/frames.ts";
import type { TreeChanges } from "../../core/base/tree-changes.ts";
import { formatBytes } from "../../core/base/units.ts";
import type { RunOutput } from "../../core/model/execution.ts";
import { outputEntries, packArchive } from "../../core/platform/archive.ts";
import { sha256OfFile, sizeOf, syncPath } from "../../core/platform/files.ts";
import { syncTree } from "../../core/platform/sync-tree.ts";
import {
  type ArchiveEntry,
  type Entries,
  treeEntries,
  type WalkedEntry,
} from "../../core/platform/tree-entries.ts";
import { TreeWriter } from "../../core/platform/tree-writer.ts";
import type { BlobFile } from "../link/blob-client.ts";
import { isWorthCompressing } from "./compressibility.ts";
import type { ResultDirectory } from "./mounts.ts";

/** Writes a run's result to disk, as an archive or as a tree. Both are synced. */

export interface ResultContent {
  output: RunOutput;
  readLog(): Chunks;
  directories: ResultDirectory[];
  bytesMax: number;
  changes: TreeChanges;
}

export function writeResultArchive(
  path: string,
  content: ResultContent,
  signal: AbortSignal,
): Promise<BlobFile> {
  const entries = async function* (changes?: TreeChanges): AsyncGenerator<ArchiveEntry> {
    yield* outputEntries(content.output, content.readLog);
    yield* directoriesOf(content, changes);
  };
  return writeArchive(path, entries, signal, content.changes);
}

/** Moves what an archive would hold into the directory `path`, so that publishers need no checks. */
export async function writeResultTree(
  path: string,
  content: ResultContent,
  signal: AbortSignal,
): Promise<void> {
  await mkdir(path);
  const tree = new TreeWriter(path);
  for (const { name, content: file } of outputEntries(content.output, content.readLog))
    await tree.addFile(name, (to) => writeFile(to, file?.read() ?? ""));
  for await (const entry of directoriesOf(content, content.changes)) {
    signal.throwIfAborted();
    if (entry.content) await tree.addFile(entry.name, (to) => renameSync(entry.path, to));
    else if (entry.linkTarget) await tree.addLink(entry.name, entry.linkTarget, entry);
    else await tree.addDirectory(entry.name, entry);
  }
  await tree.finish();
  await syncTree(path, signal);
  await syncUpward(path);
}

export async function writeArchive(
  path: string,
  entries: (changes?: TreeChanges) => Entries,
  signal: AbortSignal,
  changes?: TreeChanges,
): Promise<BlobFile> {
  const compresses = await isWorthCompressing(entries(), signal);
  const hash = createHash("sha256");
  let size = 0;
  const measured = async function* (): AsyncGenerator<Uint8Array> {
    const archive = packArchive(entries(changes), { compresses });
    for await (const chunk of addAbortSignal(signal, archive)) {
      hash.update(chunk as Buffer);
      size += (chunk as Buffer).length;
      yield chunk as Buffer;
    }
  };
  // Unlike a write stream, `writeFile` has closed the file when it fails, so clean-up can follow.
  await writeFile(path, measured()).catch((error: unknown) => {
    throw signal.aborted ? signal.reason : error;
  });
  await syncUpward(path);
  return { path: basename(path), sha256: hash.digest("hex"), size };
}

/** Syncs a file in a workspace, so that a record may name it. */
export async function finalizeFile(path: string): Promise<BlobFile> {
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

async function* directoriesOf(
  { directories, bytesMax }: ResultContent,
  changes: TreeChanges | undefined,
): AsyncGenerator<WalkedEntry> {
  // Hard links cost a task little disk, but each is a whole copy once it is published.
  let totalBytes = 0;
  for (const { name, hostPath, guestPath } of directories) {
    for await (const entry of treeEntries(hostPath, name, { changes, seenAs: guestPath })) {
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
