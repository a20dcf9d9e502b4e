import type { Destination } from "../../../../core/model/net/domains.ts";
import type { ChannelSpec, HostReply, Message, Problem } from "../runner-protocol.ts";
import { Pipe, PipeError } from "../to-host/pipe.ts";
import { type Family, type SocketAddress, socketAddressOf } from "./addresses.ts";
import { Resource } from "./resource.ts";

const ERROR_CODES: Record<Problem, string> = {
  denied: "access-denied",
  invalid: "invalid-argument",
  limit: "new-socket-limit",
  timeout: "timeout",
  refused: "connection-refused",
  reset: "connection-reset",
  inUse: "address-in-use",
  unbindable: "address-not-bindable",
  unresolved: "name-unresolvable",
  resolverDown: "temporary-resolver-failure",
  tls: "unknown",
  untrusted: "unknown",
  network: "remote-unreachable",
};

/** Converts a channel's failure to an `error-code` for the guest. */
export function attempt<T>(operate: () => T, otherwise = ERROR_CODES.network): T {
  try {
    return operate();
  } catch (error) {
    if (!(error instanceof PipeError)) throw error;
    throw error.problem === "network" ? otherwise : ERROR_CODES[error.problem];
  }
}

/** The base of TCP and UDP sockets. Options are stored for the guest to read, and never applied. */
export abstract class Socket extends Resource {
  protected pipe: Pipe | undefined;
  protected local: Destination | undefined;
  protected remote: Destination | undefined;
  protected options = {
    hops: 64,
    receiveBufferBytes: 65_536n,
    sendBufferBytes: 65_536n,
    keepsAlive: false,
    keepAliveIdleNs: 7200n * 10n ** 9n,
    keepAliveIntervalNs: 75n * 10n ** 9n,
    keepAliveCount: 9,
  };
  protected readonly family: Family;

  constructor(family: Family) {
    super();
    this.family = family;
  }

  addressFamily(): Family {
    return this.family;
  }

  localAddress(): SocketAddress {
    return socketAddressOf(this.local);
  }

  remoteAddress(): SocketAddress {
    return socketAddressOf(this.remote);
  }

  receiveBufferSize(): bigint {
    return this.options.receiveBufferBytes;
  }

  setReceiveBufferSize(bytes: bigint): void {
    this.options.receiveBufferBytes = positive(bytes);
  }

  sendBufferSize(): bigint {
    return this.options.sendBufferBytes;
  }

  setSendBufferSize(bytes: bigint): void {
    this.options.sendBufferBytes = positive(bytes);
  }

  protected open(spec: ChannelSpec): void {
    if (this.pipe) throw "invalid-state";
    this.pipe = attempt(() => Pipe.open(spec));
  }

  protected takeNext(): Message<HostReply> {
    const { pipe } = this;
    const next = pipe && attempt(() => pipe.take(false));
    if (!next || next.head.state === "over") throw "invalid-state";
    if (next.head.state === "pending") throw "would-block";
    return next;
  }

  protected drop(): void {
    this.pipe?.close();
  }
}

export function positive<T extends number | bigint>(value: T): T {
  if (value > 0) return value;
  throw "invalid-argument";
}
