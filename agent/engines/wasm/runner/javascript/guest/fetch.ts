import { take } from "./event-loop.ts";
import { host } from "./host.ts";
import { Request, type RequestInit, Response } from "./http-messages.ts";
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

/** A script may drop a response unread, and a task has a limited number of connections. */
const unread = new FinalizationRegistry<number>((handle) => host.closeChannel(handle));

export async function fetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
  const request = new Request(input, init);
  const { method, url, headers, redirect, signal } = request;
  if (!headers.has("accept")) headers.set("accept", "*/*");
  // Some APIs refuse a request that names no client.
  if (!headers.has("user-agent")) headers.set("user-agent", "dunlin");
  const body = await request.bytes();
  signal.throwIfAborted();
  let handle = 0;
  const close = (): void => {
    signal.removeEventListener("abort", close);
    host.closeChannel(handle);
  };
  const failure = (message: string, cause: unknown): unknown => {
    if (signal.aborted) return signal.reason;
    const error = cause as { code?: string };
    if (error.code) error.code = CODES[error.code] ?? error.code;
    return new TypeError(message, { cause });
  };
  async function* chunks(): AsyncGenerator<Uint8Array> {
    try {
      yield* bodyOf(handle);
      signal.throwIfAborted();
    } catch (cause) {
      throw failure("terminated", cause);
    } finally {
      close();
    }
  }

  try {
    handle = host.request(method, url, [...headers], redirect === "follow", body);
    signal.addEventListener("abort", close);
    const [head] = await take(handle);
    signal.throwIfAborted();
    const response = new Response(null, head);
    if (redirect === "error" && response.headers.has("location") && response.status < 400)
      throw new Error("unexpected redirect");
    const isEmpty = method === "HEAD" || [204, 205, 304].includes(response.status);
    const content = isEmpty ? null : chunks();
    if (content) unread.register(content, handle);
    else close();
    return Object.assign(new Response(content, head), {
      url: head.target ?? url,
      redirected: head.target !== undefined && head.target !== url,
    });
  } catch (cause) {
    close();
    throw failure("fetch failed", cause);
  }
}

/** The bytes that follow a message's head on one of the agent's channels. */
export async function* bodyOf(handle: number): AsyncGenerator<Uint8Array> {
  for (;;) {
    const [, bytes] = await take(handle);
    if (!bytes) return;
    yield bytes;
  }
}
