import { IncomingMessage, type Server, type ServerOptions, ServerResponse } from "node:http";
import type { Socket } from "node:net";

/** Lets a request for a websocket go through the routes, and their guards, as any other does. */

export function wantsWebSocket({ method, headers }: IncomingMessage): boolean {
  return (
    method === "GET" &&
    headers.upgrade?.toLowerCase() === "websocket" &&
    /\bupgrade\b/i.test(headers.connection ?? "")
  );
}

class UpgradeOnlyToWebSocket extends IncomingMessage {
  /** Only declared, since the base class sets it before any field of this one exists. */
  declare isUpgrade: boolean;

  get upgrade(): boolean {
    return this.isUpgrade && wantsWebSocket(this);
  }

  set upgrade(value: boolean) {
    this.isUpgrade = value;
  }
}

/**
 * Java's client and `curl --http2` offer an upgrade with plain requests, whose body would be lost
 * if it were taken up. Node 20 heeds only the class, and Bun only the callback.
 */
export const ONLY_WEBSOCKETS = {
  IncomingMessage: UpgradeOnlyToWebSocket,
  shouldUpgradeCallback: wantsWebSocket,
} as ServerOptions;

/** For a server that was made with {@link ONLY_WEBSOCKETS}. */
export function treatUpgradesAsRequests(server: Server): void {
  server.on("upgrade", (request: IncomingMessage, socket: Socket) => {
    // The server has let go of the socket, and with it of its errors.
    socket.on("error", () => socket.destroy());
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    response.once("finish", () => socket.end(() => socket.destroy()));
    server.emit("request", request, response);
  });
}
