import type { IncomingMessage } from "node:http";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { formatBytes, KiB } from "../../core/base/units.ts";
import { LARGE_FILE_HINT } from "../../core/model/uploads.ts";
import { abortable } from "../../core/platform/promises.ts";
import { limitsOf } from "./port-budget.ts";

export const SMALL_BODY_BYTES_MAX = 64 * KiB;

/** A body may fall this far behind the slowest rate, and so also be silent for this long. */
const BEHIND_MS_MAX = 120_000;
const BYTES_PER_SECOND_MIN = 100;

/** Yields a request's body. There is no total time limit, but the body must not stall or arrive too slowly. */
export async function* bodyChunks(incoming: IncomingMessage): AsyncGenerator<Buffer> {
  const { clock, refusal } = limitsOf(incoming);
  // Destroying the request would close the connection before the error is sent.
  const chunks: AsyncIterator<Buffer> = incoming.iterator({ destroyOnReturn: false });
  try {
    for (let leftMs = BEHIND_MS_MAX; ; ) {
      refusal.signal.throwIfAborted();
      // Only the wait for the client counts, and not the time that the reader takes.
      const startMs = clock.monotonicMs();
      const cancel = clock.after(leftMs, () => refusal.abort(tooSlow()));
      const next = await abortable(chunks.next(), refusal.signal).finally(cancel);
      if (next.done) return;
      const earnedMs = (next.value.length / BYTES_PER_SECOND_MIN) * 1000;
      leftMs = Math.min(BEHIND_MS_MAX, leftMs - (clock.monotonicMs() - startMs) + earnedMs);
      yield next.value;
    }
  } finally {
    // This is not awaited, because it would wait for a chunk that may never come.
    chunks.return?.().catch(() => {});
  }
}

function tooSlow(): DunlinError {
  return new DunlinError(
    "ResourceExhausted",
    `The request's body stalled, or came at less than ${BYTES_PER_SECOND_MIN} bytes a second`,
    "Check the link and the Content-Length, and send it again.",
  );
}

/** Reads a whole body, and refuses one that is too large as soon as that is known. */
export async function readBody(incoming: IncomingMessage, bytesMax: number): Promise<Buffer> {
  const checkSize = (bytes: number): void => {
    if (bytes <= bytesMax) return;
    throw new DunlinError(
      "TooLarge",
      `The request is larger than ${formatBytes(bytesMax)}`,
      LARGE_FILE_HINT,
    );
  };
  checkSize(Number(incoming.headers["content-length"] ?? 0));

  const { bodies, refusal } = limitsOf(incoming);
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of bodyChunks(incoming)) {
      chunks.push(chunk);
      size += chunk.length;
      checkSize(size);
      bodies.charge(refusal, chunk);
    }
    return Buffer.concat(chunks, size);
  } finally {
    bodies.release(refusal);
    // A stalled connection still refers to this list for a while after the refusal.
    chunks.length = 0;
  }
}

/** Parses a body that a program sent. Files that people write go through `parseDocument`. */
export function readJson(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    throw invalid("The body is not JSON", "Send a JSON object.");
  }
}
