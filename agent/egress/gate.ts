import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import { quote } from "../../core/base/messages.ts";
import {
  authorityOf,
  canonicalHost,
  type Destination,
  permits,
  ruleFor,
} from "../../core/model/net/domains.ts";
import {
  type EgressReceipt,
  type Network,
  RECEIPT_HOSTS_MAX,
  type ReceiptLine,
} from "../../core/model/net/network.ts";
import { isLocalApi } from "../../core/platform/local-api.ts";
import { abortable } from "../../core/platform/promises.ts";
import {
  DEFAULT_STALL_MS,
  destinationOf,
  Http,
  type Reply,
  type Request,
} from "../../core/remote/http.ts";
import { resolveBehindProxy, resolveHost } from "../../core/remote/names.ts";
import { DIRECT, type Outbound } from "../../core/remote/outbound.ts";
import { openTunnel } from "../../core/remote/tunnel.ts";
import { type AddressPolicy, plainAddress } from "./address-policy.ts";

/** This many denials become events in the job's history. The receipt counts all of them. */
const DENIALS_ANNOUNCED_MAX = 5;

export class EgressDenied extends Error {
  override readonly name = "EgressDenied";
}

/** Checks and counts one run's traffic: Wasm's HTTP calls and sockets, or a container's proxy. */
export class Gate {
  readonly #network: Network;
  readonly #addresses: AddressPolicy;
  readonly #announce: (message: string) => void;
  readonly #onBytes: ((bytes: number) => void) | undefined;
  readonly #outbound: Outbound;
  #lines = new Map<string, ReceiptLine>();
  #unlisted = emptyLine("");
  /** The open sockets, with how much of each has been counted. */
  #sockets = new Map<Socket, { line: ReceiptLine; sent: number; received: number }>();
  readonly #announced: string[] = [];

  constructor(
    network: Network,
    addresses: AddressPolicy,
    announce: (message: string) => void,
    onBytes?: (bytes: number) => void,
    outbound: Outbound = DIRECT,
  ) {
    this.#outbound = outbound;
    this.#onBytes = onBytes;
    this.#network = network;
    this.#addresses = addresses;
    this.#announce = announce;
  }

