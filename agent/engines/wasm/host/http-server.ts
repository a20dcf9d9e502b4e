import { once } from "node:events";
import { createServer } from "node:http";
import type { Socket } from "node:net";
import { formatDuration } from "../../../../core/base/duration.ts";
import { RunError } from "../../../../core/base/failure.ts";
import { Alarm, type Clock } from "../../../../core/platform/clock.ts";
import { whenAborted } from "../../../../core/platform/promises.ts";
import { allowOptimising } from "../../../../core/platform/runtime.ts";
import { DEFAULT_STALL_MS, headerListOf } from "../../../../core/remote/http.ts";
import { type OpenPort, portInUse } from "../../ports.ts";
import { Backlog } from "./backlog.ts";
import type { Item } from "./channels.ts";
import { endToEnd } from "./http-client.ts";
import { type BufferedRequest, exchange, receive, refuse } from "./http-exchange.ts";

const WAITING_MAX = 128;
const CONNECTIONS_MAX = 512;

/** A service with this many requests in one second is worth the optimising compiler's memory. */
const BUSY_REQUESTS = 200;

/** This is longer than any wait for a client, so that a slow client can't get a handler killed. */
const HANDLER_STALL_MS_MAX = 2 * DEFAULT_STALL_MS;

export interface ServeOptions {
  ports: OpenPort[];
  clock: Clock;
  sendsSmallBodies?: boolean;
  onListening(): void;
  kill(reason: RunError): void;
}

/** Serves a `wasi:http` handler's ports, and gives it the requests in turn. */
export async function* serveHttp(options: ServeOptions, signal: AbortSignal): AsyncGenerator<Item> {
  const { ports, clock, kill } = options;
  const waiting = new Backlog<BufferedRequest>(WAITING_MAX, signal);
  const stuck = new StallAlarm(clock, () => kill(stuckHandler()));
  const load = { sinceMs: clock.monotonicMs(), requests: 0, isBusy: false };
  const connections = new Connections();
  whenAborted(signal, () => stuck.close());
  for (const { Static, HostNetwork = "0.0.0.0" } of ports) {
    const server = createServer((request, response) => {
      receive(request, response).then(
        (buffered) => {
          if (waiting.offer(buffered)) connections.markBusy(buffered);
          else refuse(response, 503, "Too many requests are waiting.");
        },
        () => response.destroy(),
      );
    }).on("error", () => {});
    server.on("connection", (socket) => connections.add(socket));
    try {
      await once(server.listen(Static, HostNetwork), "listening");
    } catch {
      return kill(portInUse(Static));
    }
    whenAborted(signal, () => {
      server.closeAllConnections();
      server.close();
    });
  }
  options.onListening();

  for await (const buffered of waiting) {
    const { method, url: target, rawHeaders, socket } = buffered.request;
    if (socket.destroyed) continue;
    if (!load.isBusy && ++load.requests % BUSY_REQUESTS === 0) {
      load.isBusy = clock.monotonicMs() - load.sinceMs < 1000;
      load.sinceMs = clock.monotonicMs();
      if (load.isBusy) await allowOptimising();
    }
    let hasReturned = false;
    const onProgress = (): void => {
      if (!hasReturned) stuck.restart();
    };
    onProgress();
    const hasWholeBody = options.sendsSmallBodies && !buffered.rest;
    yield {
      meta: { method, target, headers: endToEnd(headerListOf(rawHeaders)), hasWholeBody },
      bytes: hasWholeBody ? Buffer.concat(buffered.first.splice(0)) : undefined,
      accept: (signal) => exchange(buffered, { clock, signal, onProgress }),
    };
    // The guest has asked for the next request, so its handler has returned.
    hasReturned = true;
    stuck.pause();
  }
}

/** Moves a deadline without moving its timer, which would be done several times for each request. */
class StallAlarm {
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  readonly #onStall: () => void;
  #deadlineMs: number | undefined;

  constructor(clock: Clock, onStall: () => void) {
    this.#clock = clock;
    this.#alarm = new Alarm(clock);
    this.#onStall = onStall;
  }

  restart(): void {
    this.#deadlineMs = this.#clock.monotonicMs() + HANDLER_STALL_MS_MAX;
    if (!this.#alarm.isSet) this.#check();
  }

  pause(): void {
    this.#deadlineMs = undefined;
  }

  close(): void {
    this.#alarm.clear();
  }

  #check(): void {
    if (this.#deadlineMs === undefined) return;
    const leftMs = this.#deadlineMs - this.#clock.monotonicMs();
    if (leftMs > 0) this.#alarm.set(leftMs, () => this.#check());
    else this.#onStall();
  }
}

/**
 * At the limit, the oldest connection with no accepted request is closed, so idle ones block
 * nobody.
 */
class Connections {
  readonly #idle = new Set<Socket>();

  add(socket: Socket): void {
    this.#markIdle(socket);
    socket.once("close", () => this.#idle.delete(socket));
  }

  markBusy({ request: { socket }, response }: BufferedRequest): void {
    this.#idle.delete(socket);
    response.once("close", () => socket.destroyed || this.#markIdle(socket));
  }

  #markIdle(socket: Socket): void {
    const [oldest] = this.#idle.add(socket);
    if (!oldest || this.#idle.size <= CONNECTIONS_MAX) return;
    this.#idle.delete(oldest);
    oldest.destroy();
  }
}

function stuckHandler(): RunError {
  return new RunError(
    "ExecutionTimeout",
    `The handler was killed after ${formatDuration(HANDLER_STALL_MS_MAX)} without progress on its request`,
    "A handler takes one request at a time. Answer sooner, or send the reply in parts.",
  );
}
