import { IncomingMessage, type Server, type ServerOptions, ServerResponse } from "node:http";
import type { Socket } from "node:net";

/** Sends a websocket request through the same routes and guards as any other request. */

export function wantsWebSocket({ method, headers }: IncomingMessage): boolean {
  return (
    method === "GET" &&
    headers.upgrade?.toLowerCase() === "websocket" &&
    /\bupgrade\b/i.test(headers.connection ?? "")
  );
}

class UpgradeOnlyToWebSocket extends IncomingMessage {
  /** This field is only declared, because the base class sets it before this class's fields are initialized. */
  declare isUpgrade: boolean;

  get upgrade(): boolean {
    return this.isUpgrade && wantsWebSocket(this);
  }

  set upgrade(value: boolean) {
    this.isUpgrade = value;
  }
}

/**
 * Java's client and `curl --http2` offer an upgrade with ordinary requests, and accepting it would lose
 * the body. Node 20 uses only the class, and Bun only the callback.
 */
export const ONLY_WEBSOCKETS = {
  IncomingMessage: UpgradeOnlyToWebSocket,
  shouldUpgradeCallback: wantsWebSocket,
} as ServerOptions;

/** The server must have been created with {@link ONLY_WEBSOCKETS}. */
export function treatUpgradesAsRequests(server: Server): void {
  server.on("upgrade", (request: IncomingMessage, socket: Socket) => {
    // The server has released the socket, and no longer handles its errors.
    socket.on("error", () => socket.destroy());
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    response.once("finish", () => socket.end(() => socket.destroy()));
    server.emit("request", request, response);
  });
}
