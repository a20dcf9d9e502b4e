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
  /** Aborting this stops the reading of the body, and the reason becomes the error. */
  refusal: AbortController;
  /** Exempts the request and its connection from the limits for anonymous callers. */
  markAuthenticated(): void;
}

const limitsByRequest = new WeakMap<IncomingMessage, RequestLimits>();

export function limitsOf(request: IncomingMessage): RequestLimits {
  const limits = limitsByRequest.get(request);
  if (!limits) throw new Error("the request came from a server without a budget");
  return limits;
}

/** The connections and memory that the clients of one port may use. Anonymous clients have lower limits. */
export class PortBudget {
  readonly #clock: Clock;
  readonly #connections: ConnectionBudget;
  readonly #bodies = new BodyBudget(BODY_BYTES_MAX);
  readonly #anonymousBodies = new BodyBudget(ANONYMOUS_BODY_BYTES_MAX);

  constructor(limits: ConnectionLimits, clock: Clock) {
    this.#clock = clock;
    this.#connections = new ConnectionBudget(limits, clock);
  }

  /** Limits the connections of the server that listens on the port. */
  limitConnections(server: Server): void {
    server.on("connection", (socket) => this.#connections.accept(socket));
  }

  /** Limits the requests of the HTTP server that receives the port's connections. */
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

  /** Exempts a connection that a broker or the leader now handles, with its own deadlines. */
  handOver(socket: Socket): void {
    this.#connections.use(socket);
    this.#connections.markAuthenticated(socket);
  }
}
