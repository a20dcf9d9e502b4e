import { once } from "node:events";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { IClientOptions } from "mqtt";

/** A broker that an outlet publishes to, and how to reach it. */
export interface Endpoint {
  /** A noun phrase for warnings, such as "the site's broker". */
  name: string;
  login: Pick<IClientOptions, "username" | "password">;
  /** A broker on the device or its LAN is not cut off by chance, so a hang-up is its answer. */
  isNear: boolean;
  /** How long the broker may leave a small message unanswered. */
  stallMs: number;
  /** Resolves once the socket is connected, and its TLS handshake is done. */
  open(signal: AbortSignal): Promise<Duplex>;
  /** The wait after that many connections in a row have failed or delivered nothing. */
  retryMs(failures: number): number;
  /** Why nothing may be sent for now, as a clause. */
  whyPaused?(): string | undefined;
}

export type ReadyEvent = "connect" | "secureConnect";

/** Waits for a new socket to connect, and destroys it if that fails or the signal aborts. */
export async function whenReady(
  socket: Socket,
  event: ReadyEvent,
  signal: AbortSignal,
): Promise<Socket> {
  // An error may come before the socket's next owner listens.
  socket.on("error", () => {});
  try {
    await once(socket, event, { signal });
    return socket;
  } catch (error) {
    socket.destroy();
    throw signal.aborted ? signal.reason : error;
  }
}
