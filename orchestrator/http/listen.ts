import type { AddressInfo, Server, Socket } from "node:net";
import { codeOf, DunlinError, messageOf } from "../../core/model/errors.ts";

export interface Listener {
  port: number;
  /** Stops listening, and cuts the connections that are open. */
  close(): Promise<void>;
}

export interface ListenOptions {
  /** Every interface, if absent. */
  host: string | undefined;
  port: number;
  /** The flag that sets the port, to name in an error. */
  flag: string;
}

export async function listen(
  server: Server,
  { host, port, flag }: ListenOptions,
): Promise<Listener> {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.once("close", () => sockets.delete(socket));
  });
  await new Promise<void>((resolve, reject) => {
    server.once("error", reject).listen({ host, port }, resolve);
  }).catch((error: unknown) => {
    const message =
      codeOf(error) === "EADDRINUSE"
        ? `Port ${port} is in use; stop whatever listens there, or choose another with ${flag}`
        : `Port ${port} can't be opened (${messageOf(error)}); choose another with ${flag}`;
    throw new DunlinError("ResourceInUse", message, "");
  });
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
