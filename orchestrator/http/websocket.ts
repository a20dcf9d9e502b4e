import type { IncomingMessage } from "node:http";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { ServerOptions, WebSocket } from "ws";
import { KiB } from "../../core/base/units.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { TUNNEL_OPTIONS, TunnelStream } from "../../core/remote/tunnel-stream.ts";

/** Clients need not send anything, and their messages are ignored. */
const RECEIVED_BYTES_MAX = 1 * KiB;
const NORMAL_CLOSURE = 1000;
const INTERNAL_ERROR = 1011;

/** The signal aborts when the client leaves. */
type Messages = (signal: AbortSignal) => AsyncIterable<string>;

/** Turns the request into a websocket, sends the messages at the client's pace, and closes it. */
export async function webSocketResponse(
  incoming: IncomingMessage,
  messages: Messages,
): Promise<Response> {
  return upgrade(incoming, { maxPayload: RECEIVED_BYTES_MAX }, (socket) => {
    sendAll(socket, messages).then(
      () => socket.close(NORMAL_CLOSURE),
      () => socket.close(INTERNAL_ERROR),
    );
  });
}

/** Turns the request into one end of a tunnel. `onOpen` is not called if the handshake fails. */
export function tunnelResponse(
  incoming: IncomingMessage,
  clock: Clock,
  onOpen: (tunnel: TunnelStream) => void,
): Promise<Response> {
  return upgrade(incoming, TUNNEL_OPTIONS, (socket) => onOpen(new TunnelStream(socket, clock)));
}

async function upgrade(
  incoming: IncomingMessage,
  options: ServerOptions,
  onOpen: (socket: WebSocket) => void,
): Promise<Response> {
  const { WebSocketServer } = await import("ws");
  const server = new WebSocketServer({ ...options, noServer: true });
  server.handleUpgrade(incoming, incoming.socket, Buffer.alloc(0), onOpen);
  return RESPONSE_ALREADY_SENT;
}

async function sendAll(socket: WebSocket, messages: Messages): Promise<void> {
  const disconnected = new AbortController();
  socket.on("close", () => disconnected.abort()).on("error", () => disconnected.abort());
  for await (const message of messages(disconnected.signal)) {
    const error = await new Promise((resolve) => socket.send(message, resolve));
    if (error || disconnected.signal.aborted) return;
  }
}
