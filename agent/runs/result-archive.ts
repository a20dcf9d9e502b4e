import { createReadStream } from "node:fs";
import { writeFile } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { addAbortSignal } from "node:stream";
import { codeOf } from "../../core/model/errors.ts";
import type { RunOutput } from "../../core/model/execution.ts";
import { RunError } from "../../core/model/failure.ts";
import type { Chunks } from "../../core/model/frames.ts";
import { formatBytes } from "../../core/model/resources.ts";
import {
  type ArchiveEntry,
  outputEntries,
  packArchive,
  treeEntries,
} from "../../core/platform/archive.ts";
import { sha256OfFile, sizeOf, syncPath } from "../../core/platform/files.ts";
import type { BlobFile } from "../link/blob-client.ts";
import type { ResultDirectory } from "./mounts.ts";

export interface ResultContent {
  output: RunOutput;
  logPath: string | undefined;
  directories: ResultDirectory[];
  bytesMax: number;
}

export async function writeResultArchive(
  path: string,
  content: ResultContent,
  signal: AbortSignal,
): Promise<BlobFile> {
  try {
    // Unlike a write stream, this is done with the file when it fails, so cleaning up can follow.
    await writeFile(path, addAbortSignal(signal, packArchive(entriesOf(content))));
  } catch (error) {
    signal.throwIfAborted();
    if (codeOf(error) !== "ENAMETOOLONG") throw error;
    throw new RunError(
      "DiskLimit",
      "The results are nested too deeply to pack",
      "Use shorter paths.",
    );
  }
  return sealFile(path);
}

async function* entriesOf({
  output,
  logPath,
  directories,
  bytesMax,
}: ResultContent): AsyncGenerator<ArchiveEntry> {
  const readLog = (): Chunks =>
    logPath ? createReadStream(logPath) : [Buffer.from(output.head, "base64")];
  yield* outputEntries(output, readLog);

  // Hard links cost a task little disk, but each is a whole copy in the archive.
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

/** Makes a file in a workspace outlast a power cut, so that a record may name it. */
export async function sealFile(path: string): Promise<BlobFile> {
  const workspace = dirname(path);
  for (const each of [path, workspace, dirname(workspace)]) await syncPath(each);
  return {
    path: basename(path),
    sha256: await sha256OfFile(path),
    size: (await sizeOf(path)) ?? 0,
  };
}
