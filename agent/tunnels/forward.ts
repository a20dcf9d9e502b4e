import { once } from "node:events";
import { connect } from "node:net";
import { causeOf, DunlinError } from "../../core/base/errors.ts";
import { isLoopback } from "../../core/base/hosts.ts";
import { authorityOf, type Destination } from "../../core/model/net/domains.ts";
import { parseForwardAddress } from "../../core/model/net/forward-address.ts";
import type { TunnelRequest } from "../../core/model/tunnel.ts";
import { splice } from "../../core/platform/splice.ts";
import type { TunnelStream } from "../../core/remote/tunnel-stream.ts";
import type { PortPool } from "../engines/ports.ts";
import { ownAddresses } from "../fingerprint/addresses.ts";

const CONNECT_MS_MAX = 10_000;

export interface ForwardRules {
  nodeName: string;
  /** Each is `host:port`, as `normalForwardAddress` spells it. */
  allowedForwards: readonly string[];
  ports: Pick<PortPool, "isHeld">;
}

type Request = Extract<TunnelRequest, { address: string }>;

/** Joins the tunnel to a TCP connection. @throws if that is not allowed, or can't be made. */
export async function forward(
  tunnel: TunnelStream,
  { kind, address, isCheck }: Request,
  rules: ForwardRules,
): Promise<void> {
  const destination = parseForwardAddress(address);
  if (kind === "forward") requireListed(destination, rules);
  else requireTaskPort(destination, rules);
  if (isCheck) {
    tunnel.accept();
    return void tunnel.resume().end();
  }
  const socket = connect({ ...destination, allowHalfOpen: true, noDelay: true });
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_MS_MAX) });
  } catch (error) {
    socket.destroy();
    const cause = (error as Error).name === "AbortError" ? "no answer" : causeOf(error);
    throw new DunlinError(
      "ServiceUnavailable",
      `${rules.nodeName} can't connect to ${authorityOf(destination)} (${cause})`,
      "Check that something listens there.",
    );
  }
  tunnel.accept();
  splice(tunnel, socket);
}

function requireListed(
  destination: Destination,
  { nodeName, allowedForwards }: ForwardRules,
): void {
  const address = authorityOf(destination);
  if (allowedForwards.includes(address)) return;
  const others = allowedForwards.length > 0 ? ` It allows ${allowedForwards.join(", ")}.` : "";
  throw new DunlinError(
    "Forbidden",
    `${nodeName} does not allow forwarding to ${address}`,
    `Its agent needs --allow-forward ${address}.${others}`,
  );
}

/** The owner has allowed such a port with `--allow-network`. */
function requireTaskPort({ host, port }: Destination, { nodeName, ports }: ForwardRules): void {
  if (ports.isHeld(port) && (isLoopback(host) || ownAddresses().includes(host))) return;
  throw new DunlinError(
    "ServiceUnavailable",
    `No task on ${nodeName} has the port ${port}`,
    "The task may be restarting. Try again.",
  );
}
