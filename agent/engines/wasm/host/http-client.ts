import { STATUS_CODES } from "node:http";
import { pipeline, Readable, type Transform } from "node:stream";
import { createBrotliDecompress, createGunzip, createInflate, type Zlib } from "node:zlib";
import { codeOf } from "../../../../core/base/errors.ts";
import { DEFAULT_STALL_MS, type Headers, type Request } from "../../../../core/remote/http.ts";
import { follow } from "../../../../core/remote/web.ts";
import type { Gate } from "../../../egress/gate.ts";
import type { HeaderList, HttpRequest } from "../runner-protocol.ts";
import { type Item, itemsOf } from "./channels.ts";

const DECOMPRESSORS = new Map<string, () => Transform & Zlib>([
  ["gzip", createGunzip],
  ["deflate", createInflate],
  ["br", createBrotliDecompress],
]);

const HOP_HEADER =
  /^(transfer-encoding|connection|keep-alive|upgrade|http2-settings|te|trailer|expect|proxy-.*)$/i;

/** The agent sets these itself. A guest's own `Host` could lead to another site at the same address. */
const OWN_HEADER = /^(host|content-length)$/;

const IDEMPOTENT = /^(GET|HEAD|PUT|DELETE|OPTIONS|TRACE)$/;

/** Removes the hop-by-hop headers, because the connection is the agent's and not the guest's. */
export function endToEnd(headers: HeaderList): HeaderList {
  return headers.filter(([name]) => !HOP_HEADER.test(name));
}

/** Makes a guest's request, and yields the reply's head and then its body. */
export async function* requestHttp(
  gate: Gate,
  {
    method,
    url: written,
    headers: given,
    followsRedirects,
    decompresses,
    stallMs = DEFAULT_STALL_MS,
  }: HttpRequest,
  bytes: Uint8Array,
  signal: AbortSignal,
): AsyncGenerator<Item> {
  const url = new URL(written);
  if (!/^https?:$/.test(url.protocol) || /^connect$/i.test(method))
    throw new TypeError("only HTTP requests can be made");
  const headers: Headers = Object.create(null);
  for (const [anyCase, value] of endToEnd(given)) {
    const name = anyCase.toLowerCase();
    if (OWN_HEADER.test(name)) continue;
    headers[name] =
      name in headers ? `${headers[name]}${name === "cookie" ? ";" : ","} ${value}` : value;
  }
  const hasBody = bytes.length > 0 || !/^(GET|HEAD)$/.test(method);
  const body = hasBody ? { size: bytes.length, read: () => [bytes] } : undefined;
  const request: Request = {
    method,
    url,
    headers,
    body,
    signal,
    sendsOnce: !IDEMPOTENT.test(method),
    stallFactor: stallMs / DEFAULT_STALL_MS,
  };
  const reply = await (followsRedirects ? follow(gate, request) : gate.send(request));
  const {
    status,
    rawHeaders,
    url: { href: target },
  } = reply;
  const encoding = reply.headers["content-encoding"]?.toLowerCase() ?? "";
  const decompressor = decompresses ? DECOMPRESSORS.get(encoding)?.() : undefined;
  const head = { status, statusText: STATUS_CODES[status], target, headers: endToEnd(rawHeaders) };
  yield { meta: { ...head, isDecompressed: decompressor !== undefined } };
  if (!decompressor) return yield* itemsOf(reply.body);
  try {
    // The pipeline's errors reach the reader of its last stream.
    yield* itemsOf(pipeline(Readable.from(reply.body), decompressor, () => {}));
  } catch (error) {
    // Some servers name an encoding for an empty body too.
    if (decompressor.bytesWritten > 0 || codeOf(error) !== "Z_BUF_ERROR") throw error;
  }
}