  /** A gate with the rules of another of the run's tasks. Its traffic goes on this gate's receipt. */
  withRules(network: Network, announce: (message: string) => void): Gate {
    const gate = new Gate(network, this.#addresses, announce, this.#onBytes, this.#outbound);
    gate.#lines = this.#lines;
    gate.#unlisted = this.#unlisted;
    gate.#sockets = this.#sockets;
    return gate;
  }

  /** The run's traffic by host, or `undefined` if the task never tried to connect. */
  get receipt(): EgressReceipt | undefined {
    this.countOpenSockets();
    const { connections, denials } = this.#unlisted;
    if (this.#lines.size === 0) return undefined;
    return {
      hosts: [...this.#lines.values()].map((line) => ({ ...line })),
      unlisted: { connections, denials },
    };
  }

  get firstDenial(): string | undefined {
    return this.#announced[0];
  }

  /** Sends one request. A redirect is not followed, so its next hop is checked here too. */
  async send(request: Request): Promise<Reply> {
    const { url, body } = request;
    const destination = this.#admit(url.hostname, destinationOf(url).port);
    const line = this.#lineFor(destination);
    const vet = (_host: string, addresses: string[]): void => this.#vet(destination, addresses);
    const options = { vet, onBytes: this.#onBytes, outbound: this.#outbound };
    const reply = await new Http({ ...options, stallMs: DEFAULT_STALL_MS }).send(request);
    line.sentBytes += body?.size ?? 0;
    async function* counted(): AsyncGenerator<Uint8Array> {
      for await (const chunk of reply.body) {
        line.receivedBytes += chunk.length;
        yield chunk;
      }
    }
    return { ...reply, body: counted() };
  }

  async connect(host: string, port: number, signal: AbortSignal): Promise<Socket> {
    const destination = this.#admit(host, port);
    const proxy = this.#network.Type === "HTTP" ? this.#outbound.proxyFor(destination) : undefined;
    const addresses = await (proxy ? resolveBehindProxy : resolveHost)(destination.host, signal);
    this.#vet(destination, addresses);
    const socket = proxy
      ? await openTunnel(proxy, destination, { ...this.#outbound.trust, signal })
      : await dial(addresses, port, signal);
    // This check follows the connection, so that an API which starts meanwhile is not missed.
    const isApi = await Promise.all(addresses.map((each) => isLocalApi(plainAddress(each), port)));
    if (isApi.includes(true)) {
      socket.destroy();
      this.deny(
        destination,
        "it is Dunlin's API, which would take the task for an admin: start the orchestrator with --api-auth all, and give the task a token",
      );
    }
    this.#sockets.set(socket, { line: this.#lineFor(destination), sent: 0, received: 0 });
    return socket.once("close", () => {
      this.#countSocket(socket);
      this.#sockets.delete(socket);
    });
  }

  /** Call before any operation of a guest on a raw socket. */
  admitSocket(subject: string): void {
    if (this.#network.Type === "Full" || this.#network.Type === "Host") return;
    this.deny(subject, "set Network.Type to Full, which raw sockets need");
  }

  /** Checks the address, and returns the receipt line that counts its datagrams. */
  admitDatagrams({ host, port }: Destination): ReceiptLine {
    const destination = this.#admit(host, port);
    this.#vet(destination, [destination.host]);
    return this.#lineFor(destination);
  }

  /** Bytes from an unknown peer have no line, but still count as traffic on the link. */
  count(line: ReceiptLine | undefined, { sent = 0, received = 0 }): void {
    this.#onBytes?.(sent + received);
    if (!line) return;
    line.sentBytes += sent;
    line.receivedBytes += received;
  }

  /** Counts sockets before they close, because a service may keep a connection for months. */
  countOpenSockets(): void {
    for (const socket of this.#sockets.keys()) this.#countSocket(socket);
  }

  #countSocket(socket: Socket): void {
    const before = this.#sockets.get(socket);
    if (!before) return;
    const { bytesWritten: sent, bytesRead: received } = socket;
    this.count(before.line, { sent: sent - before.sent, received: received - before.received });
    this.#sockets.set(socket, { ...before, sent, received });
  }

  /** This check precedes any DNS query, because a name can itself carry data out. */
  #admit(written: string, port: number): Destination {
    const { Type, Domains } = this.#network;
    const host = canonicalHost(written);
    if (host === undefined) throw new EgressDenied(`${quote(written)} is not a host`);
    const destination = { host, port };
    const rule = quote(ruleFor(destination));
    if (Type === "None") this.deny(destination, `set Network to {Type: HTTP, Domains: [${rule}]}`);
    if (Type === "HTTP" && !permits(Domains, destination))
      this.deny(destination, `add ${rule} to Network.Domains`);
    return destination;
  }

  #vet(destination: Destination, addresses: string[]): void {
    const { Type, Domains } = this.#network;
    for (const host of addresses
      .map(plainAddress)
      .filter((each) => !this.#addresses.isPublic(each))) {
      const address = { ...destination, host };
      const remedies = [
        Type === "HTTP" &&
          !permits(Domains, address) &&
          `add ${quote(ruleFor(address))} to Network.Domains`,
        !this.#addresses.isAllowed(host) && `give the agent --allow-address ${host}`,
      ].filter((remedy) => remedy !== false);
      const why = isIP(destination.host) ? "" : `it is at ${host}, which is not public: `;
      if (remedies.length > 0) this.deny(destination, why + remedies.join(", and "));
    }
    this.#lineFor(destination).connections++;
  }

  deny(destination: Destination | string, remedy: string): never {
    const line = this.#lineFor(destination);
    line.denials++;
    line.remedy = remedy;
    const message = `The task was denied ${nameOf(destination)}; ${remedy}`;
    if (this.#announced.length < DENIALS_ANNOUNCED_MAX && !this.#announced.includes(message)) {
      this.#announced.push(message);
      this.#announce(message);
    }
    throw new EgressDenied(message);
  }

  #lineFor(destination: Destination | string): ReceiptLine {
    const host = nameOf(destination);
    if (!this.#lines.has(host) && this.#lines.size < RECEIPT_HOSTS_MAX)
      this.#lines.set(host, emptyLine(host));
    return this.#lines.get(host) ?? this.#unlisted;
  }
}

/** Dials the addresses that were checked, so that DNS rebinding can't bypass the check. */
async function dial(addresses: string[], port: number, signal: AbortSignal): Promise<Socket> {
  let failure: unknown;
  for (const address of addresses) {
    const socket = connect({ host: address, port, allowHalfOpen: true }).on("error", () => {});
    try {
      await abortable(once(socket, "connect"), signal);
      return socket;
    } catch (error) {
      socket.destroy();
      failure = error;
    }
  }
  throw failure;
}

function nameOf(destination: Destination | string): string {
  return typeof destination === "string" ? destination : authorityOf(destination);
}

function emptyLine(host: string): ReceiptLine {
  return { host, connections: 0, denials: 0, sentBytes: 0, receivedBytes: 0 };
}
