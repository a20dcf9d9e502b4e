// readable-stream is Node's own code for streams, so events come in the same order.

import streams from "readable-stream";
import { Buffer, dataOf, toBuffer } from "../buffer.ts";
import { defineMethods, missing } from "../errors.ts";
import { TextDecoder } from "../text.ts";

type Chunks = AsyncIterable<string | Uint8Array>;

export const stream = streams.Stream;
export const promises = Reflect.get(stream, "promises") as object;

for (const name of ["Readable", "Writable", "Duplex"] as const)
  defineMethods(streams[name], missing(name, "fromWeb toWeb"));

async function buffer(chunks: Chunks): Promise<Buffer> {
  const parts: Buffer[] = [];
  for await (const chunk of chunks) parts.push(toBuffer(dataOf(chunk)));
  return Buffer.concat(parts);
}

async function text(chunks: Chunks): Promise<string> {
  return new TextDecoder().decode(await buffer(chunks));
}

export const consumers = {
  ...missing("consumers", "blob"),
  buffer,
  text,
  json: async (chunks: Chunks): Promise<unknown> => JSON.parse(await text(chunks)),
  arrayBuffer: async (chunks: Chunks): Promise<ArrayBuffer> => (await buffer(chunks)).buffer,
};
