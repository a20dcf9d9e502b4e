import type { Socket } from "node:net";
import { Alarm, type Clock } from "../../core/platform/clock.ts";

/** The limit on connections that have not presented a token or a certificate. */
const ANONYMOUS_MAX = 2048;
/** The time allowed for the TLS handshake and a request's headers. It restarts after each response. */
const HEADERS_MS_MAX = 45_000;

export interface ConnectionLimits {
  connectionsMax: number;
  /** An anonymous connection younger than this is evicted only for an address with fewer connections. */
  graceMs: number;
}

interface Connection {
  socket: Socket;
  key: string;
  address: string;
  openedAtMs: number;
  deadline: Alarm;
  uses: number;
}

/**
 * Bounds the connections of one port, and closes those that send no request in time. The runtimes'
 * own timeouts are not used, because they differ and some cut a slow upload short.
 */
export class ConnectionBudget {
  readonly #limits: ConnectionLimits;
  readonly #clock: Clock;
  /** The key is the client's address and port, because a TLS socket is not the socket that was accepted. */
  readonly #open = new Map<string, Connection>();
  /** The anonymous connections of each client address, oldest first. */
  readonly #anonymous = new Map<string, Set<Connection>>();
  #anonymousCount = 0;

  constructor(limits: ConnectionLimits, clock: Clock) {
    this.#limits = limits;
    this.#clock = clock;
  }

  /** Counts a new connection, or closes it if the port is full. */
  accept(socket: Socket): void {
    const [key, address] = [keyOf(socket), socket.remoteAddress];
    if (address === undefined || !this.#makeSpaceFor(address)) {
      socket.destroy();
      return;
    }
    const deadline = new Alarm(this.#clock);
    const openedAtMs = this.#clock.monotonicMs();
    const connection: Connection = { socket, key, address, openedAtMs, deadline, uses: 0 };
    this.#open.set(key, connection);
    this.#anonymous.set(address, (this.#anonymous.get(address) ?? new Set()).add(connection));
    this.#anonymousCount++;
    this.#awaitRequest(connection);
    socket.once("close", () => this.#forget(connection));
  }

  /** Suspends the deadline until the returned function is called. */
  use(socket: Socket): () => void {
    const connection = this.#open.get(keyOf(socket));
    if (!connection) return () => {};
    connection.uses++;
    connection.deadline.clear();
    return () => {
      if (--connection.uses === 0 && this.#open.get(connection.key) === connection)
        this.#awaitRequest(connection);
    };
  }

  /** From now on the connection is never closed to make space for another. */
  markAuthenticated(socket: Socket): void {
    const connection = this.#open.get(keyOf(socket));
    if (connection) this.#removeAnonymous(connection);
  }

  /** Evicts the oldest anonymous connection of the address that has most, so a flood harms itself first. */
  #makeSpaceFor(address: string): boolean {
    const { connectionsMax, graceMs } = this.#limits;
    if (this.#anonymousCount < ANONYMOUS_MAX && this.#open.size < connectionsMax) return true;
    let most = new Set<Connection>();
    for (const each of this.#anonymous.values()) if (each.size > most.size) most = each;
    const [oldest] = most;
    if (!oldest) return false;
    const hasFewer = (this.#anonymous.get(address)?.size ?? 0) + 1 < most.size;
    if (!hasFewer && this.#clock.monotonicMs() - oldest.openedAtMs < graceMs) return false;
    this.#close(oldest);
    return true;
  }

  #awaitRequest(connection: Connection): void {
    connection.deadline.set(HEADERS_MS_MAX, () => this.#close(connection));
  }

  #close(connection: Connection): void {
    this.#forget(connection);
    connection.socket.destroy();
  }

  #forget(connection: Connection): void {
    connection.deadline.clear();
    this.#removeAnonymous(connection);
    if (this.#open.get(connection.key) === connection) this.#open.delete(connection.key);
  }

  #removeAnonymous(connection: Connection): void {
    const ofAddress = this.#anonymous.get(connection.address);
    if (!ofAddress?.delete(connection)) return;
    this.#anonymousCount--;
    if (ofAddress.size === 0) this.#anonymous.delete(connection.address);
  }
}

function keyOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
