import { isIP } from "node:net";
import { InvalidArgumentError } from "commander";
import { parseDuration } from "../../core/base/duration.ts";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { bareHost } from "../../core/base/hosts.ts";
import { MiB, parseBytes } from "../../core/base/units.ts";
import { canonicalHost } from "../../core/model/net/domains.ts";
import { splitGrant } from "../../core/model/net/grant.ts";
import type { NetworkReach } from "../../core/model/net/network.ts";
import { checkTopicFilter } from "../../core/model/net/topic-filters.ts";
import { NODE_NAME, NODE_NAME_HINT, SERIAL_IN_NAME } from "../../core/model/node.ts";
import {
  LABEL_KEY,
  LABEL_KEY_HINT,
  LABEL_VALUE_LENGTH_MAX,
  parsePairs,
} from "../../core/model/selectors.ts";
import { FLEET_SIGNER } from "../../core/model/upgrade.ts";
import { AddressRanges } from "../../core/platform/address-ranges.ts";
import { homeDirectory } from "../../core/platform/files.ts";

/** Parsers for the values of flags. */

export function wholeNumberUpTo(max: number): (value: string) => number {
  return (value) => {
    if (/^\d+$/.test(value) && Number(value) <= max) return Number(value);
    throw new InvalidArgumentError(`Give a whole number from 0 to ${max}.`);
  };
}

export function durationUpTo(max: string, min = "1ms"): (value: string) => number {
  return checked((value) => {
    const ms = parseDuration(value);
    if (ms >= parseDuration(min) && ms <= parseDuration(max)) return ms;
    throw invalid("out of range", `Give at least ${min}, and at most ${max}.`);
  });
}

/** A variable or a file may give this setting as a boolean. */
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

/** Wraps a parser, so that Commander reports the hint of its error with the flag's name. */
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
  if (NODE_NAME.test(name.replace(SERIAL_IN_NAME, "0"))) return name;
  throw invalid("not a node's name", `${NODE_NAME_HINT} It may hold ${SERIAL_IN_NAME} once.`);
}

export function parsePool(name: string): string {
  if (NODE_NAME.test(name)) return name;
  throw invalid("not a pool's name", NODE_NAME_HINT);
}

/** The API ignores an empty value, so an unset shell variable would go unnoticed. */
export function checkNotEmpty(value: string): string {
  if (/[^\s,]/.test(value)) return value;
  throw new InvalidArgumentError("Give a value, or leave the flag out.");
}

export function parseAddress(address: string): string {
  if (isIP(address) && !address.includes("%")) return address;
  throw invalid("not an IP address", "Give one of this device's own, like 192.168.1.20.");
}

/** The shell expands `~` in flags, but not in variables or files. */
export function expandHome(path: string): string {
  return path.replace(/^~(?=$|[/:])/, () => {
    const home = homeDirectory();
    if (home !== "/") return home;
    throw invalid(
      `${path} can't be expanded`,
      "This user has no home directory. Write the path out.",
    );
  });
}

export function parseCapacity(size: string): number {
  if (parseBytes(size) >= MiB) return parseBytes(size);
  throw invalid("too little", "Give at least 1MiB, with its unit, like 512MiB.");
}

export function checkLabel(pair: string): string {
  for (const [key, value] of Object.entries(parsePairs([pair]))) {
    if (!LABEL_KEY.test(key)) throw invalid("not a label's key", LABEL_KEY_HINT);
    if (value.length > LABEL_VALUE_LENGTH_MAX)
      throw invalid("too long", `A label's value has up to ${LABEL_VALUE_LENGTH_MAX} characters.`);
  }
  return pair;
}

export function parseHost(host: string): string {
  const bare = bareHost(host);
  const canonical = /^[\w.:-]+$/.test(bare) ? canonicalHost(bare) : undefined;
  if (canonical !== undefined && canonical !== "0.0.0.0" && canonical !== "::") return bare;
  throw invalid(
    "not a host",
    "Give the name or address that devices can reach, with no scheme and no port.",
  );
}

export function parseBrokerUrl(url: string): string {
  const parsed =
    /^mqtts:\/\/[^/@?#]+\/?$/i.test(url) && URL.canParse(url) ? new URL(url) : undefined;
  if (parsed) return `mqtts://${parsed.hostname}:${parsed.port || 8883}`;
  throw invalid(
    "not a broker's URL",
    "Write it like mqtts://HOST:8883. It is always TLS, with certificates and no password.",
  );
}

export function parseOrchestratorUrl(url: string): string {
  if (/^https:\/\/[\w.:[\]-]+\/?$/i.test(url) && URL.canParse(url)) return new URL(url).origin;
  throw invalid(
    "not an orchestrator's URL",
    "Write it like https://HOST:8443, with the port that is for agents.",
  );
}

/** A variable or a file may give this setting as a boolean. */
export function parseSigner(value: string): string[] {
  if (/^(fleet|true|yes|on|1)$/i.test(value)) return [FLEET_SIGNER];
  if (/^(none|false|no|off|0)$/i.test(value)) return [];
  if (/^[\da-f]{32}$/i.test(value)) return [value.toLowerCase()];
  throw invalid("not a key's ID", "Give what `dunlin bundle key` printed, or fleet.");
}

export function parseTag(tag: string): string {
  if (/^[\w.-]{1,32}$/.test(tag)) return tag;
  throw invalid("not a tag", "Use up to 32 letters, digits, dots, dashes and underscores.");
}

export function parseStoreUrl(url: string): string {
  if (/^postgres(ql)?:\/\//.test(url) && URL.canParse(url)) return url;
  throw invalid(
    "not a PostgreSQL URL",
    "Write it like postgres://USER@HOST/DATABASE, with the password in PGPASSWORD.",
  );
}

export function parseSiteBroker(url: string): string {
  if (/^mqtts?:\/\/./i.test(url) && URL.canParse(url)) return url;
  throw invalid(
    "not a broker's URL",
    "Write it like mqtt://127.0.0.1:1883, or mqtts://USER:PASSWORD@HOST.",
  );
}

export function checkTopicRule(rule: string): string {
  checkTopicFilter(splitGrant(rule).subject);
  return rule;
}
