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
  // IPv4 comes first, because broken IPv6 tends to hang instead of refusing.
  return found.map(({ address }) => address).sort((a, b) => isIP(a) - isIP(b));
}

/**
 * The addresses to vet for a host that a proxy will dial. At many sites only the proxy can resolve
 * public names, so a public name may have no address here. A local name must resolve.
 */
export async function resolveBehindProxy(host: string, signal: AbortSignal): Promise<string[]> {
  if (LOCAL_NAME.test(host)) return resolveHost(host, signal);
  const timeout = AbortSignal.timeout(LOOKUP_BEHIND_PROXY_MS_MAX);
  return abortable(
    resolveHost(host, timeout).catch(() => []),
    signal,
  );
}
