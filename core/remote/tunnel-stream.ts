import type { ClientRequest, IncomingMessage } from "node:http";
import { Duplex } from "node:stream";
import type { ClientOptions, WebSocket } from "ws";
import { formatDuration } from "../base/duration.ts";
import { DunlinError, ERROR_CODES, messageOf } from "../base/errors.ts";
import { KiB } from "../base/units.ts";
import { type OpenedFile, TUNNEL_IDLE_MS_MAX } from "../model/tunnel.ts";
import { type Cancel, type Clock, systemClock } from "../platform/clock.ts";
import { deferred } from "../platform/promises.ts";

const MESSAGE_BYTES = 256 * KiB;
export const TUNNEL_OPTIONS = {
  /** Other clients may send larger messages than Dunlin does. */
  maxPayload: 4 * MESSAGE_BYTES,
  perMessageDeflate: false,
  /** A slow reader sees the close only after the last bytes, which a reset connection would lose. */
  closeTimeout: TUNNEL_IDLE_MS_MAX,
};
/** A tunnel that has failed waits this long for the other end to read the reason. */
const FAILED_CLOSE_MS_MAX = 30_000;
/** Routers and proxies forget a connection that is silent for a minute. */
const KEEP_ALIVE_MS = 25_000;
const CLEAN_CLOSE = { normal: 1000, noStatus: 1005 };
const FAILED_CLOSE = 1011;
const TEXT_LENGTH_MAX = 2000;

/** A text message. The tunnel's own bytes travel in binary messages. */
interface Control {
  /** The agent has accepted the request. */
  Opened?: Partial<OpenedFile>;
  /** The sender has no more bytes, but may still receive some. */
  End?: true;
  Error?: { Code: string; Message: string; Hint: string };
}

/** One end of a tunnel. Like a TCP socket, it can be half closed, and a slow reader slows the writer. */
export class TunnelStream extends Duplex {
  /** Rejects with the agent's refusal. */
  readonly opened: Promise<Partial<OpenedFile>>;
  /** Called with the size of the bytes that pass in either direction. If it throws, the tunnel fails. */
  onBytes: ((bytes: number) => void) | undefined;
  readonly #socket: WebSocket;
  readonly #clock: Clock;
  readonly #opening = deferred<Partial<OpenedFile>>();
  #hasEnded = false;
  #usedAtMs: number;
  #cancelCheck: Cancel;

  constructor(socket: WebSocket, clock: Clock = systemClock) {
    super({ highWaterMark: MESSAGE_BYTES });
    this.#socket = socket;
    this.#clock = clock;
    this.opened = this.#opening.promise;
    this.opened.catch(ignore);
    this.#usedAtMs = clock.monotonicMs();
    this.#cancelCheck = clock.after(KEEP_ALIVE_MS, this.#check);
    // A failure may come before anything reads the tunnel. It is kept in `errored`.
    this.on("error", ignore);
    socket.on("message", (data, isBinary) => this.#receive(data as Buffer, isBinary));
    socket.on("error", (error) => this.destroy(cut(messageOf(error))));
    socket.on("close", (code) => this.#onClose(code));
  }

  /** Tells the other end that its request is accepted. */
  accept(file: Partial<OpenedFile> = {}): void {
    this.#send({ Opened: file });
  }

  override _read(): void {
    this.#socket.resume();
  }

  override _write(bytes: Buffer, _: string, done: (error?: Error) => void): void {
    if (!this.#count(bytes.length)) {
      done(this.errored ?? undefined);
      return;
    }
    const last = Math.floor((bytes.length - 1) / MESSAGE_BYTES) * MESSAGE_BYTES;
    for (let at = 0; at < last; at += MESSAGE_BYTES)
      this.#socket.send(bytes.subarray(at, at + MESSAGE_BYTES));
    // A write that fails is followed by the close, and perhaps by its reason first.
    this.#socket.send(bytes.subarray(Math.max(last, 0)), () => done());
  }

  override _final(done: () => void): void {
    this.#send({ End: true }, done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#cancelCheck();
    const reason = error instanceof DunlinError ? error : cut(error ? messageOf(error) : undefined);
    this.#opening.reject(reason);
    // The other end must not take a part of a file for the whole.
    const isComplete = !error && this.writableFinished;
    if (!isComplete)
      this.#send({ Error: { Code: reason.code, Message: reason.message, Hint: reason.hint } });
    this.#socket.resume();
    this.#socket.close(isComplete ? CLEAN_CLOSE.normal : FAILED_CLOSE);
    if (!isComplete && this.#socket.readyState !== this.#socket.CLOSED) {
      const cancel = this.#clock.after(FAILED_CLOSE_MS_MAX, () => this.#socket.terminate());
      this.#socket.once("close", cancel);
    }
    done(error);
  }

  #send(control: Control, onSent?: () => void): void {
    this.#socket.send(JSON.stringify(control), () => onSent?.());
  }

  #receive(data: Buffer, isBinary: boolean): void {
    if (this.destroyed) return;
    if (isBinary) {
      if (!this.#hasEnded && this.#count(data.length) && !this.push(data)) this.#socket.pause();
      return;
    }
    try {
      const { Opened, End, Error: failure } = JSON.parse(data.toString()) as Control;
      if (Opened) this.#opening.resolve(Opened);
      if (End) this.#endReading();
      if (failure) this.destroy(errorOf(failure));
    } catch {
      this.destroy(cut("it received a text message, and bytes must be sent as binary ones"));
    }
  }

  #endReading(): void {
    if (!this.#hasEnded) this.push(null);
    this.#hasEnded = true;
  }

  #onClose(code: number): void {
    const hasFinished = this.#hasEnded && this.writableFinished;
    if (!hasFinished && !Object.values(CLEAN_CLOSE).includes(code)) return void this.destroy(cut());
    this.#opening.reject(cut());
    this.#endReading();
    if (this.readableEnded) this.destroy();
    else this.once("end", () => this.destroy());
  }

