import { Agent, type AgentOptions, type RequestOptions } from "node:https";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import {
  type ConnectionOptions,
  connect,
  createSecureContext,
  rootCertificates,
  type SecureContext,
} from "node:tls";
import type { Destination } from "../model/net/domains.ts";
import { ProxyRules, type ProxySettings } from "./proxy-rules.ts";
import { openTunnel } from "./tunnel.ts";

const IDLE_MS_MAX = 5000;

export type Agents = Record<"direct" | "tunnelling", Agent>;

/** A site's proxy, and the CAs that it trusts beside the public ones. */
export class Outbound extends ProxyRules {
  /** Options for TLS with any server outside the fleet. */
  readonly trust: { secureContext?: SecureContext };
  /** The CAs of `trust`, for a connection that needs its own context. Absent for the public ones. */
  readonly cas: string[] | undefined;
  /** HTTPS agents. `direct` receives resolved addresses, which NO_PROXY's host rules can't match. */
  readonly agents: Agents;

  constructor(proxies: ProxySettings, extraCas: string[] = []) {
    super(proxies);
    const ca = extraCas.length > 0 ? [...rootCertificates, ...extraCas] : undefined;
    this.cas = ca;
    this.trust = ca ? { secureContext: createSecureContext({ ca }) } : {};
    this.agents = this.agentsWith(this.trust);
  }

  /** Makes agents with their own connections, such as for a job that names the CAs to trust. */
  agentsWith(trust: Pick<AgentOptions, "secureContext" | "ca">): Agents {
    const pooling = { ...trust, keepAlive: true, timeout: IDLE_MS_MAX };
    return { direct: new Agent(pooling), tunnelling: this.newAgent(pooling) };
  }

  /** Returns nothing for a host that is to be dialled directly. */
  tunnelTo(destination: Destination, signal?: AbortSignal): Promise<Socket> | undefined {
    const proxy = this.proxyFor(destination);
    return proxy && openTunnel(proxy, destination, { ...this.trust, signal });
  }

  /** Makes an HTTPS agent that tunnels wherever the proxy rules require. */
  newAgent(options: AgentOptions): Agent {
    return new TunnellingAgent(options, this);
  }
}

class TunnellingAgent extends Agent {
  readonly #outbound: Outbound;

  constructor(options: AgentOptions, outbound: Outbound) {
    super(options);
    this.#outbound = outbound;
  }

  override createConnection(
    options: RequestOptions,
    done: (error: Error | null, socket: Duplex) => void,
  ): Duplex | null | undefined {
    const tunnel = this.#outbound.tunnelTo({
      host: options.host ?? "",
      port: Number(options.port),
    });
    if (!tunnel) return super.createConnection(options, done);
    tunnel
      .then((socket) => connect({ ...(options as ConnectionOptions), socket }))
      .then((socket) => done(null, socket), done as (error: Error) => void);
    return undefined;
  }
}

export const DIRECT: Outbound = new Outbound({ bypass: [] });
