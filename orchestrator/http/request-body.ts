import type { IncomingMessage } from "node:http";
import { DunlinError, invalid } from "../../core/model/errors.ts";
import { formatBytes, KiB, MiB } from "../../core/model/resources.ts";

export const SMALL_BODY_BYTES_MAX = 64 * KiB;

const ARRIVING_BYTES_MAX = 192 * MiB;
const ALWAYS_TAKEN_BYTES_MAX = 1 * MiB;

/** Of all bodies that this process is reading, since it is the process's memory that they fill. */
let arrivingBytes = 0;

/** Reads a whole body, and refuses one that is too large as soon as that is known. */
export async function readBody(incoming: IncomingMessage, bytesMax: number): Promise<Buffer> {
  const checkSize = (bytes: number): void => {
    if (bytes <= bytesMax) return;
    throw new DunlinError(
      "TooLarge",
      `The request is larger than ${formatBytes(bytesMax)}`,
      "Leave large data on the node, and mount it with a localDirectory source.",
    );
  };
  checkSize(Number(incoming.headers["content-length"] ?? 0));

  const chunks: Buffer[] = [];
  let size = 0;
  try {
    // Destroying the request would take the connection with it, before the refusal is sent.
    for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
      const { length } = chunk as Buffer;
      chunks.push(chunk as Buffer);
      size += length;
      arrivingBytes += length;
      checkSize(size);
      if (arrivingBytes > ARRIVING_BYTES_MAX && size > ALWAYS_TAKEN_BYTES_MAX) {
        throw new DunlinError(
          "ResourceExhausted",
          "Too many large requests are arriving at once",
          "Try again shortly.",
        );
      }
    }
    return Buffer.concat(chunks, size);
  } finally {
    arrivingBytes -= size;
  }
}

/** For bodies that programs send. What people write goes through `parseDocument`. */
export function readJson(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    throw invalid("The body is not JSON", "Send a JSON object.");
  }
}
