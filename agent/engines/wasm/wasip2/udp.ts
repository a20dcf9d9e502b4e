import { authorityOf, type Destination } from "../../../../core/model/net/domains.ts";
import type { Pipe } from "../to-host/pipe.ts";
import {
  destinationOf,
  type Family,
  remoteOf,
  type SocketAddress,
  socketAddressOf,
} from "./addresses.ts";
import { NOW, Pollable } from "./poll.ts";
import { attempt, positive, Socket } from "./socket.ts";

const DATAGRAM_BYTES_MAX = { ipv4: 65_507, ipv6: 65_527 };
const DATAGRAMS_AT_ONCE = 16;

interface Datagram {
  data: Uint8Array;
  remoteAddress?: SocketAddress;
}

export class UdpSocket extends Socket {
  startBind(_network: unknown, address: SocketAddress): void {
    this.open({ kind: "datagrams", address: destinationOf(address, this.family) });
  }

  finishBind(): void {
    if (!this.pipe || this.local) throw "not-in-progress";
    try {
      this.local = this.takeNext().head.local;
    } catch (error) {
      if (error === "would-block") throw error;
      // After a failure, the socket may be bound again.
      this.pipe.close();
      this.pipe = undefined;
      throw error;
    }
  }

  stream(peer: SocketAddress | undefined): [IncomingDatagramStream, OutgoingDatagramStream] {
    if (!this.pipe || !this.local) throw "invalid-state";
    this.remote = peer && remoteOf(peer, this.family);
    return [
      new IncomingDatagramStream(this.pipe, this.family, this.remote),
      new OutgoingDatagramStream(this.pipe, this.family, this.remote),
    ];
  }

  subscribe(): Pollable {
    return new Pollable(() => (this.pipe && !this.local ? this.pipe.readable : NOW));
  }

  unicastHopLimit(): number {
    return this.options.hops;
  }

  setUnicastHopLimit(hops: number): void {
    this.options.hops = positive(hops);
  }
}

abstract class DatagramStream {
  protected readonly pipe: Pipe;
  protected readonly family: Family;
  /** The peer of a connected socket, which is the only address that the stream accepts. */
  protected readonly peer: Destination | undefined;

  constructor(pipe: Pipe, family: Family, peer: Destination | undefined) {
    this.pipe = pipe;
    this.family = family;
    this.peer = peer;
  }

  protected admits(remote: Destination): boolean {
    return !this.peer || authorityOf(this.peer) === authorityOf(remote);
  }
}

export class IncomingDatagramStream extends DatagramStream {
  receive(countMax: bigint): Datagram[] {
    if (countMax === 0n) return [];
    const { head, bytes: data = new Uint8Array() } = attempt(() => this.pipe.take(false));
    if (!head.remote || !this.admits(head.remote)) return [];
    return [{ data, remoteAddress: socketAddressOf(head.remote) }];
  }

  subscribe(): Pollable {
    return new Pollable(() => this.pipe.readable);
  }
}

export class OutgoingDatagramStream extends DatagramStream {
  checkSend(): bigint {
    return BigInt(DATAGRAMS_AT_ONCE);
  }

  /** Fails only if the first datagram fails. The guest sees a later failure when it sends the rest. */
  send(datagrams: Datagram[]): bigint {
    let sent = 0n;
    try {
      for (const { data: bytes, remoteAddress } of datagrams) {
        const remote = remoteAddress ? remoteOf(remoteAddress, this.family) : this.peer;
        if (!remote || !this.admits(remote)) throw "invalid-argument";
        if (bytes.length > DATAGRAM_BYTES_MAX[this.family]) throw "datagram-too-large";
        attempt(() => this.pipe.put({ meta: { remote }, bytes }));
        sent++;
      }
    } catch (error) {
      if (sent === 0n) throw error;
    }
    return sent;
  }

  subscribe(): Pollable {
    return new Pollable(() => NOW);
  }
}
