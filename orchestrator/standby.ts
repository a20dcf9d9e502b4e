import { Agent } from "node:https";
import { connect, createServer, type Socket } from "node:net";
import { DunlinError, messageOf } from "../core/base/errors.ts";
import { Cleanup } from "../core/platform/cleanup.ts";
import { Alarm } from "../core/platform/clock.ts";
import { splice } from "../core/platform/splice.ts";
import { SERVER_NAME } from "../core/protocol/enrolment.ts";
import type { TlsCredentials } from "../core/protocol/keys.ts";
import { destinationOf } from "../core/remote/http.ts";
import { refuse } from "./http/errors.ts";
import { forward } from "./http/forwarding.ts";
import { listen } from "./http/listen.ts";
import { FLEET_PORT, PortBudget } from "./http/port-budget.ts";
import {
  apiUrlOf,
  bindingFor,
  createApiServer,
  LOOPBACK,
  listenForUsers,
  portOf,
  urlOf,
} from "./http/ports.ts";
import { treatUpgradesAsRequests } from "./http/websocket-upgrade.ts";
import type { Listening, ServerOptions } from "./server-options.ts";
import { type Leadership, readLeadership, registerOrchestrator } from "./storage/postgres/lease.ts";
import type { SharedStorage } from "./storage/shared.ts";

const POLL_MS = 500;
const POLLS_PER_REGISTRATION = 7200;

/** Forwards users and agents to the leader, and calls `onVacancy` once the leader's lease has expired. */
export function standBy(
  options: ServerOptions,
  shared: SharedStorage,
  onVacancy: () => void,
): Promise<Listening> {
  const { advertise, apiTls, clock, logger } = options;
  return Cleanup.build(async (cleanup) => {
    const leaderLink = cleanup.add(new LeaderLink(await shared.authority.issueToOrchestrator()));
    // If the database is down, the standby answers 503 until a later poll succeeds.
    await readLeadership(shared.leases).then(
      (leadership) => leaderLink.follow(leadership),
      () => {},
    );

    const http = createApiServer(apiTls, clock).on("request", (request, response) => {
      const onFailure = (): void => void refuse(response, noLeader(), logger);
      const { url: leader, agent } = leaderLink;
      // A health check asks about this process, not about the leader.
      if (request.url === "/healthz")
        response.writeHead(200, { "Content-Type": "application/json" }).end('{"Status":"OK"}');
      else if (!leader) onFailure();
      else
        void forward(request, response, {
          leader,
          agent,
          scheme: apiTls ? "https" : "http",
          forwardsAddress: options.apiAuth !== "all",
          onFailure,
        });
    });
    treatUpgradesAsRequests(http);
    // TLS is not terminated here, so that the leader sees each node's own certificate.
    const agents = createServer();
    const budget = new PortBudget(FLEET_PORT, clock);
    budget.limitConnections(agents);
    agents.on("connection", (socket) => {
      if (socket.destroyed) return;
      budget.handOver(socket);
      leaderLink.forward(socket, ownUrl());
    });
    const ownUrl = (): string => urlOf("https", advertise ?? LOOPBACK, agents);
    cleanup.add(await listenForUsers(http, options));
    const host = bindingFor(advertise);
    cleanup.add(await listen(agents, { host, port: options.httpsPort, flag: "--https-port" }));

    const next = new Alarm(clock);
    let [polls, isClosed] = [0, false];
    async function poll(): Promise<void> {
      try {
        if (polls % POLLS_PER_REGISTRATION === 0)
          await registerOrchestrator(shared.leases, ownUrl());
        polls++;
        const leadership = await readLeadership(shared.leases);
        if (isClosed) return;
        leaderLink.follow(leadership);
        if (leadership.isVacant) return onVacancy();
      } catch (error) {
        logger.warn({ error: messageOf(error) }, "Could not read the lease");
      }
      if (!isClosed) next.set(POLL_MS, poll);
    }
    next.set(0, poll);
    cleanup.add({
      close() {
        isClosed = true;
        next.clear();
      },
    });
    return {
      apiUrl: apiUrlOf(options, http),
      ports: { apiPort: portOf(http), httpsPort: portOf(agents), mqttPort: options.mqttPort },
    };
  });
}

/** The connections to the leader. They are closed when its term ends, because a frozen leader never would. */
class LeaderLink {
  url: URL | undefined;
  readonly agent: Agent;
  readonly #forwarded = new Set<Socket>();
  #holder: string | null = null;

  constructor(credentials: TlsCredentials) {
    this.agent = new Agent({ ...credentials, servername: SERVER_NAME, keepAlive: true });
  }

  follow({ isVacant, url, holder }: Leadership): void {
    if (isVacant || holder !== this.#holder) this.close();
    this.#holder = holder;
    this.url = url && !isVacant ? new URL(url) : undefined;
  }

  forward(socket: Socket, ownUrl: string): void {
    // After a crash and a quick restart, the lease may name this process. Forwarding would then loop.
    if (!this.url || this.url.href === new URL(ownUrl).href) return void socket.destroy();
    const onward = connect({ ...destinationOf(this.url), noDelay: true });
    this.#forwarded.add(onward.once("close", () => this.#forwarded.delete(onward)));
    splice(socket.setNoDelay(), onward);
  }

  close(): void {
    this.agent.destroy();
    for (const socket of this.#forwarded) socket.destroy();
  }
}

function noLeader(): DunlinError {
  return new DunlinError(
    "ServiceUnavailable",
    "This standby can't reach a leader just now",
    "Try again shortly. If it lasts, check that it can reach the database and the leader's --advertise address.",
  );
}
