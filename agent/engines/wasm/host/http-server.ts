import { once } from "node:events";
import { createServer } from "node:http";
import type { Socket } from "node:net";
import { formatDuration } from "../../../../core/base/duration.ts";
import { RunError } from "../../../../core/base/failure.ts";
import { Alarm, type Clock } from "../../../../core/platform/clock.ts";
import { whenAborted } from "../../../../core/platform/promises.ts";
import { DEFAULT_STALL_MS, headerListOf } from "../../../../core/remote/http.ts";
import { type OpenPort, portInUse } from "../../ports.ts";
import { Backlog } from "./backlog.ts";
import type { Item } from "./channels.ts";
import { endToEnd } from "./http-client.ts";
import { type BufferedRequest, exchange, receive, refuse } from "./http-exchange.ts";

const WAITING_MAX = 128;
const CONNECTIONS_MAX = 512;

/** This is longer than any wait for a client, so that a slow client can't get a handler killed. */
const HANDLER_STALL_MS_MAX = 2 * DEFAULT_STALL_MS;

export interface ServeOptions {
  ports: OpenPort[];
  clock: Clock;
  onListening(): void;
  kill(reason: RunError): void;
}

/** Serves a `wasi:http` handler's ports, and gives it the requests in turn. */
export async function* serveHttp(options: ServeOptions, signal: AbortSignal): AsyncGenerator<Item> {
  const { ports, clock, kill } = options;
  const waiting = new Backlog<BufferedRequest>(WAITING_MAX, signal);
  const stuck = new Alarm(clock);
  const connections = new Connections();
  whenAborted(signal, () => stuck.clear());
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
    let hasReturned = false;
    const onProgress = (): void => {
      if (!hasReturned) stuck.set(HANDLER_STALL_MS_MAX, () => kill(stuckHandler()));
    };
    onProgress();
    yield {
      meta: { method, target, headers: endToEnd(headerListOf(rawHeaders)) },
      accept: (signal) => exchange(buffered, { clock, signal, onProgress }),
    };
    // The guest has asked for the next request, so its handler has returned.
    hasReturned = true;
    stuck.clear();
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
