import { invalid } from "../../core/base/errors.ts";
import { bareHost } from "../../core/base/hosts.ts";
import { quote } from "../../core/base/messages.ts";
import { normalForwardAddress } from "../../core/model/net/forward-address.ts";

const LOOPBACK = "127.0.0.1";

export interface ForwardSpec {
  /** Where to listen on this machine. Without a port, a free one is chosen. */
  local: { host: string; port: number | undefined };
  /** An address as the node reaches it, or the name of a job's port. */
  remote: string | undefined;
}

/** Reads `[[BIND:]LOCAL:][HOST:]PORT`, in the order that `ssh -L` has. */
export function parseNodeSpec(text: string): ForwardSpec {
  const parts = partsOf(text);
  const hasHost = parts.length > 2 || (parts.length === 2 && !isNumber(parts[0]));
  const remote = normalForwardAddress(parts.splice(hasHost ? -2 : -1).join(":"));
  return { local: localOf(parts, text, "8080:127.0.0.1:80"), remote };
}

/** Reads `[[BIND:]LOCAL:]NAME`, or `[BIND:]LOCAL` for a job's only port. */
export function parseJobSpec(text: string): ForwardSpec {
  const parts = partsOf(text);
  const remote = isNumber(parts.at(-1)) ? undefined : parts.pop();
  return { local: localOf(parts, text, "8080:web"), remote };
}

function partsOf(text: string): string[] {
  return text.split(/:(?![^[]*\])/);
}

function localOf(parts: string[], text: string, example: string): ForwardSpec["local"] {
  if (parts.length === 0) return { host: LOOPBACK, port: undefined };
  const [digits, host = LOOPBACK] = parts.toReversed();
  // An empty address would listen on every interface.
  if (parts.length > 2 || host === "" || !isNumber(digits) || Number(digits) > 65_535)
    throw invalid(`${quote(text)} is not a port to forward`, `Write it like ${example}.`);
  return { host: bareHost(host), port: Number(digits) };
}

function isNumber(text: string | undefined): boolean {
  return /^\d+$/.test(text ?? "");
}
