import { open } from "node:fs/promises";
import { deflateRawSync } from "node:zlib";
import { KiB, MiB } from "../../core/base/units.ts";
import type { Entries } from "../../core/platform/tree-entries.ts";

/** Smaller files are cheap to compress, so they count as shrinking to nothing. */
const SAMPLED_FILE_BYTES_MIN = 256 * KiB;
const SAMPLE = { bytes: 8 * KiB, everyBytes: 4 * MiB };
const SAVING_MIN = 0.03;

/** Samples the files, since compressing video, photos or archives costs a Pi minutes for no gain. */
export async function isWorthCompressing(entries: Entries, signal: AbortSignal): Promise<boolean> {
  let [totalBytes, remainingBytes] = [0, 0];
  for await (const { content, path } of entries) {
    signal.throwIfAborted();
    const size = content?.size ?? 0;
    totalBytes += size;
    if (path && size >= SAMPLED_FILE_BYTES_MIN)
      remainingBytes += size * (await ratioOf(path, size));
  }
  return remainingBytes <= totalBytes * (1 - SAVING_MIN);
}

async function ratioOf(path: string | Buffer, size: number): Promise<number> {
  const count = Math.ceil(size / SAMPLE.everyBytes);
  const sample = Buffer.alloc(SAMPLE.bytes);
  const file = await open(path);
  try {
    let packedBytes = 0;
    for (let index = 0; index < count; index++) {
      await file.read(sample, 0, sample.length, Math.floor(((index + 0.5) * size) / count));
      packedBytes += deflateRawSync(sample, { level: 1 }).length;
    }
    return packedBytes / (count * sample.length);
  } finally {
    await file.close();
  }
}
