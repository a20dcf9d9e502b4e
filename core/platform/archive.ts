import { createReadStream } from "node:fs";
import { mkdir, readdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import { type Extract, extract, type Pack, pack } from "tar-stream";
import type { RunOutput } from "../model/execution.ts";
import { bytesOf, type Chunks, STDERR, STDOUT } from "../model/frames.ts";
import { ENTRY_COST_BYTES, KiB } from "../model/resources.ts";
import { TreeWriter } from "./tree-writer.ts";

/** A file, or without content a directory. */
export interface ArchiveEntry {
  name: string;
  content?: { size: number; read(): Chunks; path?: string; mode?: number };
}

/** Each chunk costs a trip to another thread. */
const CHUNK_BYTES = 128 * KiB;

export type Entries = AsyncIterable<ArchiveEntry> | Iterable<ArchiveEntry>;

/** The files at the root of every result. */
export function outputEntries(output: RunOutput, readLog: () => Chunks): ArchiveEntry[] {
  const exitCode = Buffer.from(String(output.exitCode ?? -1));
  return [
    {
      name: "stdout",
      content: { size: output.stdoutBytes, read: () => bytesOf(readLog(), STDOUT) },
    },
    {
      name: "stderr",
      content: { size: output.stderrBytes, read: () => bytesOf(readLog(), STDERR) },
    },
    { name: "exitCode", content: { size: exitCode.length, read: () => [exitCode] } },
  ];
}

/** A directory's tree, each directory before its files. Symbolic links are left out. */
export async function* treeEntries(
  directory: string,
  name: string,
  onLeftOut?: (path: string) => void,
): AsyncGenerator<ArchiveEntry> {
  if (name !== "") yield { name };
  const children = await readdir(directory, { withFileTypes: true });
  for (const child of children.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const path = join(directory, child.name);
    const childName = name === "" ? child.name : `${name}/${child.name}`;
    if (child.isDirectory()) yield* treeEntries(path, childName, onLeftOut);
    else if (!child.isFile()) onLeftOut?.(path);
    else {
      const { size } = await stat(path);
      yield {
        name: childName,
        content: { size, path, read: () => createReadStream(path, { highWaterMark: CHUNK_BYTES }) },
      };
    }
  }
}

/** Streams a tar.gz. An entry that can't be read fails the stream. */
export function packArchive(entries: Entries, { compresses = true } = {}): Readable {
  const tar = pack();
  const gzip = createGzip({ chunkSize: CHUNK_BYTES, ...(!compresses && { level: 0 }) });
  addEntries(tar, entries, gzip).catch((error: Error) => tar.destroy(error));
  // The reader sees any error, since the pipeline destroys `gzip` with it.
  pipeline(Readable.from(tar as AsyncIterable<Uint8Array>), gzip).catch(() => {});
  return gzip;
}

async function addEntries(tar: Pack, entries: Entries, downstream: Writable): Promise<void> {
  // No timestamps, so that equal content gives an equal digest.
  const mtime = new Date(0);
  for await (const { name, content } of entries) {
    // tar-stream holds back a file's bytes for a slow reader, but not headers.
    if (downstream.writableNeedDrain) await drainOrClose(downstream);
    if (downstream.destroyed) return;
    if (!content) tar.entry({ name, type: "directory", mtime });
    else {
      const sink = tar.entry({ name, size: content.size, mode: content.mode, mtime });
      await pipeline(Readable.from(content.read()), sink as unknown as NodeJS.WritableStream);
    }
  }
  tar.finalize();
}

function drainOrClose(stream: Writable): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      stream.off("drain", wake).off("close", wake);
      resolve();
    };
    stream.on("drain", wake).on("close", wake);
  });
}

type Entry = Extract extends AsyncIterable<infer Each> ? Each : never;

export interface UnpackOptions {
  /** Told what each file and directory will cost on disk, before it is made. It may throw. */
  charge?(bytes: number): void;
  signal?: AbortSignal;
}

/** Unpacks the files and directories of a tar.gz into an empty directory. Links are left out. */
export async function unpackArchive(
  archive: Chunks,
  directory: string,
  { charge, signal }: UnpackOptions = {},
): Promise<void> {
  await mkdir(directory, { recursive: true });
  const tree = new TreeWriter(directory, charge);

  for await (const entry of readArchive(archive, signal)) {
    const { name, type, size } = entry.header;
    if (type === "file" || type === "contiguous-file") {
      charge?.(Math.max(size, ENTRY_COST_BYTES));
      await tree.addFile(name, (path) => writeFile(path, entry as AsyncIterable<Uint8Array>));
    } else {
      if (type === "directory") await tree.addDirectory(name);
      else charge?.(size);
      entry.resume();
    }
  }
}

/** The entries of a tar.gz. Each must be read, or skipped with `resume`, before the next one comes. */
export async function* readArchive(archive: Chunks, signal?: AbortSignal): AsyncGenerator<Entry> {
  // Nothing is awaited from here to the loop, or the first entry could pass unseen.
  const tar = extract();
  const sink = tar as unknown as NodeJS.WritableStream;
  const feeding = pipeline(Readable.from(archive), createGunzip(), sink, { signal });
  // Any error also reaches the loop below, through `tar`.
  feeding.catch(() => {});
  for await (const entry of tar) yield entry;
  await feeding;
}
