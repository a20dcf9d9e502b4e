import { createSocket } from "node:dgram";
import { once } from "node:events";
import { type AddressInfo, createServer, isIP, type Socket } from "node:net";
import {
  authorityOf,
  canonicalHost,
  type Destination,
} from "../../../../core/model/net/domains.ts";
import type { ReceiptLine } from "../../../../core/model/net/network.ts";
import { whenAborted } from "../../../../core/platform/promises.ts";
import { resolveHost } from "../../../../core/remote/names.ts";
import type { Gate } from "../../../egress/gate.ts";
import type { OpenPort } from "../../ports.ts";
import { Backlog } from "./backlog.ts";
import { type Channel, type Item, itemsOf } from "./channels.ts";

/** A component's raw sockets. The gate checks each, and allows none unless the network type is Full. */

const ACCEPT_BACKLOG_MAX = 128;
const DATAGRAMS_WAITING_MAX = 64;
const PEERS_REMEMBERED_MAX = 1024;

export interface Sockets {
  gate: Gate;
  ports: OpenPort[];
  onListening(): void;
  signal: AbortSignal;
}

export async function* lookUp(name: string, { gate, signal }: Sockets): AsyncGenerator<Item> {
  const host = canonicalHost(name);
  if (host === undefined) throw new TypeError("the host name is invalid");
  if (!isIP(host)) gate.admitSocket(host);
  yield { meta: { addresses: await resolveHost(host, signal) } };
}

export function connect(remote: Destination, { gate, signal }: Sockets): Channel {
  let connected: Required<Omit<Channel, "hangUp">> | undefined;
  async function* items(): AsyncGenerator<Item> {
    gate.admitSocket(authorityOf(remote));
    const socket = await gate.connect(remote.host, remote.port, signal);
    connected = channelOver(socket, signal);
    yield { meta: endsOf(socket) };
    yield* connected.items;
  }
  return { items: items(), put: async (item, isLast) => connected?.put(item, isLast) };
}

export async function* listen(local: Destination, sockets: Sockets): AsyncGenerator<Item> {
  const { signal } = sockets;
  const { host, port } = admitPort(local, sockets);
  const waiting = new Backlog<Socket>(ACCEPT_BACKLOG_MAX, signal);
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    if (!waiting.offer(socket.on("error", () => {}))) socket.destroy();
  }).on("error", () => {});
  await once(server.listen(port, host), "listening");
  whenAborted(signal, () => {
    server.close();
    for (const socket of waiting.drain()) socket.destroy();
  });
  sockets.onListening();
  yield { meta: { local: { host, port } } };
  for await (const socket of waiting)
    yield { meta: endsOf(socket), accept: (signal) => channelOver(socket, signal) };
}

export function datagrams(local: Destination, sockets: Sockets): Channel {
  const { gate, signal } = sockets;
  const lines = new Map<string, ReceiptLine>();
  const waiting = new Backlog<Item>(DATAGRAMS_WAITING_MAX, signal);
  const socket = createSocket(isIP(local.host) === 6 ? "udp6" : "udp4", (bytes, from) => {
    const remote = destinationOf(from);
    gate.count(lines.get(authorityOf(remote)), { received: bytes.length });
    waiting.offer({ meta: { remote }, bytes });
  }).on("error", () => {});
  whenAborted(signal, () => socket.close());

  async function* items(): AsyncGenerator<Item> {
    if (local.port === 0) gate.admitSocket("a UDP socket");
    const { host, port } = local.port === 0 ? local : admitPort(local, sockets);
    await once(socket.bind(port, host), "listening", { signal });
    if (port !== 0) sockets.onListening();
    yield { meta: { local: destinationOf(socket.address()) } };
    yield* waiting;
  }
  return {
    items: items(),
    put({ meta, bytes = new Uint8Array() }) {
      const { host = "", port = 0 } = meta?.remote ?? {};
      const peer = authorityOf({ host, port });
      gate.admitSocket(peer);
      const line = lines.get(peer) ?? gate.admitDatagrams({ host, port });
      if (lines.size < PEERS_REMEMBERED_MAX) lines.set(peer, line);
      gate.count(line, { sent: bytes.length });
      // A send error is ignored, because any datagram may be lost.
      return new Promise((resolve) => socket.send(bytes, port, host, () => resolve()));
    },
  };
}

/** A task listens only on the ports that it was given. */
function admitPort({ host, port }: Destination, { gate, ports }: Sockets): Destination {
  const subject = `listening on port ${port}`;
  gate.admitSocket(subject);
  const given = ports.find(({ Static }) => Static === port);
  if (given) return { host: given.HostNetwork ?? host, port };
  return gate.deny(subject, "add a port to Network.Ports, and listen on DUNLIN_PORT_<its Name>");
}

function channelOver(socket: Socket, signal: AbortSignal): Required<Omit<Channel, "hangUp">> {
  whenAborted(signal, () => socket.destroy());
  socket.setNoDelay();
  return {
    // The socket stays open after the peer's end, because the guest may still write.
    items: itemsOf(socket.iterator({ destroyOnReturn: false })),
    put: ({ bytes = new Uint8Array() }, isLast) =>
      new Promise((resolve, reject) => {
        const done = (error?: Error | null): void => (error ? reject(error) : resolve());
        if (isLast) socket.end(done);
        else socket.write(bytes, done);
      }),
  };
}

function endsOf(socket: Socket): { local: Destination; remote: Destination } {
  return {
    local: { host: socket.localAddress ?? "0.0.0.0", port: socket.localPort ?? 0 },
    remote: { host: socket.remoteAddress ?? "0.0.0.0", port: socket.remotePort ?? 0 },
  };
}

function destinationOf({ address, port }: Pick<AddressInfo, "address" | "port">): Destination {
  return { host: address, port };
}
