import { once } from "node:events";
import { connect } from "node:net";
import { codeOf, messageOf } from "../../core/model/errors.ts";
import { bareHost } from "../../core/model/hosts.ts";
import { abortable } from "../../core/platform/promises.ts";
import { type Finding, problem } from "./finding.ts";

export interface Server {
  role: "orchestrator" | "broker";
  url: string;
  patienceMs: number;
}

export function addressOf(url: string): { host: string; port: number } {
  const { hostname, port } = new URL(url);
  return { host: bareHost(hostname), port: Number(port || 443) };
}

/** Tries plain TCP before `talk`, so that a network's trouble is told from the wrong server. */
export async function reach(
  server: Server,
  talk: (signal: AbortSignal) => Promise<Finding>,
): Promise<Finding> {
  const { role, url, patienceMs } = server;
  const signal = AbortSignal.timeout(patienceMs);
  const socket = connect(addressOf(url)).on("error", () => {});
  try {
    await abortable(once(socket, "connect"), signal);
  } catch (error) {
    return whyUnreachable(server, signal.aborted ? "ETIMEDOUT" : causeOf(error));
  } finally {
    socket.destroy();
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
    return problem(
      `The server at ${url} is not this fleet's ${role} (${causeOf(error)})`,
      `Check the address, and that no proxy on the way inspects TLS. If the fleet was set up anew, join it with a new token.`,
    );
  }
}

export function causeOf(error: unknown): string {
  return codeOf(error) ?? messageOf(error);
}

function whyUnreachable({ role, url }: Server, cause: string): Finding {
  const { host, port } = addressOf(url);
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
    `Check the device's link and routes, and that firewalls let it out to port ${port} of ${host}.`,
  );
}