  /** Returns false if the tunnel has failed for it. */
  #count(bytes: number): boolean {
    this.#usedAtMs = this.#clock.monotonicMs();
    try {
      this.onBytes?.(bytes);
      return true;
    } catch (error) {
      this.destroy(error as Error);
      return false;
    }
  }

  readonly #check = (): void => {
    if (this.#clock.monotonicMs() - this.#usedAtMs >= TUNNEL_IDLE_MS_MAX) {
      const message = `The tunnel was closed after ${formatDuration(TUNNEL_IDLE_MS_MAX)} without traffic`;
      const hint = "Connect again. ssh stays connected with -o ServerAliveInterval=60.";
      return void this.destroy(new DunlinError("BadRequest", message, hint));
    }
    // A pong needs no answer, which an end that has stopped reading could not see.
    if (this.#socket.bufferedAmount === 0) this.#socket.pong(undefined, undefined, ignore);
    this.#cancelCheck = this.#clock.after(KEEP_ALIVE_MS, this.#check);
  };
}

export interface DialOptions {
  options: ClientOptions;
  clock?: Clock;
  /** Makes the error for a server that answers without opening a websocket. */
  refusalOf(response: IncomingMessage): Promise<Error>;
}

export async function dialTunnel(
  url: URL,
  { options, clock, refusalOf }: DialOptions,
): Promise<TunnelStream> {
  const { WebSocket } = await import("ws");
  // Masks keep proxies from reading the bytes as HTTP, which TLS does too. A mask of zeros costs nothing.
  const generateMask = url.protocol === "https:" ? (mask: Buffer) => void mask.fill(0) : undefined;
  const socket = new WebSocket(url, { ...options, ...TUNNEL_OPTIONS, generateMask });
  return new Promise((resolve, reject) => {
    socket.on("error", reject).once("open", () => resolve(new TunnelStream(socket, clock)));
    socket.once("unexpected-response", (request: ClientRequest, response: IncomingMessage) => {
      void refusalOf(response)
        .then(reject, reject)
        .finally(() => request.destroy());
    });
  });
}

/** The other end may be a stolen device, whose errors must not pass for a refusal of the user's token. */
function errorOf({ Code, Message, Hint }: NonNullable<Control["Error"]>): DunlinError {
  const code = ERROR_CODES.find((known) => known === Code && known !== "Unauthorized");
  const [message, hint] = [Message, Hint].map((text) => String(text).slice(0, TEXT_LENGTH_MAX));
  return new DunlinError(code ?? "BadRequest", message ?? "", hint ?? "");
}

function cut(cause?: string): DunlinError {
  const message = `The tunnel was cut${cause ? `: ${cause}` : ""}`;
  return new DunlinError("ServiceUnavailable", message, "Check the node's link, and try again.");
}

function ignore(): void {}
