import { BlockList, isIP } from "node:net";
import { invalid } from "../base/errors.ts";
import { bareHost } from "../base/hosts.ts";
import { quote } from "../base/messages.ts";

/** A set of IP addresses, each range written as CIDR or as one address. */
export class AddressRanges {
  // A single list would let an IPv6 range match IPv4 addresses by their mapped form.
  readonly #lists = { ipv4: new BlockList(), ipv6: new BlockList() };

  constructor(ranges: readonly string[]) {
    for (const range of ranges) {
      const [, written = "", prefix] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(range.trim()) ?? [];
      const address = bareHost(written);
      const family = familyOf(address);
      const bitsMax = family === "ipv4" ? 32 : 128;
      if (!isIP(address) || Number(prefix) > bitsMax) {
        throw invalid(
          `${quote(range)} is not an address or a range`,
          "Write it like 192.168.1.20, 10.0.0.0/8 or fd00::/8. A host's name won't do.",
        );
      }
      this.#lists[family].addSubnet(address, Number(prefix ?? bitsMax), family);
    }
  }

  has(address: string): boolean {
    const family = familyOf(address);
    return this.#lists[family].check(address, family);
  }
}

function familyOf(address: string): "ipv4" | "ipv6" {
  return isIP(address) === 4 ? "ipv4" : "ipv6";
}
