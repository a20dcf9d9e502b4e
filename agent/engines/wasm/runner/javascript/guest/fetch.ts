import { take } from "./event-loop.ts";
import { host } from "./host.ts";
import { Request, type RequestInit, Response } from "./http-messages.ts";
import { ReadableStream } from "./readable-stream.ts";
import type { URL } from "./url.ts";

/** Node's codes for the agent's names of network problems. */
const CODES: Record<string, string> = {
  denied: "EACCES",
  timeout: "ETIMEDOUT",
  refused: "ECONNREFUSED",
  reset: "ECONNRESET",
  unresolved: "ENOTFOUND",
  resolverDown: "EAI_AGAIN",
};

/** A task has a limited number of connections, so further requests wait for their turn. */
const REQUESTS_AT_ONCE_MAX = 128;
let requestsUnderWay = 0;
const waitingRequests: (() => void)[] = [];

/** A short reply is read at once, so that it frees its connection even if the script ignores it. */
const READ_AHEAD_BYTES = 65_536;

/** A longer reply frees its connection when the script drops it. */
const unread = new FinalizationRegistry<number>((handle) => host.closeChannel(handle));

/** The bodies that the agent has decompressed. As in Node, their headers still name the encoding. */
export const decompressed = new WeakSet<object>();

export async function fetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
  const request = new Request(input, init);
  const { headers, signal } = request;
  // A range of compressed bytes could not be decompressed.
  const encoding = headers.has("range") ? "identity" : "gzip";
  // Some APIs refuse a request that names no client.
  const defaults = { accept: "*/*", "accept-encoding": encoding, "user-agent": "dunlin" };
  for (const [name, value] of Object.entries(defaults))
    if (!headers.has(name)) headers.set(name, value);
  const body = await request.bytes();
  if (++requestsUnderWay > REQUESTS_AT_ONCE_MAX)
    await new Promise<void>((resolve) => waitingRequests.push(resolve));
  try {
    signal.throwIfAborted();
    return await send(request, body);
  } catch (cause) {
    endTurn();
    throw failureOf(request, "fetch failed", cause);
  }
}

/** A request's turn ends when it fails, or when its reply has been read ahead. */
function endTurn(): void {
  requestsUnderWay--;
  waitingRequests.shift()?.();
}

async function send(request: Request, body: Uint8Array): Promise<Response> {
  const { method, headers, redirect, signal } = request;
  const url = request.url.replace(/#.*/, "");
  const handle = host.request(method, url, [...headers], redirect === "follow", body);
  const close = (): void => {
    signal.removeEventListener("abort", close);
    host.closeChannel(handle);
  };
  signal.addEventListener("abort", close);
  try {
    const [head] = await take(handle);
    signal.throwIfAborted();
    const { status = 0, target = url } = head;
    if (redirect === "error" && [301, 302, 303, 307, 308].includes(status))
      throw new Error("unexpected redirect");
    const isEmpty = method === "HEAD" || [204, 205, 304].includes(status);
    // A reply with an invalid status or header throws here, before its body is read.
    const init = new Response(null, head);
    const content = isEmpty ? null : readingAhead(request, handle, close);
    if (content && head.isDecompressed) decompressed.add(content);
    if (content) unread.register(content, handle);
    else {
      close();
      endTurn();
    }
    return Object.assign(new Response(content, init), { url: target, redirected: target !== url });
  } catch (error) {
    close();
    throw error;
  }
}

function readingAhead(request: Request, handle: number, close: () => void): ReadableStream {
  const next = async (): Promise<Uint8Array | undefined> => {
    try {
      const [, bytes] = await take(handle);
      request.signal.throwIfAborted();
      if (!bytes) close();
      return bytes;
    } catch (cause) {
      close();
      throw failureOf(request, "terminated", cause);
    }
  };
  const ahead: Promise<Uint8Array | undefined>[] = [];
  let aheadBytes = 0;
  const readAhead = (): void => {
    const chunk = next();
    ahead.push(chunk);
    // The reader gets a failure from the chunk itself.
    chunk.then((bytes) => {
      aheadBytes += bytes?.length ?? READ_AHEAD_BYTES;
      if (aheadBytes < READ_AHEAD_BYTES) readAhead();
      else endTurn();
    }, endTurn);
  };
  readAhead();
  return new ReadableStream({
    async pull(controller) {
      const bytes = await (ahead.shift() ?? next());
      if (bytes) controller.enqueue(bytes);
      else controller.close();
    },
    cancel: close,
  });
}

function failureOf({ signal }: Request, message: string, cause: unknown): unknown {
  if (signal.aborted) return signal.reason;
  const error = cause as { code?: string };
  if (error.code) error.code = CODES[error.code] ?? error.code;
  return new TypeError(message, { cause });
}
