import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { codeOf, messageOf } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { authorityOf } from "../../core/model/net/domains.ts";
import { abortable } from "../../core/platform/promises.ts";
import { BROKER_NAME, SERVER_NAME } from "../../core/protocol/enrolment.ts";
import { destinationOf } from "../../core/remote/http.ts";
import type { Outbound } from "../../core/remote/outbound.ts";
import { ProxyError } from "../../core/remote/tunnel.ts";
import { type Finding, problem } from "./finding.ts";

const TLS_NAMES = { orchestrator: SERVER_NAME, broker: BROKER_NAME };
/** The common name of every fleet's CA. */
const FLEET_CA = /^Dunlin\b/;

export interface Route {
  outbound: Outbound;
  timeoutMs: number;
}

export interface Server extends Route {
  role: keyof typeof TLS_NAMES;
  url: string;
}

/** Opens a TCP connection as the agent would, through the proxy if there is one. */
export async function dial({ url, outbound }: Server, signal: AbortSignal): Promise<Socket> {
  const destination = destinationOf(new URL(url));
  const tunnel = outbound.tunnelTo(destination, signal);
  if (tunnel) return tunnel;
  const socket = connect(destination).on("error", () => {});
  await abortable(once(socket, "connect"), signal).catch((error: unknown) => {
    socket.destroy();
    throw error;
  });
  return socket;
}

/** Tries plain TCP before `talk`, to distinguish a network fault from a wrong server. */
export async function reach(
  server: Server,
  talk: (signal: AbortSignal) => Promise<Finding>,
): Promise<Finding> {
  const { role, url, timeoutMs } = server;
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    (await dial(server, signal)).destroy();
  } catch (error) {
    if (error instanceof ProxyError) return problem(error.message, error.failure.hint);
    return whyUnreachable(server, signal.aborted ? "ETIMEDOUT" : codeOrMessageOf(error));
  }
  try {
    return await abortable(talk(signal), signal);
  } catch (error) {
    if (signal.aborted) {
      return problem(
        `${url} takes a connection, but does not answer`,
        `See whether the ${role} hangs, or a firewall drops TLS. On a slow link, raise --timeout.`,
      );
    }
    const issuer = await issuerShownBy(server, signal).catch(() => undefined);
    if (issuer !== undefined && !FLEET_CA.test(issuer)) return inspectionProblem(server, issuer);
    return problem(
      `The server at ${url} is not this fleet's ${role} (${codeOrMessageOf(error)})`,
      "Check the address, and that no proxy on the way inspects TLS. If the fleet was set up anew, join it with a new token.",
    );
  }
}

/** Sends nothing after the handshake, so the server need not be verified. */
async function issuerShownBy(server: Server, signal: AbortSignal): Promise<string> {
  const socket = connectTls({
    socket: await dial(server, signal),
    servername: TLS_NAMES[server.role],
    rejectUnauthorized: false,
  }).on("error", () => {});
  try {
    await abortable(once(socket, "secureConnect"), signal);
    const { CN, O } = socket.getPeerCertificate().issuer;
    return String(CN ?? O ?? "");
  } finally {
    socket.destroy();
  }
}

function inspectionProblem({ url, outbound }: Server, issuer: string): Finding {
  const destination = destinationOf(new URL(url));
  const proxy = outbound.proxyFor(destination);
  const inspector = proxy ? `the proxy at ${proxy.host}` : "a proxy or a firewall on the way";
  return problem(
    `${url} shows a certificate from ${quote(issuer)}: ${inspector} inspects TLS, or that is another server's address`,
    `Exempt ${authorityOf(destination)} from inspection, or if exemptions use TLS names, exempt ${SERVER_NAME} and ${BROKER_NAME}. Trusting the proxy's CA won't do, since a node must show its own certificate.`,
  );
}

export function codeOrMessageOf(error: unknown): string {
  return codeOf(error) ?? messageOf(error);
}

function whyUnreachable({ role, url }: Server, cause: string): Finding {
  const { host, port } = destinationOf(new URL(url));
  if (cause === "ECONNREFUSED") {
    const fix = `Start the ${role}, or open port ${port} in the firewall before it.`;
    return problem(`${url} refuses connections`, fix);
  }
  if (/ENOTFOUND|EAI_/.test(cause)) {
    const fix = "Check the device's DNS servers, or add the name to /etc/hosts.";
    return problem(`The name ${host} does not resolve`, fix);
  }
  return problem(
    `${url} can't be reached (${cause})`,
    `Check the device's link and routes, and that firewalls let it out to port ${port} of ${host}. If the site has a proxy, set HTTPS_PROXY.`,
  );
}
