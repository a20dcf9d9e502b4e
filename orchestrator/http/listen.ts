import type { RequestListener } from "node:http";
import type { Server, Socket } from "node:net";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import type { Hono } from "hono";
import { codeOf, DunlinError, messageOf } from "../../core/base/errors.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import type { Logger } from "../../core/platform/logger.ts";
import { errorResponse } from "./errors.ts";

/** Serves a Hono app from a `node:http` or `node:https` server, which all three runtimes have. */
export function listenerFor<E extends { Bindings: HttpBindings }>(
  app: Hono<E>,
  logger: Logger,
): RequestListener {
  const hint = "Check the URL and the Host header.";
  return getRequestListener(app.fetch as Parameters<typeof getRequestListener>[0], {
    overrideGlobalObjects: false,
    errorHandler: (error) =>
      errorResponse(new DunlinError("BadRequest", messageOf(error), hint), logger),
  });
}

/** A whole fleet dials at once after a restart. The system may allow less. */
const BACKLOG = 8192;

export interface ListenOptions {
  /** The address to listen on. The default is every interface. */
  host: string | undefined;
  port: number;
  /** The flag that sets the port, to name in an error. */
  flag: string;
}

/** Closing the result also closes the open connections. */
export async function listen(
  server: Server,
  { host, port, flag }: ListenOptions,
): Promise<Closable> {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.once("close", () => sockets.delete(socket));
  });
  await new Promise<void>((resolve, reject) => {
    // The error listener stays, so a later error, such as running out of descriptors, costs only one connection.
    server.on("error", reject).listen({ host, port, backlog: BACKLOG }, resolve);
  }).catch((error: unknown) => {
    throw portRefusal(error, port, flag);
  });
  return {
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

export function portRefusal(error: unknown, port: number, flag: string): DunlinError {
  const message =
    codeOf(error) === "EADDRINUSE"
      ? `Port ${port} is in use; stop whatever listens there, or choose another with ${flag}`
      : `Port ${port} can't be opened (${messageOf(error)}); choose another with ${flag}`;
  return new DunlinError("ResourceInUse", message, "");
}
