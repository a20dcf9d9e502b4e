import { remembered } from "../../../core/base/remembered.ts";
import type { JobBlobs } from "./inline-content.ts";
import { WASM_HEADER_BYTES } from "./uploaded-files.ts";

/**
 * Looks up and stores each blob once, however many jobs of a batch name it. The answers stay true,
 * because the batch holds its blobs.
 */
export function sharedByJobs(blobs: JobBlobs): JobBlobs {
  const sizes = new Map<string, Promise<number | undefined>>();
  const stored = new Map<string, Promise<string>>();
  // Each job reads a file's header, to tell a component from a module.
  const headers = new Map<string, Promise<Uint8Array>>();
  return {
    size: (digest) => remembered(sizes, digest, () => blobs.size(digest)),
    put: (bytes, digest) => remembered(stored, digest, () => blobs.put(bytes, digest)),
    async *read(digest) {
      const header = await remembered(headers, digest, () => headerOf(blobs.read(digest)));
      yield header;
      yield* blobs.read(digest, header.length);
    },
  };
}

async function headerOf(chunks: AsyncIterable<Uint8Array>): Promise<Uint8Array> {
  for await (const chunk of chunks) return Uint8Array.from(chunk.subarray(0, WASM_HEADER_BYTES));
  return new Uint8Array();
}
