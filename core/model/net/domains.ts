import { isIP } from "node:net";
import { invalid } from "../../base/errors.ts";
import { bareHost } from "../../base/hosts.ts";
import { quote } from "../../base/messages.ts";

/** The rules in `Network.Domains`, which mean the same for every engine. */

const DEFAULT_PORTS = [80, 443];
const HINT =
  "Write a.com for just that host, .a.com to add its subdomains, or *.a.com for only those; then :port, unless it is 80 or 443.";

export interface Destination {
  /** The host in the form that {@link canonicalHost} gives. */
  host: string;
  port: number;
}

interface Rule {
  scope: "" | "." | "*.";
  host: string;
  port?: number;
}

/** One spelling for each host: lower case, Punycode, no final dot, and addresses in their plain form. */
export function canonicalHost(host: string): string | undefined {
  const bracketed = isIP(bareHost(host)) === 6 ? `[${bareHost(host)}]` : host;
  if (/[\s/\\@?#]|:[^\]]*$/.test(bracketed) || !URL.canParse(`http://${bracketed}`))
    return undefined;
  const name = bareHost(new URL(`http://${bracketed}`).hostname).replace(/\.$/, "");
  if (isIP(name) === 6) return embeddedIPv4(name) ?? name;
  return /^[\w-]+(\.[\w-]+)*$/.test(name) && name.length <= 253 ? name : undefined;
}

/** An IPv4 address may be embedded in an IPv6 address, by mapping or by NAT64. */
function embeddedIPv4(address: string): string | undefined {
  // Zeros after the NAT64 prefix are part of its `::`.
  const match = /^::ffff:(\w+):(\w+)$/.exec(address) ?? /^64:ff9b::(?:(\w+):)?(\w*)$/.exec(address);
  if (!match) return undefined;
  const [, high = "", low = ""] = match;
  return [...Buffer.from(high.padStart(4, "0") + low.padStart(4, "0"), "hex")].join(".");
}

/** The rule in its canonical form. @throws if the text is not a rule. */
export function checkDomainRule(text: string): string {
  const { scope, host, port } = parseRule(text);
  return scope + (port === undefined ? host : authorityOf({ host, port }));
}

export function permits(rules: readonly string[], { host, port }: Destination): boolean {
  return rules.map(parseRule).some((rule) => {
    const isExact = rule.scope !== "*." && host === rule.host;
    const isBelow = rule.scope !== "" && !isIP(host) && host.endsWith(`.${rule.host}`);
    return (isExact || isBelow) && (rule.port ? rule.port === port : DEFAULT_PORTS.includes(port));
  });
}

/** The narrowest rule that would permit the destination. */
export function ruleFor(destination: Destination): string {
  return DEFAULT_PORTS.includes(destination.port) ? destination.host : authorityOf(destination);
}

export function authorityOf({ host, port }: Destination): string {
  return `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
}

function parseRule(text: string): Rule {
  const trimmed = text.trim();
  const parts = /^(\*\.|\.|)(.*?)(?::(\d{1,5}))?$/.exec(trimmed) ?? [];
  const [, scope = "", name = "", digits] = isIP(trimmed) ? [trimmed, "", trimmed] : parts;
  const host = canonicalHost(name);
  const port = digits === undefined ? undefined : Number(digits);
  const isPortBad = port !== undefined && (port < 1 || port > 65_535);
  if (host === undefined || isPortBad || (scope && isIP(host)))
    throw invalid(`${quote(text)} is not a host or a pattern of hosts`, HINT);
  return { scope: scope as Rule["scope"], host, port };
}
