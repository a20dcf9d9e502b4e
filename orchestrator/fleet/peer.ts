import type { TLSSocket } from "node:tls";

/** The key ID in the client's certificate, if the fleet's CA signed it. */
export function peerKeyId(socket: TLSSocket): string | undefined {
  const name: unknown = socket.authorized ? socket.getPeerCertificate().subject?.CN : undefined;
  return typeof name === "string" ? name : undefined;
}
