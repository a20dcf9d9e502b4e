import { DunlinError } from "../../core/base/errors.ts";
import type { BlobStore } from "../blobs/blob-store.ts";

/** Streams at the client's pace, and stops reading when the client leaves. */
export function streamResponse(chunks: AsyncIterable<Uint8Array>, init: ResponseInit): Response {
  let iterator: AsyncIterator<Uint8Array> | undefined;
  const source: UnderlyingDefaultSource<Uint8Array> = {
    async pull(controller) {
      iterator ??= chunks[Symbol.asyncIterator]();
      const next = await iterator.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    async cancel() {
      await iterator?.return?.();
    },
  };
  // Nothing is read before the client pulls, so a HEAD request opens no file.
  return new Response(new ReadableStream(source, { highWaterMark: 0 }), init);
}

/** Only `Range: bytes=N-` is honoured. Any other range gets the whole body. */
export function offsetOfRange(range: string | undefined): number {
  return Number(/^bytes=(\d{1,15})-$/.exec(range ?? "")?.[1] ?? 0);
}

/** Serves a blob, from an offset if the request has `Range: bytes=N-`. */
export async function blobResponse(
  blobs: BlobStore,
  digest: string,
  range: string | undefined,
  contentType = "application/octet-stream",
): Promise<Response> {
  const size = await requireBlob(blobs, digest);
  const offset = offsetOfRange(range);
  if (offset > 0 && offset >= size) {
    return new Response(null, { status: 416, headers: { "Content-Range": `bytes */${size}` } });
  }
  return streamResponse(
    endingPromptly(() => blobs.read(digest, offset)),
    {
      status: offset > 0 ? 206 : 200,
      headers: {
        "Content-Type": contentType,
        "Content-Length": String(size - offset),
        "Accept-Ranges": "bytes",
        ...(offset > 0 && { "Content-Range": `bytes ${offset}-${size - 1}/${size}` }),
      },
    },
  );
}

/**
 * Holds each chunk back until the next is known, so that the response ends with its last byte. A
 * client that has all the bytes sends its next request, and Deno loses one that comes before the end.
 */
async function* endingPromptly(open: () => AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let held: Uint8Array | undefined;
  for await (const chunk of open()) {
    if (held) yield held;
    held = chunk;
  }
  if (held) yield held;
}

/** Returns the blob's size. @throws if the blob does not exist. */
export async function requireBlob(blobs: BlobStore, digest: string): Promise<number> {
  const size = await blobs.size(digest);
  if (size !== undefined) return size;
  throw new DunlinError(
    "NotFound",
    `The blob ${digest} is not on this orchestrator`,
    "Submit the job again, with the file itself.",
  );
}

/** These headers stop a browser from rendering a task's output as a page. */
export const TEXT_HEADERS = {
  "Content-Type": "text/plain; charset=utf-8",
  "X-Content-Type-Options": "nosniff",
};
