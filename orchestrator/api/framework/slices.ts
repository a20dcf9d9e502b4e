import { setImmediate } from "node:timers/promises";
import { streamResponse } from "../../http/streams.ts";

/** A slice of this many nodes or jobs takes a few milliseconds. */
const SLICE_LENGTH = 500;

/** Yields the items a slice at a time, and lets other requests run in between. The state may change then. */
export async function* slicesOf<T>(items: readonly T[]): AsyncGenerator<T[]> {
  for (let at = 0; at < items.length; at += SLICE_LENGTH) {
    if (items.length > SLICE_LENGTH) await setImmediate();
    yield items.slice(at, at + SLICE_LENGTH);
  }
}

export async function mapSlices<T, Result>(
  items: readonly T[],
  map: (slice: T[]) => Result[],
): Promise<Result[]> {
  const results: Result[] = [];
  for await (const slice of slicesOf(items)) results.push(...map(slice));
  return results;
}

export function textResponse(texts: AsyncIterable<string>, contentType: string): Response {
  async function* encoded(): AsyncGenerator<Uint8Array> {
    for await (const text of texts) if (text !== "") yield Buffer.from(text);
  }
  return streamResponse(encoded(), { headers: { "Content-Type": contentType } });
}
