import { setMaxListeners } from "node:events";
import { messageOf } from "../../../core/model/errors.ts";
import { RunError } from "../../../core/model/failure.ts";
import type { Headers, Reply, Request } from "../../../core/remote/http.ts";
import { follow } from "../../../core/remote/web.ts";
import { EgressDenied, type Gate } from "../../egress/gate.ts";
import type { HostCall, HostReply, HttpHead, HttpProblem, Message } from "./runner-protocol.ts";

const REPLIES_OPEN_MAX = 64;

/** The agent sets these itself. A guest's own `Host` could lead to another site at the same address. */
const OWN_HEADER =
  /^(host|content-length|transfer-encoding|connection|keep-alive|upgrade|expect|proxy-.*)$/;

/** Makes a guest's HTTP requests for it, since a runner dials nothing itself. */
export class HttpDoor {
  readonly #gate: Gate;
  readonly #closing = new AbortController();
  readonly #open = new Map<number, { reply: Reply; chunks: AsyncIterator<Uint8Array> }>();
  #lastHandle = 0;

  constructor(gate: Gate) {
    this.#gate = gate;
    setMaxListeners(0, this.#closing.signal);
  }

  /** Never throws: what goes wrong is the guest's to handle. */
  async answer({ head: call, bytes }: Message<HostCall>): Promise<Message<HostReply>> {
    try {
      if (call.op === "send") return { head: { http: await this.#send(call, bytes) } };
      const open = this.#open.get(call.handle);
      const next = call.op === "read" ? await open?.chunks.next() : undefined;
      if (next && !next.done) return { head: {}, bytes: next.value };
      open?.reply.discard();
      this.#open.delete(call.handle);
      return { head: {} };
    } catch (error) {
      return { head: { problem: problemOf(error), message: messageOf(error) } };
    }
  }

  close(): void {
    this.#closing.abort();
  }

  async #send(
    call: Extract<HostCall, { op: "send" }>,
    bytes: Uint8Array = new Uint8Array(),
  ): Promise<HttpHead> {
    const url = new URL(call.url);
    if (!/^https?:$/.test(url.protocol) || /^connect$/i.test(call.method))
      throw new TypeError("only HTTP requests can be made");
    if (this.#open.size >= REPLIES_OPEN_MAX)
      throw new TypeError(`${REPLIES_OPEN_MAX} replies are still unread`);
    const headers: Headers = Object.create(null);
    for (const [written, value] of call.headers) {
      const name = written.toLowerCase();
      if (!OWN_HEADER.test(name))
        headers[name] = name in headers ? `${headers[name]}, ${value}` : value;
    }
    const hasBody = bytes.length > 0 || !/^(GET|HEAD)$/.test(call.method);
    const body = hasBody ? { size: bytes.length, read: () => [bytes] } : undefined;
    const request: Request = {
      method: call.method,
      url,
      headers,
      body,
      signal: this.#closing.signal,
    };
    const reply = await (call.followsRedirects
      ? follow(this.#gate, request)
      : this.#gate.send(request));

    const handle = ++this.#lastHandle;
    this.#open.set(handle, { reply, chunks: reply.body[Symbol.asyncIterator]() });
    return { handle, status: reply.status, headers: reply.rawHeaders };
  }
}

function problemOf(error: unknown): HttpProblem {
  if (error instanceof EgressDenied) return "denied";
  if (!(error instanceof RunError)) return "invalid";
  return error.failure.code === "TransferStalled" ? "timeout" : "network";
}
