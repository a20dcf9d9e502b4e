import { once } from "node:events";
import { connect } from "node:net";
import { causeOf, DunlinError } from "../../core/base/errors.ts";
import { authorityOf, type Destination } from "../../core/model/net/domains.ts";
import { parseForwardAddress } from "../../core/model/net/forward-address.ts";
import type { TunnelRequest } from "../../core/model/tunnel.ts";
import { splice } from "../../core/platform/splice.ts";
import type { TunnelStream } from "../../core/remote/tunnel-stream.ts";
import type { PortPool } from "../engines/ports.ts";

const CONNECT_MS_MAX = 10_000;

export interface ForwardRules {
  nodeName: string;
  /** Each is `host:port`, as `normalForwardAddress` spells it. */
  allowedForwards: readonly string[];
  ports: Pick<PortPool, "hostOf">;
}

type Request = Extract<TunnelRequest, { address: string }>;

/** Joins the tunnel to a TCP connection. @throws if that is not allowed, or can't be made. */
export async function forward(
  tunnel: TunnelStream,
  { kind, address, isCheck }: Request,
  rules: ForwardRules,
): Promise<void> {
  const asked = parseForwardAddress(address);
  const destination = kind === "forward" ? listed(asked, rules) : taskPort(asked.port, rules);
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

function listed(
  destination: Destination,
  { nodeName, allowedForwards }: ForwardRules,
): Destination {
  const address = authorityOf(destination);
  if (allowedForwards.includes(address)) return destination;
  const others = allowedForwards.length > 0 ? ` It allows ${allowedForwards.join(", ")}.` : "";
  throw new DunlinError(
    "Forbidden",
    `${nodeName} does not allow forwarding to ${address}`,
    `Its agent needs --allow-forward ${address}.${others}`,
  );
}

/**
 * The owner has allowed such a port with `--allow-network`. The host is the task's own, since on
 * another of the device's addresses the same number may belong to one of the owner's programs.
 */
function taskPort(port: number, { nodeName, ports }: ForwardRules): Destination {
  const host = ports.hostOf(port);
  if (host !== undefined) return { host, port };
  throw new DunlinError(
    "ServiceUnavailable",
    `No task on ${nodeName} has the port ${port}`,
    "The task may be restarting. Try again.",
  );
}
