import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import { type Extract, extract, type Pack, pack } from "tar-stream";
import { bytesOf, type Chunks, STDERR, STDOUT } from "../base/frames.ts";
import type { RunOutput } from "../model/execution.ts";
import { type ArchiveEntry, CHUNK_BYTES, type Entries } from "./tree-entries.ts";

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

/** Streams a tar.gz. An entry that can't be read fails the stream. */
export function packArchive(entries: Entries, { compresses = true } = {}): Readable {
  const tar = pack();
  const gzip = createGzip({ chunkSize: CHUNK_BYTES, ...(!compresses && { level: 0 }) });
  addEntries(tar, entries, gzip).catch((error: Error) => tar.destroy(error));
  // The reader sees any error, since the pipeline destroys `gzip` with it.
  pipeline(Readable.from(inLargeChunks(tar as AsyncIterable<Uint8Array>)), gzip).catch(() => {});
  return gzip;
}

/** Each chunk goes through the thread pool to be compressed, and a small file makes three. */
async function* inLargeChunks(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let held: Uint8Array[] = [];
  let heldBytes = 0;
  for await (const chunk of chunks) {
    if (held.length > 0 && heldBytes + chunk.length > CHUNK_BYTES) {
      yield held.length === 1 ? (held[0] as Uint8Array) : Buffer.concat(held);
      [held, heldBytes] = [[], 0];
    }
    held.push(chunk);
    heldBytes += chunk.length;
  }
  yield Buffer.concat(held);
}

async function addEntries(tar: Pack, entries: Entries, downstream: Writable): Promise<void> {
  // An entry without a time gets time 0, so that equal content gives an equal digest.
  for await (const { name, content, linkTarget, mode, mtimeMs = 0 } of entries) {
    const mtime = new Date(mtimeMs);
    // tar-stream applies backpressure to a file's bytes, but not to headers.
    if (!content?.size && downstream.writableNeedDrain) await drainOrClose(downstream);
    if (downstream.destroyed) return;
    if (linkTarget) tar.entry({ name, type: "symlink", linkname: linkTarget, mode, mtime });
    else if (!content) tar.entry({ name, type: "directory", mode, mtime });
    else await addFile(tar, { name, size: content.size, mode, mtime }, content.read());
  }
  tar.finalize();
}

function addFile(tar: Pack, header: Parameters<Pack["entry"]>[0], chunks: Chunks): Promise<void> {
  const whole: unknown = Array.isArray(chunks) && chunks.length === 1 ? chunks[0] : undefined;
  // A pipeline costs several times as much as the rest of a small file's packing.
  if (Buffer.isBuffer(whole) && whole.length === header.size) {
    return new Promise((resolve, reject) => {
      tar.entry(header, whole, (error) => (error ? reject(error) : resolve())).on("error", reject);
    });
  }
  return pipeline(Readable.from(chunks), tar.entry(header) as unknown as NodeJS.WritableStream);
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

export type TarEntry = Extract extends AsyncIterable<infer Each> ? Each : never;

/**
 * The entries of a tar.gz. Each must be read, or skipped with `resume`, before the next one comes.
 * A name has one character for each byte, unless it comes from a pax header.
 */
export async function* readArchive(
  archive: Chunks,
  signal?: AbortSignal,
): AsyncGenerator<TarEntry> {
  // tar-stream's types lack its options. It calls the oldest tar format unknown.
  const options: object = { filenameEncoding: "latin1", allowUnknownFormat: true };
  // Nothing is awaited from here to the loop, or the first entry could pass unseen.
  const tar = extract(options);
  const sink = tar as unknown as NodeJS.WritableStream;
  const feeding = pipeline(Readable.from(archive), createGunzip({ chunkSize: CHUNK_BYTES }), sink, {
    signal,
  });
  // Any error also reaches the loop below, through `tar`.
  feeding.catch(() => {});
  for await (const entry of tar) yield entry;
  await feeding;
}
