import type { ItemMeta } from "../runner-protocol.ts";
import { Pipe } from "../to-host/pipe.ts";
import { destinationOf, remoteOf, type SocketAddress, unicast } from "./addresses.ts";
import { NOW, Pollable } from "./poll.ts";
import { attempt, positive, Socket } from "./socket.ts";
import { InputStream, OutputStream, sinkOver, sourceOver } from "./streams.ts";

type State = "new" | "binding" | "bound" | "connecting" | "connected" | "opening" | "listening";

/** Binding only stores the address. The agent is first called on `listen` or `connect`. */
export class TcpSocket extends Socket {
  #state: State = "new";
  #streams: [InputStream, OutputStream] | undefined;
  #hasSentAll = false;

  startBind(_network: unknown, address: SocketAddress): void {
    this.#require("new");
    this.local = unicast(destinationOf(address, this.family));
    this.#state = "binding";
  }

  finishBind(): void {
    this.#requireInProgress("binding");
    this.#state = "bound";
  }

  startConnect(_network: unknown, address: SocketAddress): void {
    this.#require("new", "bound");
    this.open({ kind: "connect", address: unicast(remoteOf(address, this.family)) });
    this.#state = "connecting";
  }

  finishConnect(): [InputStream, OutputStream] {
    this.#requireInProgress("connecting");
    return this.#connected(this.takeNext().head, this.pipe ?? new Pipe());
  }

  startListen(): void {
    this.#require("bound");
    if (this.local) this.open({ kind: "listen", address: this.local });
    this.#state = "opening";
  }

  finishListen(): void {
    this.#requireInProgress("opening");
    this.local = this.takeNext().head.local;
    this.#state = "listening";
  }

  accept(): [TcpSocket, InputStream, OutputStream] {
    this.#require("listening");
    const { head } = this.takeNext();
    const socket = new TcpSocket(this.family);
    socket.options = { ...this.options };
    return [socket, ...socket.#connected(head, new Pipe(head.handle))];
  }

  isListening(): boolean {
    return this.#state === "listening";
  }

  subscribe(): Pollable {
    return new Pollable(() =>
      this.pipe && this.#state !== "connected" ? this.pipe.readable : NOW,
    );
  }

  shutdown(direction: "receive" | "send" | "both"): void {
    if (!this.#streams) throw "invalid-state";
    const [input, output] = this.#streams;
    if (direction !== "send") input.close();
    if (direction === "receive" || this.#hasSentAll) return;
    this.#hasSentAll = true;
    output.close();
    attempt(() => this.pipe?.put({ isLast: true }), "connection-reset");
  }

  setListenBacklogSize(size: bigint): void {
    positive(size);
    this.#require("new", "binding", "bound", "opening", "listening");
  }

  hopLimit(): number {
    return this.options.hops;
  }

  setHopLimit(hops: number): void {
    this.options.hops = positive(hops);
  }

  keepAliveEnabled(): boolean {
    return this.options.keepsAlive;
  }

  setKeepAliveEnabled(isOn: boolean): void {
    this.options.keepsAlive = isOn;
  }

  keepAliveIdleTime(): bigint {
    return this.options.keepAliveIdleNs;
  }

  setKeepAliveIdleTime(ns: bigint): void {
    this.options.keepAliveIdleNs = positive(ns);
  }

  keepAliveInterval(): bigint {
    return this.options.keepAliveIntervalNs;
  }

  setKeepAliveInterval(ns: bigint): void {
    this.options.keepAliveIntervalNs = positive(ns);
  }

  keepAliveCount(): number {
    return this.options.keepAliveCount;
  }

  setKeepAliveCount(count: number): void {
    this.options.keepAliveCount = positive(count);
  }

  #connected({ local, remote }: ItemMeta, pipe: Pipe): [InputStream, OutputStream] {
    this.pipe = pipe;
    this.local = local;
    this.remote = remote;
    this.#state = "connected";
    this.#streams = [new InputStream(sourceOver(pipe)), new OutputStream(sinkOver(pipe))];
    return this.#streams;
  }

  #require(...states: State[]): void {
    if (!states.includes(this.#state)) throw "invalid-state";
  }

  #requireInProgress(state: State): void {
    if (this.#state !== state) throw "not-in-progress";
  }
}
