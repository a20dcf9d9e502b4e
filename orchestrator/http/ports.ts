import { createServer as createHttpServer, type Server as HttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { type AddressInfo, isIPv6, type Server } from "node:net";
import { invalid, messageOf } from "../../core/base/errors.ts";
import { bareHost, isLoopback } from "../../core/base/hosts.ts";
import { Cleanup, type Closable } from "../../core/platform/cleanup.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { announceLocalApi } from "../../core/platform/local-api.ts";
import { listen, portRefusal } from "./listen.ts";
import { API_PORT, PortBudget } from "./port-budget.ts";
import { ONLY_WEBSOCKETS } from "./websocket-upgrade.ts";

export const LOOPBACK = "127.0.0.1";

/** With Node's 5 s, a busy orchestrator would often close a connection on which a request is waiting. */
const KEEP_ALIVE_MS = 30_000;

export interface ApiListener {
  apiHost: string;
  apiPort: number;
  /** Which calls need a token: those from other machines, or all. */
  apiAuth?: "remote" | "all";
  /** The certificate and key, in PEM. Without them the API is plain HTTP. */
  apiTls?: { cert: string; key: string };
}

export function apiHostOf({ apiHost }: ApiListener): string {
  return bareHost(apiHost.toLowerCase());
}

export function apiUrlOf(options: ApiListener, server: Server): string {
  const host = apiHostOf(options);
  return urlOf(options.apiTls ? "https" : "http", isWildcard(host) ? LOOPBACK : host, server);
}

export function createApiServer(tls: ApiListener["apiTls"], clock: Clock): HttpServer {
  const server = createPlainOrSecure(tls);
  const budget = new PortBudget(API_PORT, clock);
  budget.limitConnections(server);
  budget.limitRequests(server);
  return server;
}

function createPlainOrSecure(tls: ApiListener["apiTls"]): HttpServer {
  // The port's budget enforces the deadlines. Node's own timeout would abort a slow upload.
  const settings = { ...ONLY_WEBSOCKETS, requestTimeout: 0, keepAliveTimeout: KEEP_ALIVE_MS };
  if (!tls) return createHttpServer(settings);
  try {
    return createHttpsServer({ ...settings, ...tls });
  } catch (error) {
    throw invalid(
      `--api-cert and --api-key are not a certificate and its key: ${messageOf(error)}`,
      "Give both in PEM, the key without a passphrase.",
    );
  }
}

/** Whether a caller on this machine can reach the API, and needs no token. */
export function isOpenToLocals(options: ApiListener): boolean {
  const host = apiHostOf(options);
  return options.apiAuth !== "all" && (isLoopback(host) || isWildcard(host));
}

/** Opens the API's port. If local calls need no token, local agents are told to block jobs from the port. */
export function listenForUsers(server: HttpServer, options: ApiListener): Promise<Closable> {
  const [host, flag] = [apiHostOf(options), "--api-port"];
  return Cleanup.build(async (cleanup) => {
    const announce = async (port: number): Promise<void> => {
      if (!isOpenToLocals(options)) return;
      const announcement = await announceLocalApi(host, port).catch((error: unknown) => {
        throw portRefusal(error, port, flag);
      });
      cleanup.add(announcement);
    };
    // A fixed port is announced before it opens, because a job could know it in advance.
    if (options.apiPort !== 0) await announce(options.apiPort);
    cleanup.add(await listen(server, { host, port: options.apiPort, flag }));
    if (options.apiPort === 0) await announce(portOf(server));
    return {};
  });
}

/** The address to listen on: every interface, unless the advertised address is loopback. */
export function bindingFor(advertise = LOOPBACK): string | undefined {
  return advertise === "localhost" || advertise === LOOPBACK ? LOOPBACK : undefined;
}

function isWildcard(host: string): boolean {
  return host === "0.0.0.0" || host === "::";
}

export function portOf(server: Server): number {
  return (server.address() as AddressInfo).port;
}

export function urlOf(scheme: string, host: string, server: Server): string {
  return `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${portOf(server)}`;
}
