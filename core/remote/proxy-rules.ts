import { isIP } from "node:net";
import { invalid } from "../base/errors.ts";
import { isLoopback } from "../base/hosts.ts";
import { canonicalHost, type Destination } from "../model/net/domains.ts";
import { AddressRanges } from "../platform/address-ranges.ts";

export interface ProxySettings {
  /** The proxy for TLS, which includes all traffic to the orchestrator. */
  secure?: string;
  plain?: string;
  /** Entries as in `NO_PROXY`. */
  bypass: string[];
}

/** The lower-case spelling wins, as it does for curl. */
export function proxySettingsIn(env: NodeJS.ProcessEnv): ProxySettings {
  const read = (name: string): string | undefined => env[name.toLowerCase()] || env[name];
  const proxy = (name: string): string | undefined => {
    const text = read(name)?.trim();
    return text ? parseProxyUrl(text, name) : undefined;
  };
  return {
    secure: proxy("HTTPS_PROXY"),
    plain: proxy("HTTP_PROXY"),
    bypass: read("NO_PROXY")?.match(/[^\s,]+/g) ?? [],
  };
}

/** The text is never quoted back, since it may hold a password. */
export function parseProxyUrl(text: string, subject = "That"): string {
  const full = text.includes("://") ? text : `http://${text}`;
  if (/^https?:\/\/[^/?#]+\/?$/i.test(full) && URL.canParse(full)) return new URL(full).href;
  throw invalid(
    `${subject} is not the address of an HTTP proxy`,
    "Write it like http://USER:PASSWORD@HOST:3128, with %2F, %3F and %23 for a / ? or # in the password. SOCKS is not supported.",
  );
}

/** Decides which connections use a proxy. Connections to loopback never do. */
export class ProxyRules {
  readonly #settings: ProxySettings;
  readonly #exemptions: ((destination: Destination) => boolean)[];

  constructor(settings: ProxySettings) {
    this.#settings = settings;
    this.#exemptions = settings.bypass.map(exemptionFor);
  }

  proxyFor({ host, port }: Destination, { isPlain = false } = {}): URL | undefined {
    const proxy = isPlain ? this.#settings.plain : this.#settings.secure;
    if (proxy === undefined) return undefined;
    const destination = { host: canonicalHost(host) ?? host, port };
    const isDirect =
      isLoopback(destination.host) || this.#exemptions.some((exempts) => exempts(destination));
    return isDirect ? undefined : new URL(proxy);
  }
}

/** Every program on the device shares NO_PROXY, so an entry in an unknown syntax is ignored. */
function exemptionFor(entry: string): (destination: Destination) => boolean {
  if (entry === "*") return () => true;
  if (entry.includes("/")) {
    try {
      const range = new AddressRanges([entry]);
      return ({ host }) => isIP(host) !== 0 && range.has(host);
    } catch {
      return () => false;
    }
  }
  const [, name = entry, digits] = isIP(entry)
    ? []
    : (/^\*?\.?(.*?)(?::(\d+))?$/.exec(entry) ?? []);
  const exempt = canonicalHost(name);
  return ({ host, port }) =>
    exempt !== undefined &&
    (host === exempt || (!isIP(host) && host.endsWith(`.${exempt}`))) &&
    (digits === undefined || Number(digits) === port);
}
