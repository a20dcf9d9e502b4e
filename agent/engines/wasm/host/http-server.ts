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
import { type Arrival, exchange, receive, refuse } from "./http-exchange.ts";

const WAITING_MAX = 128;
const CONNECTIONS_MAX = 512;

/** Longer than any wait for a client, so that no client can have a handler killed. */
const HANDLER_QUIET_MS_MAX = 2 * DEFAULT_STALL_MS;

export interface Serving {
  ports: OpenPort[];
  clock: Clock;
  onListening(): void;
  kill(reason: RunError): void;
}

/** Serves a `wasi:http` handler's ports, and gives it the requests in turn. */
export async function* serveHttp(serving: Serving, signal: AbortSignal): AsyncGenerator<Item> {
  const { ports, clock, kill } = serving;
  const waiting = new Backlog<Arrival>(WAITING_MAX, signal);
  const stuck = new Alarm(clock);
  const connections = new Connections();
  whenAborted(signal, () => stuck.clear());
  for (const { Static, HostNetwork = "0.0.0.0" } of ports) {
    const server = createServer((request, response) => {
      receive(request, response).then(
        (arrival) => {
          if (waiting.offer(arrival)) connections.protect(arrival);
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
  serving.onListening();

  for await (const arrival of waiting) {
    const { method, url: target, rawHeaders, socket } = arrival.request;
    if (socket.destroyed) continue;
    let hasReturned = false;
    const onMovement = (): void => {
      if (!hasReturned) stuck.set(HANDLER_QUIET_MS_MAX, () => kill(stuckHandler()));
    };
    onMovement();
    yield {
      note: { method, target, headers: endToEnd(headerListOf(rawHeaders)) },
      caller: (signal) => exchange(arrival, { clock, signal, onMovement }),
    };
    // The next one has been asked for.
    hasReturned = true;
    stuck.clear();
  }
}

/** At the limit, the oldest connection whose request is not in hand makes room, so idle ones lock nobody out. */
class Connections {
  readonly #idle = new Set<Socket>();

  add(socket: Socket): void {
    this.#rest(socket);
    socket.once("close", () => this.#idle.delete(socket));
  }

  protect({ request: { socket }, response }: Arrival): void {
    this.#idle.delete(socket);
    response.once("close", () => socket.destroyed || this.#rest(socket));
  }

  #rest(socket: Socket): void {
    const [oldest] = this.#idle.add(socket);
    if (!oldest || this.#idle.size <= CONNECTIONS_MAX) return;
    this.#idle.delete(oldest);
    oldest.destroy();
  }
}

function stuckHandler(): RunError {
  return new RunError(
    "ExecutionTimeout",
    `The handler was killed after ${formatDuration(HANDLER_QUIET_MS_MAX)} in which its request did not move`,
    "It takes one request at a time. Answer sooner, or send the reply in parts.",
  );
}
