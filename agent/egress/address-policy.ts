import { networkInterfaces } from "node:os";
import { RunError } from "../../core/base/failure.ts";
import { canonicalHost } from "../../core/model/net/domains.ts";
import { AddressRanges } from "../../core/platform/address-ranges.ts";

/** IANA's special-purpose ranges, with multicast, and the IPv6 tunnels that end at an IPv4 address. */
const RESERVED = new AddressRanges(
  `0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
  192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
  ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16`.split(/\s+/),
);

export class AddressRefused extends RunError {
  /** The reason, worded to follow the node's name. */
  readonly reason: string;

  constructor(host: string, address: string) {
    const reason = `does not allow the address ${address}${host === address ? "" : ` of ${host}`}`;
    const flag = `--allow-address ${address}`;
    super("AddressRefused", `The node ${reason}`, `If jobs may reach it, give the agent ${flag}.`);
    this.reason = `${reason} (its agent needs ${flag})`;
  }
}

/** The addresses that a job may make this node dial: public ones, and those in `--allow-address`. */
export class AddressPolicy {
  readonly #allowed: AddressRanges;
  readonly #ownNetworks: () => string[];

  constructor(allowed: readonly string[], ownNetworks = networksOfThisMachine) {
    this.#allowed = new AddressRanges(allowed);
    this.#ownNetworks = ownNetworks;
  }

  /** @throws an {@link AddressRefused} if any of a host's addresses is not allowed. */
  vet(host: string, addresses: readonly string[]): void {
    const refused = addresses
      .map(plainAddress)
      .find((each) => !this.isPublic(each) && !this.isAllowed(each));
    if (refused !== undefined) throw new AddressRefused(host, refused);
  }

  isPublic(address: string): boolean {
    // A LAN may have public addresses, as it usually does with IPv6.
    return !RESERVED.has(address) && !new AddressRanges(this.#ownNetworks()).has(address);
  }

  isAllowed(address: string): boolean {
    return this.#allowed.has(address);
  }
}

function networksOfThisMachine(): string[] {
  return Object.values(networkInterfaces()).flatMap((all = []) =>
    all.flatMap(({ cidr }) => cidr ?? []),
  );
}

export function plainAddress(address: string): string {
  return canonicalHost(address.replace(/%.*/, "")) ?? address;
}
