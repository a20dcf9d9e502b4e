import type { IncomingMessage, ServerResponse } from "node:http";
import type { Server, Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { MiB } from "../../core/base/units.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { BodyBudget } from "./body-budget.ts";
import { ConnectionBudget, type ConnectionLimits } from "./connection-budget.ts";

export const API_PORT: ConnectionLimits = { connectionsMax: 8192, graceMs: 0 };
/** A whole fleet dials at once after a restart, and its handshakes must get the time to finish. */
export const FLEET_PORT: ConnectionLimits = { connectionsMax: 65_536, graceMs: 10_000 };

const BODY_BYTES_MAX = 192 * MiB;
const ANONYMOUS_BODY_BYTES_MAX = 16 * MiB;

/** The limits under which one request's body is read. */
export interface RequestLimits {
  clock: Clock;
  bodies: BodyBudget;
  /** Aborting it stops the reading of the body, with the reason as the error. */
  refusal: AbortController;
  /** Moves the request and its connection out of the share for anonymous callers. */
  markAuthenticated(): void;
}

const limitsByRequest = new WeakMap<IncomingMessage, RequestLimits>();

export function limitsOf(request: IncomingMessage): RequestLimits {
  const limits = limitsByRequest.get(request);
  if (!limits) throw new Error("the request came from a server without a budget");
  return limits;
}

/** What the clients of one port may use. Anonymous ones have a small share of their own. */
export class PortBudget {
  readonly #clock: Clock;
  readonly #connections: ConnectionBudget;
  readonly #bodies = new BodyBudget(BODY_BYTES_MAX);
  readonly #anonymousBodies = new BodyBudget(ANONYMOUS_BODY_BYTES_MAX);

  constructor(limits: ConnectionLimits, clock: Clock) {
    this.#clock = clock;
    this.#connections = new ConnectionBudget(limits, clock);
  }

  /** For the server that listens on the port. */
  limitConnections(server: Server): void {
    server.on("connection", (socket) => this.#connections.accept(socket));
  }

  /** For the HTTP server that gets the port's connections. */
  limitRequests(server: Server): void {
    server.prependListener("request", (request: IncomingMessage, response: ServerResponse) => {
      const { socket } = request;
      const limits: RequestLimits = {
        clock: this.#clock,
        bodies: this.#anonymousBodies,
        refusal: new AbortController(),
        markAuthenticated: () => {
          limits.bodies = this.#bodies;
          this.#connections.markAuthenticated(socket);
        },
      };
      limitsByRequest.set(request, limits);
      response.once("close", this.#connections.use(socket));
      if ((socket as TLSSocket).authorized) limits.markAuthenticated();
    });
  }

  /** For a connection that a broker or the leader now looks after, with deadlines of its own. */
  handOver(socket: Socket): void {
    this.#connections.use(socket);
    this.#connections.markAuthenticated(socket);
  }
}
