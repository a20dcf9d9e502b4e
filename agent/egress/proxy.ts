import { once, setMaxListeners } from "node:events";
import { STATUS_CODES } from "node:http";
import { createServer, type Socket } from "node:net";
import { messageOf } from "../../core/base/errors.ts";
import { KiB } from "../../core/base/units.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import { EgressDenied, type Gate } from "./gate.ts";

const HEAD_BYTES_MAX = 32 * KiB;
const HEAD_MS_MAX = 30_000;
const HALF_CLOSED_MS_MAX = 120_000;
const KEEPALIVE_MS = 120_000;
const CONNECTIONS_MAX = 256;
const END_OF_HEAD = "\r\n\r\n";
const HOP_HEADER = /^(host|connection|keep-alive|proxy-[\w-]+|upgrade):/i;

interface ProxyTarget {
  host: string;
  port: number;
  /** The request head to send to the server first. A tunnel has none. */
  head?: string;
}

/**
 * An HTTP and CONNECT proxy on a Unix socket. Each connection leads to the one host that its first
 * request names, so the bytes after that head are relayed without parsing.
 */
export async function serveProxy(socketPath: string, gate: Gate): Promise<Closable> {
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const sockets = new Set<Socket>();
  const track = (socket: Socket): Socket => {
    sockets.add(socket);
    return socket.on("error", () => socket.destroy()).once("close", () => sockets.delete(socket));
  };

  async function relay(client: Socket): Promise<void> {
    const [head, rest] = await readHead(client);
    const target = proxyTargetFor(head);
    if (!target)
      return refuse(
        client,
        400,
        "Send CONNECT HOST:PORT, or a request for an absolute http:// URL.",
      );
    if (sockets.size > 2 * CONNECTIONS_MAX)
      return refuse(client, 429, `A task may have at most ${CONNECTIONS_MAX} connections open.`);
    const server = track(await gate.connect(target.host, target.port, closing.signal));
    if (client.destroyed) return void server.destroy();
    if (target.head === undefined) client.write(`HTTP/1.1 200 OK${END_OF_HEAD}`);
    server.write(Buffer.concat([Buffer.from(target.head ?? "", "latin1"), rest]));
    client.once("close", () => server.destroy());
    server.once("close", () =>
      client
        .unpipe(server)
        .resume()
        .end(() => client.destroy()),
    );
    // Without keep-alive, a peer that vanished would count against the limit for ever.
    server.setKeepAlive(true, KEEPALIVE_MS);
    client.once("end", () => server.setTimeout(HALF_CLOSED_MS_MAX, () => server.destroy()));
    client.pipe(server).pipe(client);
  }

  const listener = createServer({ allowHalfOpen: true }, (client) => {
    if (sockets.size > 3 * CONNECTIONS_MAX) return void client.destroy();
    relay(track(client)).catch((error: unknown) =>
      refuse(client, error instanceof EgressDenied ? 403 : 502, `${messageOf(error)}.`),
    );
  });
  await once(listener.listen(socketPath), "listening");
  return {
    close() {
      closing.abort();
      listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

function readHead(client: Socket): Promise<[head: string, rest: Buffer]> {
  return new Promise((resolve, reject) => {
    let received = Buffer.alloc(0);
    const timer = setTimeout(() => client.destroy(), HEAD_MS_MAX);
    const onEnd = (): void => void client.destroy();
    const onData = (chunk: Buffer): void => {
      received = Buffer.concat([received, chunk]);
      const end = received.indexOf(END_OF_HEAD);
      if (end < 0 && received.length <= HEAD_BYTES_MAX) return;
      clearTimeout(timer);
      client.pause().off("data", onData).off("end", onEnd);
      resolve([
        received.toString("latin1", 0, Math.max(end, 0)),
        received.subarray(end + END_OF_HEAD.length),
      ]);
    };
    client
      .on("data", onData)
      .on("end", onEnd)
      .once("close", () => {
        clearTimeout(timer);
        reject(new Error("the request was cut short"));
      });
  });
}

function proxyTargetFor(head: string): ProxyTarget | undefined {
  const [first = "", ...headers] = head.split(/\r?\n/);
  const [, method, target = "", version] = /^([A-Z-]+) (\S+) (HTTP\/1\.[01])$/.exec(first) ?? [];
  if (method === "CONNECT") {
    const [, host, port] = /^(.+):(\d{1,5})$/.exec(target) ?? [];
    return host && Number(port) > 0 && Number(port) < 65_536
      ? { host, port: Number(port) }
      : undefined;
  }
  if (!/^http:\/\//i.test(target) || !URL.canParse(target)) return undefined;
  const url = new URL(target);
  const lines = [
    `${method} ${url.pathname}${url.search} ${version}`,
    // The server gets the name that was checked, whatever the request's own Host says.
    `Host: ${url.host}`,
    "Connection: close",
    ...headers.filter((header) => !HOP_HEADER.test(header)),
  ];
  return {
    host: url.hostname,
    port: Number(url.port || 80),
    head: lines.join("\r\n") + END_OF_HEAD,
  };
}

function refuse(client: Socket, status: number, reason: string): void {
  const body = `${reason}\n`;
  const headers = `Content-Type: text/plain\r\nContent-Length: ${Buffer.byteLength(body)}\r\nConnection: close`;
  client
    .resume()
    .end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}${END_OF_HEAD}${body}`);
}
