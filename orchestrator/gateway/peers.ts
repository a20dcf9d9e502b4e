import type { TLSSocket } from "node:tls";

/** Tracks the node behind each connection, so that a node can be disconnected at once. */
export class Peers {
  readonly #keyIds = new Map<TLSSocket, string>();

  /** The key ID in the client's certificate, if the fleet's CA signed it and it has not expired. */
  identify(socket: TLSSocket): string | undefined {
    const known = this.#keyIds.get(socket);
    if (known !== undefined) return known;
    const name: unknown = socket.authorized ? socket.getPeerCertificate().subject?.CN : undefined;
    if (typeof name !== "string" || socket.destroyed) return undefined;
    this.#keyIds.set(socket, name);
    socket.once("close", () => this.#keyIds.delete(socket));
    return name;
  }

  evict(keyId: string): void {
    for (const [socket, owner] of this.#keyIds) if (owner === keyId) socket.destroy();
  }
}
