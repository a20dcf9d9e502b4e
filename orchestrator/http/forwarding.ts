import type { IncomingMessage, ServerResponse } from "node:http";
import { type Agent, request as httpsRequest, type RequestOptions } from "node:https";
import { type Duplex, pipeline } from "node:stream";
import { bareHost } from "../../core/model/hosts.ts";
import { headerListOf } from "../../core/remote/http.ts";

/** How a standby passes a user's request to the leader: over the agents' port, with an orchestrator's certificate. */

const SCHEME_HEADER = "dunlin-scheme";
const ADDRESS_HEADER = "dunlin-address";

const addresses = new WeakMap<IncomingMessage, string>();

/** Of the user, also behind a standby. */
export function remoteAddressOf(request: IncomingMessage): string {
  return addresses.get(request) ?? request.socket.remoteAddress ?? "";
}

/** Only for a request whose sender has shown to be a standby. */
export function takeForwarded(request: IncomingMessage): IncomingMessage {
  const { [SCHEME_HEADER]: scheme, [ADDRESS_HEADER]: address = "", host } = request.headers;
  addresses.set(request, String(address));
  // Links in the answer must lead back to the standby.
  if (request.url?.startsWith("/")) request.url = `${scheme}://${host}${request.url}`;
  request.socket.setTimeout(0);
  return request;
}

export interface Forwarding {
  leader: URL;
  agent: Agent;
  scheme: "http" | "https";
  /** Without it, the leader takes the user for one on another machine. */
  tellsAddress: boolean;
  onFailure(): void;
}

export function forward(
  request: IncomingMessage,
  response: ServerResponse,
  { leader, agent, scheme, tellsAddress, onFailure }: Forwarding,
): void {
  const { expect: _answeredHere, ...given } = request.headers;
  const outgoing = httpsRequest({
    ...agent.options,
    agent,
    host: bareHost(leader.hostname),
    port: leader.port,
    method: request.method,
    path: request.url,
    headers: {
      ...given,
      [SCHEME_HEADER]: scheme,
      [ADDRESS_HEADER]: tellsAddress ? request.socket.remoteAddress : "",
    },
  } as RequestOptions);
  outgoing.on("error", onFailure);
  outgoing.on("response", (answer) => {
    const {
      connection: _own,
      "keep-alive": _too,
      "transfer-encoding": _framing,
      ...headers
    } = answer.headers;
    response.writeHead(answer.statusCode ?? 502, headers).flushHeaders();
    pipeline(answer, response, () => {});
  });
  outgoing.on("upgrade", ({ rawHeaders }, socket, head) => {
    const lines = headerListOf(rawHeaders).map(([name, value]) => `${name}: ${value}\r\n`);
    request.socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join("")}\r\n`);
    request.socket.write(head);
    splice(request.socket, socket);
  });
  response.on("close", () => response.writableFinished || outgoing.destroy());
  request.pipe(outgoing);
}

/** Joins two connections, until either ends. */
export function splice(a: Duplex, b: Duplex): void {
  for (const [from, to] of [
    [a, b],
    [b, a],
  ] as const) {
    from.on("error", () => to.destroy()).on("close", () => to.end(() => to.destroy()));
    from.pipe(to);
  }
}
