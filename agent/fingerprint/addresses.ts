import { isIP } from "node:net";
import { networkInterfaces } from "node:os";

/** Docker's and Podman's own networks, which nothing outside the device can reach. */
const INNER_INTERFACE = /^(docker|br-|veth|podman|cni-)/;

/** The IPv4 addresses at which the device's network reaches it. */
export function ownAddresses(): string[] {
  return Object.entries(networkInterfaces())
    .filter(([name]) => !INNER_INTERFACE.test(name))
    .flatMap(([, all = []]) =>
      all.filter(({ internal, address }) => !internal && isIP(address) === 4),
    )
    .map(({ address }) => address);
}
