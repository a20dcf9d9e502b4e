import type { HeaderList, HostReply, ItemMeta } from "../../../runner-protocol.ts";
import { PUT_BYTES_MAX } from "../host-interface.ts";
import { AbortController } from "./abort.ts";
import { console } from "./console.ts";
import { clearTimer, setTimeout, take, watch, whenReady } from "./event-loop.ts";
import { decompressed } from "./fetch.ts";
import { host } from "./host.ts";
import {
  type Content,
  chunksOf,
  hasBody,
  Request,
  Response,
  takeContent,
} from "./http-messages.ts";
import { ReadableStream } from "./readable-stream.ts";
import { URL } from "./url.ts";

export interface Handler {
  fetch(request: Request): unknown;
}

/** A handler that never answers would otherwise keep one of the task's connections for ever. */
const ANSWER_MS_MAX = 60_000;

/** Gives the handler each request on the task's ports. It may work on several at once. */
export async function serve(handler: Handler): Promise<never> {
  const listener = host.serve();
  for (;;) {
    // At the limit of connections, the agent answers the client itself.
    const [head] = await take(listener).catch(() => []);
    if (head?.state === "over") host.exit(1);
    if (head?.handle) void answer(handler, head, head.handle);
  }
}

/** One request and its response. */
interface Exchange {
  handle: number;
  /** Aborts when the client leaves before it has the whole response. */
  signal: AbortController["signal"];
  /** The agent has dropped what was left of the request's body. */
  isClosed: boolean;
}

async function answer(handler: Handler, head: HostReply, handle: number): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const hangUp = new AbortController();
  const stopWatching = watch({ handle, op: "hangUp" }, () => hangUp.abort());
  const exchange = { handle, signal: hangUp.signal, isClosed: false };
  try {
    let response = handler.fetch(requestOf(head, exchange));
    if (!(response instanceof Response))
      response = await new Promise((resolve, reject) => {
        const late = (): void => reject(new Error(`No response after ${ANSWER_MS_MAX / 1000} s`));
        timer = setTimeout(late, ANSWER_MS_MAX);
        Promise.resolve(response).then(resolve, reject);
      });
    if (!(response instanceof Response)) throw new TypeError("fetch must return a Response");
    clearTimer(timer);
    await send(exchange, response);
  } catch (error) {
    clearTimer(timer);
    console.error(error);
    // The agent answers 500 if no response was sent.
    host.closeChannel(handle);
  } finally {
    exchange.isClosed = true;
    stopWatching();
  }
}

function requestOf(
  { method = "GET", target = "/", headers = [] }: HostReply,
  exchange: Exchange,
): Request {
  const authority = headers.find(([name]) => name.toLowerCase() === "host")?.[1] ?? "";
  // A Host header must not be able to change the path.
  const origin = `http://${/^[\w.:[\]-]+$/.test(authority) ? authority : "localhost"}`;
  const url = target.startsWith("/") ? origin + target : new URL(target, origin);
  const body = hasBody(method) ? bodyOf(exchange) : null;
  return new Request(url, { method, headers, body, signal: exchange.signal });
}

/** The bytes that follow the request's head. */
async function* bodyOf(exchange: Exchange): AsyncGenerator<Uint8Array> {
  for (;;) {
    const [, bytes] = await take(exchange.handle);
    if (exchange.isClosed)
      throw new TypeError("A request's body must be read before its response ends");
    if (!bytes) return;
    yield bytes;
  }
}

async function send(exchange: Exchange, response: Response): Promise<void> {
  const { handle, signal } = exchange;
  const content = takeContent(response);
  let meta: ItemMeta | undefined = {
    status: response.status,
    headers: headersFor(content, response),
  };
  if (content === null || (content instanceof Uint8Array && content.length <= PUT_BYTES_MAX)) {
    host.finish(handle, meta, content ?? undefined);
    return;
  }
  // A stream that has nothing to send would otherwise keep the connection of a client that has gone.
  const abandon = (): void => {
    exchange.isClosed = true;
    host.closeChannel(handle);
    if (content instanceof ReadableStream) content.cancel().catch(console.error);
  };
  if (signal.aborted) return abandon();
  signal.addEventListener("abort", abandon);
  for await (const chunk of chunksOf(content)) {
    for (let at = 0; at < chunk.length; at += PUT_BYTES_MAX) {
      if (!put(handle, meta, chunk.subarray(at, at + PUT_BYTES_MAX))) return;
      meta = undefined;
      // A slow client must not block the other requests.
      await whenReady({ handle, op: "put" });
    }
  }
  host.finish(handle, meta, undefined);
}

/** Corrects the headers that don't describe the bytes which are sent. */
function headersFor(content: Content | null, { headers }: Response): HeaderList {
  const all = [...headers];
  if (content instanceof Uint8Array)
    return all.map(([name, value]) => [
      name,
      name === "content-length" ? `${content.length}` : value,
    ]);
  if (!content || !decompressed.has(content)) return all;
  return all.filter(([name]) => name !== "content-encoding" && name !== "content-length");
}

/** Returns false if the client has gone, which is no fault of the script. */
function put(...args: Parameters<typeof host.put>): boolean {
  try {
    host.put(...args);
    return true;
  } catch {
    host.closeChannel(args[0]);
    return false;
  }
}
