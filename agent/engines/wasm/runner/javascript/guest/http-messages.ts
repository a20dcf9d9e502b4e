import { AbortSignal } from "./abort.ts";
import { Buffer, toBuffer, viewOf } from "./buffer.ts";
import { defineMethods, missing } from "./errors.ts";
import { ReadableStream } from "./readable-stream.ts";
import { PairCollection, pairsOf, URL, URLSearchParams } from "./url.ts";

type Chunks = AsyncIterable<Uint8Array | string>;
export type Content = Uint8Array | Chunks;
export type BodyInit = string | ArrayBuffer | ArrayBufferView | URLSearchParams | Chunks | null;

const HEADER_NAME = /^[!#$%&'*+.^`|~\w-]+$/;

export class Headers extends PairCollection {
  readonly #values = new Map<string, string[]>();

  constructor(init?: object) {
    super();
    if (init) for (const [name, value] of pairsOf(init)) this.append(name, value);
  }

  append(name: string, given: string): void {
    const [key, value] = [String(name).toLowerCase(), String(given).trim()];
    if (!HEADER_NAME.test(key)) throw new TypeError(`"${name}" is an invalid header name`);
    if (/[\0\r\n\u0100-\uffff]/.test(value))
      throw new TypeError(`The ${key} header has an invalid value`);
    this.#values.set(key, [...(this.#values.get(key) ?? []), value]);
  }

  set(name: string, value: string): void {
    this.delete(name);
    this.append(name, value);
  }

  delete(name: string): void {
    this.#values.delete(String(name).toLowerCase());
  }

  get(name: string): string | null {
    return this.#values.get(String(name).toLowerCase())?.join(", ") ?? null;
  }

  has(name: string): boolean {
    return this.#values.has(String(name).toLowerCase());
  }

  getSetCookie(): string[] {
    return [...(this.#values.get("set-cookie") ?? [])];
  }

  entries(): IterableIterator<[string, string]> {
    const pairs: [string, string][] = [];
    for (const name of [...this.#values.keys()].sort()) {
      const values = name === "set-cookie" ? this.getSetCookie() : [this.get(name) as string];
      for (const value of values) pairs.push([name, value]);
    }
    return pairs.values();
  }
}

/** Takes a message's body, which can be read once. Bytes that are all there come without a wait. */
export let takeContent: (message: Body) => Content | null;

abstract class Body {
  readonly headers: Headers;
  #content: Content | null;
  #isUsed = false;

  static {
    takeContent = (message) => {
      if (message.#isUsed) throw new TypeError("Body is unusable: Body has already been read");
      message.#isUsed = message.#content !== null;
      return message.#content;
    };
  }

  constructor(body: BodyInit | undefined, headers: object | undefined) {
    this.headers = new Headers(headers);
    const [content, type] = contentOf(body);
    this.#content = content;
    if (type && !this.headers.has("content-type")) this.headers.set("content-type", type);
  }

  get bodyUsed(): boolean {
    return this.#isUsed;
  }

  get body(): ReadableStream | null {
    if (this.#content === null) return null;
    if (!(this.#content instanceof ReadableStream))
      this.#content = ReadableStream.from(chunksOf(this.#content));
    return this.#content as ReadableStream;
  }

  /** The body for a clone. A streamed body is read whole once, and both messages keep it. */
  protected copyContent(): Content | null {
    if (this.#isUsed) throw new TypeError("Body has already been consumed");
    const content = this.#content;
    if (content === null || content instanceof Uint8Array) return content;
    let whole: Promise<Uint8Array> | undefined;
    async function* copy(): AsyncGenerator<Uint8Array> {
      whole ??= join(content);
      yield await whole;
    }
    this.#content = copy();
    return copy();
  }

  async bytes(): Promise<Uint8Array> {
    return join(takeContent(this));
  }

  async arrayBuffer(): Promise<ArrayBufferLike> {
    return (await this.bytes()).buffer;
  }

  async text(): Promise<string> {
    const text = viewOf(await this.bytes()).toString();
    return text.startsWith("\ufeff") ? text.slice(1) : text;
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }
}

defineMethods(Body.prototype, missing("Body", "blob formData"));

function contentOf(body: BodyInit | undefined): [content: Content | null, type?: string] {
  if (body === undefined || body === null) return [null];
  if (body instanceof ArrayBuffer) return [new Uint8Array(body.slice(0))];
  if (ArrayBuffer.isView(body)) return [new Uint8Array(viewOf(body))];
  if (body instanceof URLSearchParams)
    return [toBuffer(String(body)), "application/x-www-form-urlencoded;charset=UTF-8"];
  if (typeof body === "object" && Symbol.asyncIterator in body) return [body];
  return [toBuffer(String(body)), "text/plain;charset=UTF-8"];
}

async function join(content: Content | null): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  for await (const chunk of chunksOf(content)) chunks.push(chunk);
  return new Uint8Array(Buffer.concat(chunks).buffer);
}

export async function* chunksOf(content: Content | null): AsyncGenerator<Uint8Array> {
  if (content instanceof Uint8Array) yield content;
  else
    for await (const chunk of content ?? []) {
      if (typeof chunk !== "string" && !(chunk instanceof Uint8Array))
        throw new TypeError("A part of a body must be a string or a Uint8Array");
      yield typeof chunk === "string" ? toBuffer(chunk) : chunk;
    }
}

export interface RequestInit {
  method?: string;
  headers?: object;
  body?: BodyInit;
  redirect?: string;
  signal?: AbortSignal | null;
}

export class Request extends Body {
  readonly url: string;
  readonly method: string;
  readonly redirect: string;
  readonly signal: AbortSignal;

  constructor(input: string | URL | Request, init: RequestInit = {}) {
    const base = input instanceof Request ? input : undefined;
    const body = init.body ?? (base && takeContent(base));
    super(body, init.headers ?? base?.headers);
    this.url = base?.url ?? new URL(input as string).href;
    this.method = (init.method ?? base?.method ?? "GET").toUpperCase();
    this.redirect = init.redirect ?? base?.redirect ?? "follow";
    this.signal = init.signal ?? base?.signal ?? new AbortSignal();
    if (body !== undefined && body !== null && !hasBody(this.method))
      throw new TypeError("Request with GET/HEAD method cannot have body.");
  }

  clone(): Request {
    const { method, headers, redirect, signal } = this;
    return new Request(this.url, { method, headers, redirect, signal, body: this.copyContent() });
  }
}

export function hasBody(method: string): boolean {
  return method !== "GET" && method !== "HEAD";
}

interface ResponseInit {
  status?: number;
  statusText?: string;
  headers?: object;
}

export class Response extends Body {
  readonly status: number;
  readonly statusText: string;
  url = "";
  redirected = false;

  constructor(body?: BodyInit, { status = 200, statusText = "", headers }: ResponseInit = {}) {
    super(body, headers);
    if (!(status >= 200 && status <= 599))
      throw new RangeError("The status must be from 200 to 599");
    this.status = status;
    this.statusText = statusText;
  }

  static json(value: unknown, { status, statusText, headers: given }: ResponseInit = {}): Response {
    const headers = new Headers(given);
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
    return new Response(JSON.stringify(value), { status, statusText, headers });
  }

  static redirect(url: string | URL, status = 302): Response {
    return new Response(null, { status, headers: { location: new URL(url).href } });
  }

  clone(): Response {
    const { url, redirected } = this;
    return Object.assign(new Response(this.copyContent(), this), { url, redirected });
  }

  get ok(): boolean {
    return this.status <= 299;
  }
}
