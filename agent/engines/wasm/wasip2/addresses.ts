import { isIP } from "node:net";
import type { Destination } from "../../../../core/model/net/domains.ts";

/** The addresses of `wasi:sockets`, which are lists of numbers. */

export type Family = "ipv4" | "ipv6";

const NOT_UNICAST = /^(22[4-9]\.|23\d\.|255\.255\.255\.255$|ff\w\w:)/;

export interface IpAddress {
  tag: Family;
  val: number[];
}

export interface SocketAddress {
  tag: Family;
  val: { port: number; address: number[]; flowInfo?: number; scopeId?: number };
}

/** Converts an address for a socket of `family`. An IPv4-mapped IPv6 address is always invalid. */
export function destinationOf(
  { tag, val: { address, port } }: SocketAddress,
  family: Family,
): Destination {
  const host =
    tag === "ipv4"
      ? address.join(".")
      : shortest(address.map((group) => group.toString(16)).join(":"));
  if (tag !== family || /^::ffff:\w+:\w+$/.test(host)) throw "invalid-argument";
  return { host, port };
}

/** Like `destinationOf`, but refuses port 0 and the unspecified address. */
export function remoteOf(address: SocketAddress, family: Family): Destination {
  const remote = destinationOf(address, family);
  if (remote.port === 0 || ["0.0.0.0", "::"].includes(remote.host)) throw "invalid-argument";
  return remote;
}

/** TCP has no multicast and no broadcast. */
export function unicast(destination: Destination): Destination {
  if (NOT_UNICAST.test(destination.host)) throw "invalid-argument";
  return destination;
}

export function ipAddressOf(host: string): IpAddress {
  if (isIP(host) === 4) return { tag: "ipv4", val: host.split(".").map(Number) };
  const [before = [], after = []] = shortest(host.replace(/%.*/, ""))
    .split("::")
    .map((part) => (part ? part.split(":").map((group) => Number.parseInt(group, 16)) : []));
  const zeros = new Array<number>(8 - before.length - after.length).fill(0);
  return { tag: "ipv6", val: [...before, ...zeros, ...after] };
}

export function socketAddressOf(destination: Destination | undefined): SocketAddress {
  if (!destination) throw "invalid-state";
  const { tag, val: address } = ipAddressOf(destination.host);
  return { tag, val: { address, port: destination.port, flowInfo: 0, scopeId: 0 } };
}

/** The canonical form, which is all hexadecimal and leaves out the longest run of zeros. */
function shortest(ipv6: string): string {
  return new URL(`http://[${ipv6}]`).hostname.slice(1, -1);
}
