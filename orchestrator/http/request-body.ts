import type { IncomingMessage } from "node:http";
import { DunlinError, invalid } from "../../core/model/errors.ts";
import { formatBytes } from "../../core/model/resources.ts";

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
  // Destroying the request would take the connection with it, before the refusal is sent.
  for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
    chunks.push(chunk as Buffer);
    size += (chunk as Buffer).length;
    checkSize(size);
  }
  return Buffer.concat(chunks, size);
}

/** For bodies that programs send. What people write goes through `parseDocument`. */
export function readJson(body: Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    throw invalid("The body is not JSON", "Send a JSON object.");
  }
}
