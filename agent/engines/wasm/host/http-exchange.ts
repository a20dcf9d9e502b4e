import { once } from "node:events";
import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import { KiB } from "../../../../core/base/units.ts";
import { type Clock, withDeadline } from "../../../../core/platform/clock.ts";
import { abortable } from "../../../../core/platform/promises.ts";
import { DEFAULT_STALL_MS } from "../../../../core/remote/http.ts";
import type { ItemMeta } from "../runner-protocol.ts";
import { type Channel, type Item, OVER_LIMIT } from "./channels.ts";
import { endToEnd } from "./http-client.ts";

/**
 * This much of a body is buffered each way, so that a typical slow client does not block the
 * handler.
 */
const BUFFER_BYTES = 128 * KiB;

const DISCONNECTED = new Error("the client has disconnected");

export interface BufferedRequest {
  request: IncomingMessage;
  response: ServerResponse;
  /** The buffered start of the request's body. `rest` gives the remainder, if there is more. */
  first: Uint8Array[];
  rest?: AsyncIterator<Uint8Array>;
}

/** Events are used for the start of a body, because an iterator costs a tenth of a small request. */
export function receive(
  request: IncomingMessage,
  response: ServerResponse,
): Promise<BufferedRequest> {
  const first: Uint8Array[] = [];
  const { "content-length": length = "0", "transfer-encoding": encoding } = request.headers;
  if (length === "0" && encoding === undefined)
    return Promise.resolve({ request: request.resume(), response, first });
  return new Promise((resolve, reject) => {
    let size = 0;
    const onData = (chunk: Uint8Array): void => {
      first.push(chunk);
      size += chunk.length;
      if (size < BUFFER_BYTES) return;
      request.pause().off("data", onData);
      resolve({ request, response, first, rest: request[Symbol.asyncIterator]() });
    };
    request.on("data", onData).on("error", reject);
    request.on("end", () => resolve({ request, response, first }));
  });
}

export function exchange(
  { request, response, first, rest }: BufferedRequest,
  { clock, signal, onProgress }: { clock: Clock; signal: AbortSignal; onProgress(): void },
): Channel {
  const gone = new AbortController();
  // An abort is slow, and nothing waits for the client of a closed channel whose body was read.
  response.on("close", () => (signal.aborted && !rest) || gone.abort(DISCONNECTED));
  signal.addEventListener("abort", () => {
    if (signal.reason === OVER_LIMIT) refuse(response, 503, "Too many requests are in progress.");
    else if (!response.headersSent) refuse(response, 500, "The handler gave no complete response.");
    else if (!response.writableEnded) response.destroy();
    if (rest) void discard(rest);
  });
  const fromClient = async <T>(work: Promise<T>): Promise<T> => {
    try {
      return await withDeadline(
        clock,
        { afterMs: DEFAULT_STALL_MS, signal: gone.signal },
        (signal) => abortable(work, signal),
      );
    } catch (error) {
      work.catch(() => {});
      if (!signal.aborted) response.destroy();
      throw error;
    } finally {
      if (!signal.aborted) onProgress();
    }
  };

  async function* body(): AsyncGenerator<Item> {
    if (first.length > 0) yield { bytes: Buffer.concat(first.splice(0)) };
    while (rest) {
      const { done, value } = await fromClient(rest.next());
      if (done) return;
      yield { bytes: value };
    }
  }

  let remainingBytes: number | undefined;
  return {
    items: body(),
    hangUp: gone.signal,
    async put({ meta, bytes }, isLast) {
      gone.signal.throwIfAborted();
      onProgress();
      // The head is sent with the body, so a handler that fails before then still produces a 500.
      if (meta) remainingBytes = setHead(response, meta, request.method);
      if (remainingBytes !== undefined) remainingBytes -= bytes?.length ?? 0;
      // The client would read extra bytes as the start of its next response.
      if (remainingBytes && (isLast || remainingBytes < 0))
        throw new RangeError("the body's size is not its Content-Length");
      if (isLast) return void response.end(bytes);
      if (bytes && !response.write(bytes) && response.writableLength > BUFFER_BYTES)
        await fromClient(once(response, "drain"));
    },
  };
}

/** Returns the size that the body must have, if that is fixed. */
function setHead(
  response: ServerResponse,
  { status = 200, headers = [] }: ItemMeta,
  method = "",
): number | undefined {
  response.statusCode = status;
  for (const [name, value] of endToEnd(headers)) response.appendHeader(name, value);
  const length = response.getHeader("content-length");
  if (length === undefined) return undefined;
  if (!/^\d{1,15}$/.test(String(length)))
    throw new RangeError("the Content-Length is not a number");
  return method === "HEAD" || status === 204 || status === 304 ? undefined : Number(length);
}

/** Drains the request, because some clients read the reply only after they have sent everything. */
async function discard(chunks: AsyncIterator<Uint8Array>): Promise<void> {
  while (!(await chunks.next().catch(() => ({ done: true }))).done);
}

export function refuse(response: ServerResponse, status: number, reason: string): void {
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  response
    .writeHead(status, STATUS_CODES[status], { "content-type": "text/plain", connection: "close" })
    .end(`${reason}\n`);
}
