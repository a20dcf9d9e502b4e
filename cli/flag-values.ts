import { homedir } from "node:os";
import { InvalidArgumentError } from "commander";
import { parseDuration } from "../core/model/duration.ts";
import { DunlinError, invalid } from "../core/model/errors.ts";
import { bareHost } from "../core/model/hosts.ts";
import type { NetworkReach } from "../core/model/network.ts";
import { NODE_NAME, NODE_NAME_HINT } from "../core/model/node.ts";
import { MiB, parseBytes } from "../core/model/resources.ts";
import { LABEL_KEY, LABEL_KEY_HINT, parsePairs } from "../core/model/selectors.ts";
import { AddressRanges } from "../core/platform/address-ranges.ts";

/** Readers of what is typed after a flag. */

export function wholeNumberUpTo(max: number): (value: string) => number {
  return (value) => {
    if (/^\d+$/.test(value) && Number(value) <= max) return Number(value);
    throw new InvalidArgumentError(`Give a whole number from 0 to ${max}.`);
  };
}

export function durationUpTo(max: string): (value: string) => number {
  return checked((value) => {
    const ms = parseDuration(value);
    if (ms > 0 && ms <= parseDuration(max)) return ms;
    throw invalid("out of range", `Give more than 0s, and at most ${max}.`);
  });
}

/** A variable or a file may say it as yes or no. */
export function parseNetworkReach(value: string): NetworkReach {
  if (/^(all|true|yes|on|1)$/i.test(value)) return "all";
  if (/^(none|false|no|off|0)$/i.test(value)) return "none";
  if (/^http$/i.test(value)) return "http";
  throw invalid("not a kind of networking", "Write all, http or none.");
}

export function parseDockerHost(host: string): string[] {
  if (host === "none") return [];
  if (/^(unix:\/\/)?\//.test(host)) return [host.replace(/^unix:\/\//, "")];
  throw invalid(
    "not a socket",
    "Write unix:///path/to/docker.sock, or none. Docker must be on this machine.",
  );
}

export function checkAddressRange(range: string): string {
  new AddressRanges([range]);
  return range;
}

/** Has Commander report our own errors, together with the flag's name. */
export function checked<T>(parse: (value: string) => T): (value: string) => T {
  return (value) => {
    try {
      return parse(value);
    } catch (error) {
      throw error instanceof DunlinError ? new InvalidArgumentError(error.hint) : error;
    }
  };
}

export function parseName(name: string): string {
  if (NODE_NAME.test(name)) return name;
  throw invalid("not a node's name", NODE_NAME_HINT);
}

/** A shell does this for flags, but nothing does for variables and files. */
export function expandHome(path: string): string {
  return path.replace(/^~(?=$|[/:])/, homedir);
}

export function parseCapacity(size: string): number {
  if (parseBytes(size) >= MiB) return parseBytes(size);
  throw invalid("too little", "Give at least 1MiB, with its unit, like 512MiB.");
}

export function checkLabel(pair: string): string {
  const [key = ""] = Object.keys(parsePairs([pair]));
  if (LABEL_KEY.test(key)) return pair;
  throw invalid("not a label's key", LABEL_KEY_HINT);
}

export function parseHost(host: string): string {
  const bare = bareHost(host);
  const isIPv6 = URL.canParse(`http://[${bare}]`);
  if ((isIPv6 || /^[\w.-]+$/.test(bare)) && bare !== "0.0.0.0" && bare !== "::") return bare;
  throw invalid(
    "not a host",
    "Give the name or address that devices can reach, with no scheme and no port.",
  );
}
