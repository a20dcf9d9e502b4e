import { Pipe } from "../runner/pipe.ts";
import type { Note } from "../runner-protocol.ts";
import type { SocketAddress } from "./addresses.ts";
import { NOW, Pollable } from "./poll.ts";
import { attempt, positive, Socket } from "./socket.ts";
import { InputStream, OutputStream, sinkOver, sourceOver } from "./streams.ts";

type State = "new" | "binding" | "bound" | "connecting" | "connected" | "opening" | "listening";

/** To bind only notes the address. The agent is first asked on `listen` or `connect`. */
export class TcpSocket extends Socket {
  #state: State = "new";
  readonly #keepAlive = {
    isOn: false,
    idleNs: 7200n * 10n ** 9n,
    intervalNs: 75n * 10n ** 9n,
    count: 9,
  };

  startBind(_network: unknown, address: SocketAddress): void {
    this.#require("new");
    this.local = this.checked(address);
    this.#state = "binding";
  }

  finishBind(): void {
    this.#requireUnderWay("binding");
    this.#state = "bound";
  }

  startConnect(_network: unknown, address: SocketAddress): void {
    this.#require("new", "bound");
    positive(address.val.port);
    this.open({ kind: "connect", address: this.checked(address) });
    this.#state = "connecting";
  }

  finishConnect(): [InputStream, OutputStream] {
    this.#requireUnderWay("connecting");
    return this.#connected(this.takeNext().head, this.pipe ?? new Pipe());
  }

  startListen(): void {
    this.#require("bound");
    if (this.local) this.open({ kind: "listen", address: this.local });
    this.#state = "opening";
  }

  finishListen(): void {
    this.#requireUnderWay("opening");
    this.local = this.takeNext().head.local;
    this.#state = "listening";
  }

  accept(): [TcpSocket, InputStream, OutputStream] {
    this.#require("listening");
    const { head } = this.takeNext();
    const socket = new TcpSocket(this.addressFamily());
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
    this.#require("connected");
    if (direction !== "receive")
      attempt(() => this.pipe?.put({ isLast: true }), "connection-reset");
  }

  setListenBacklogSize(size: bigint): void {
    positive(size);
  }

  hopLimit(): number {
    return this.hops;
  }

  setHopLimit(hops: number): void {
    this.hops = positive(hops);
  }

  keepAliveEnabled(): boolean {
    return this.#keepAlive.isOn;
  }

  setKeepAliveEnabled(isOn: boolean): void {
    this.#keepAlive.isOn = isOn;
  }

  keepAliveIdleTime(): bigint {
    return this.#keepAlive.idleNs;
  }

  setKeepAliveIdleTime(ns: bigint): void {
    this.#keepAlive.idleNs = positive(ns);
  }

  keepAliveInterval(): bigint {
    return this.#keepAlive.intervalNs;
  }

  setKeepAliveInterval(ns: bigint): void {
    this.#keepAlive.intervalNs = positive(ns);
  }

  keepAliveCount(): number {
    return this.#keepAlive.count;
  }

  setKeepAliveCount(count: number): void {
    this.#keepAlive.count = positive(count);
  }

  #connected({ local, remote }: Note, pipe: Pipe): [InputStream, OutputStream] {
    this.pipe = pipe;
    this.local = local;
    this.remote = remote;
    this.#state = "connected";
    return [new InputStream(sourceOver(pipe)), new OutputStream(sinkOver(pipe))];
  }

  #require(...states: State[]): void {
    if (!states.includes(this.#state)) throw "invalid-state";
  }

  #requireUnderWay(state: State): void {
    if (this.#state !== state) throw "not-in-progress";
  }
}
