import type { HostReply, ItemMeta } from "../../../runner-protocol.ts";
import { console } from "./console.ts";
import { clearTimer, setTimeout, take, whenReady } from "./event-loop.ts";
import { host } from "./host.ts";
import { chunksOf, hasBody, Request, Response, takeContent } from "./http-messages.ts";
import { URL } from "./url.ts";

export interface Handler {
  fetch(request: Request): unknown;
}

const PART_BYTES_MAX = 65_536;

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

async function answer(handler: Handler, head: HostReply, handle: number): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    let response = handler.fetch(requestOf(head, handle));
    if (!(response instanceof Response))
      response = await new Promise((resolve, reject) => {
        const late = (): void => reject(new Error(`No response after ${ANSWER_MS_MAX / 1000} s`));
        timer = setTimeout(late, ANSWER_MS_MAX);
        Promise.resolve(response).then(resolve, reject);
      });
    if (!(response instanceof Response)) throw new TypeError("fetch must return a Response");
    clearTimer(timer);
    await send(handle, response);
  } catch (error) {
    clearTimer(timer);
    console.error(error);
    // The agent answers 500 if no response was sent.
    host.closeChannel(handle);
  }
}

function requestOf(
  { method = "GET", target = "/", headers = [] }: HostReply,
  handle: number,
): Request {
  const authority = headers.find(([name]) => name.toLowerCase() === "host")?.[1] ?? "";
  // A Host header must not be able to change the path.
  const origin = `http://${/^[\w.:[\]-]+$/.test(authority) ? authority : "localhost"}`;
  const url = target.startsWith("/") ? origin + target : new URL(target, origin);
  return new Request(url, { method, headers, body: hasBody(method) ? bodyOf(handle) : null });
}

/** The bytes that follow the request's head. */
async function* bodyOf(handle: number): AsyncGenerator<Uint8Array> {
  for (;;) {
    const [, bytes] = await take(handle);
    if (!bytes) return;
    yield bytes;
  }
}

async function send(handle: number, response: Response): Promise<void> {
  let meta: ItemMeta | undefined = { status: response.status, headers: [...response.headers] };
  const content = takeContent(response);
  if (content === null || (content instanceof Uint8Array && content.length <= PART_BYTES_MAX)) {
    host.finish(handle, meta, content ?? undefined);
    return;
  }
  for await (const chunk of chunksOf(content)) {
    for (let at = 0; at < chunk.length; at += PART_BYTES_MAX) {
      if (!put(handle, meta, chunk.subarray(at, at + PART_BYTES_MAX))) return;
      meta = undefined;
      // A slow client must not block the other requests.
      await whenReady({ handle, op: "put" });
    }
  }
  host.finish(handle, meta, undefined);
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
