import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { codeOf } from "../base/errors.ts";
import { abortable } from "../platform/promises.ts";
import { brokenTransfer } from "./refusals.ts";

const LOOKUP_BEHIND_PROXY_MS_MAX = 3000;
const LOCAL_NAME = /^[^.]*\.?$|\.(localhost|local|localdomain|internal|lan|home\.arpa)\.?$/i;

export async function resolveHost(host: string, signal: AbortSignal): Promise<string[]> {
  if (isIP(host)) return [host];
  const found = await abortable(lookup(host, { all: true }), signal).catch((error: unknown) => {
    signal.throwIfAborted();
    throw brokenTransfer({ host }, `its name does not resolve (${codeOf(error)})`, error);
  });
  // IPv4 first: where IPv6 is broken, it tends to be silent rather than refused.
  return found.map(({ address }) => address).sort((a, b) => isIP(a) - isIP(b));
}

/**
 * What there is to vet of a host that a proxy will dial. At many such sites only the proxy can
 * resolve public names, so those may pass with no address. A name that can only be local may not.
 */
export async function resolveBehindProxy(host: string, signal: AbortSignal): Promise<string[]> {
  if (LOCAL_NAME.test(host)) return resolveHost(host, signal);
  const patience = AbortSignal.timeout(LOOKUP_BEHIND_PROXY_MS_MAX);
  return abortable(
    resolveHost(host, patience).catch(() => []),
    signal,
  );
}
