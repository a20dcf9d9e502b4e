import type { IncomingMessage, ServerResponse } from "node:http";
import { type Agent, request as httpsRequest, type RequestOptions } from "node:https";
import { pipeline } from "node:stream";
import { bareHost, isLoopback } from "../../core/base/hosts.ts";
import { splice } from "../../core/platform/splice.ts";
import { headerListOf } from "../../core/remote/http.ts";
import { limitsOf } from "./port-budget.ts";
import { isOutsideContainers } from "./socket-owner.ts";

/** A standby forwards users' requests to the leader's port for agents, with an orchestrator's certificate. */

const SCHEME_HEADER = "dunlin-scheme";
const ADDRESS_HEADER = "dunlin-address";
const OUTSIDE_HEADER = "dunlin-outside-containers";

/** What a standby reported about the user. */
interface Forwarded {
  address: string;
  isOutsideContainers: boolean;
}

const forwarded = new WeakMap<IncomingMessage, Forwarded>();

export function forwardedOf(request: IncomingMessage): Forwarded | undefined {
  return forwarded.get(request);
}

/** The user's address, even if a standby forwarded the request. */
export function remoteAddressOf(request: IncomingMessage): string {
  return forwarded.get(request)?.address ?? request.socket.remoteAddress ?? "";
}

/** Trusts the forwarding headers. The sender must already be authenticated as a standby. */
export function takeForwarded(request: IncomingMessage): IncomingMessage {
  const { [SCHEME_HEADER]: scheme, [ADDRESS_HEADER]: address = "", host } = request.headers;
  const isOutsideContainers = request.headers[OUTSIDE_HEADER] === "true";
  forwarded.set(request, { address: String(address), isOutsideContainers });
  // Links in the answer must lead back to the standby.
  if (request.url?.startsWith("/")) request.url = `${scheme}://${host}${request.url}`;
  request.socket.setTimeout(0);
  return request;
}

export interface Forwarding {
  leader: URL;
  agent: Agent;
  scheme: "http" | "https";
  /** If this is false, the leader treats the user as remote. */
  forwardsAddress: boolean;
  onFailure(): void;
}

export async function forward(
  request: IncomingMessage,
  response: ServerResponse,
  { leader, agent, scheme, forwardsAddress, onFailure }: Forwarding,
): Promise<void> {
  const { socket: client } = request;
  const isOutside =
    forwardsAddress &&
    isLoopback(client.remoteAddress ?? "") &&
    (await isOutsideContainers(client));
  if (client.destroyed) return;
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
      [ADDRESS_HEADER]: forwardsAddress ? request.socket.remoteAddress : "",
      [OUTSIDE_HEADER]: String(isOutside),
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
    // Only the leader can check tokens, but it never streams a response to an anonymous caller.
    if (answer.statusCode === 200 && headers["content-length"] === undefined)
      limitsOf(request).markAuthenticated();
    response.writeHead(answer.statusCode ?? 502, headers).flushHeaders();
    pipeline(answer, response, () => {});
  });
  outgoing.on("upgrade", ({ rawHeaders }, socket, head) => {
    limitsOf(request).markAuthenticated();
    const lines = headerListOf(rawHeaders).map(([name, value]) => `${name}: ${value}\r\n`);
    request.socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join("")}\r\n`);
    request.socket.write(head);
    splice(request.socket, socket);
  });
  response.on("close", () => response.writableFinished || outgoing.destroy());
  request.pipe(outgoing);
}
