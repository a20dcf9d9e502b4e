import { Agent } from "node:https";
import { connect, createServer, type Socket } from "node:net";
import { DunlinError, messageOf } from "../core/base/errors.ts";
import { Cleanup } from "../core/platform/cleanup.ts";
import { Alarm } from "../core/platform/clock.ts";
import { SERVER_NAME } from "../core/protocol/enrolment.ts";
import type { TlsCredentials } from "../core/protocol/keys.ts";
import { destinationOf } from "../core/remote/http.ts";
import { refuse } from "./http/errors.ts";
import { forward, splice } from "./http/forwarding.ts";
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
import type { Ports, ServerOptions } from "./server-options.ts";
import { type Leadership, notePresence, readLeadership } from "./storage/postgres/lease.ts";
import type { SharedStorage } from "./storage/shared.ts";

const LOOK_MS = 500;
const LOOKS_PER_PRESENCE = 7200;

export interface Standby {
  apiUrl: string;
  ports: Ports;
  close(): Promise<void>;
}

/** Passes users and agents on to the leader, and calls `onVacancy` once its lease has run out. */
export function standBy(
  options: ServerOptions,
  home: SharedStorage,
  onVacancy: () => void,
): Promise<Standby> {
  const { advertise, apiTls, clock, logger } = options;
  return Cleanup.build(async (cleanup) => {
    const way = cleanup.add(new WayToLeader(await home.authority.issueToOrchestrator()));
    // Without the database it answers 503, and looks again.
    await readLeadership(home.leases).then(
      (leadership) => way.follow(leadership),
      () => {},
    );

    const http = createApiServer(apiTls, clock).on("request", (request, response) => {
      const onFailure = (): void => void refuse(response, noLeader(), logger);
      const { url: leader, agent } = way;
      // A supervisor asks whether this process lives, not whether the leader does.
      if (request.url === "/healthz")
        response.writeHead(200, { "Content-Type": "application/json" }).end('{"Status":"OK"}');
      else if (!leader) onFailure();
      else
        void forward(request, response, {
          leader,
          agent,
          scheme: apiTls ? "https" : "http",
          tellsAddress: options.apiAuth !== "all",
          onFailure,
        });
    });
    treatUpgradesAsRequests(http);
    // Not ended here, so that the leader sees each node's own certificate.
    const agents = createServer();
    const budget = new PortBudget(FLEET_PORT, clock);
    budget.limitConnections(agents);
    agents.on("connection", (socket) => {
      if (socket.destroyed) return;
      budget.handOver(socket);
      way.pass(socket, ownUrl());
    });
    const ownUrl = (): string => urlOf("https", advertise ?? LOOPBACK, agents);
    cleanup.add(await listenForUsers(http, options));
    cleanup.add(
      await listen(agents, {
        host: bindingFor(advertise),
        port: options.httpsPort,
        flag: "--https-port",
      }),
    );

    const next = new Alarm(clock);
    let [looks, isClosed] = [0, false];
    async function look(): Promise<void> {
      try {
        if (looks % LOOKS_PER_PRESENCE === 0) await notePresence(home.leases, ownUrl());
        looks++;
        const leadership = await readLeadership(home.leases);
        if (isClosed) return;
        way.follow(leadership);
        if (leadership.isVacant) return onVacancy();
      } catch (error) {
        logger.warn({ error: messageOf(error) }, "Could not read the lease");
      }
      if (!isClosed) next.set(LOOK_MS, look);
    }
    next.set(0, look);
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

/** The connections to the leader. They are cut when its term ends, since a frozen one would hold them for ever. */
class WayToLeader {
  url: URL | undefined;
  readonly agent: Agent;
  readonly #passed = new Set<Socket>();
  #holder: string | null = null;

  constructor(credentials: TlsCredentials) {
    this.agent = new Agent({ ...credentials, servername: SERVER_NAME, keepAlive: true });
  }

  follow({ isVacant, url, holder }: Leadership): void {
    if (isVacant || holder !== this.#holder) this.close();
    this.#holder = holder;
    this.url = url && !isVacant ? new URL(url) : undefined;
  }

  pass(socket: Socket, ownUrl: string): void {
    // As after a crash and a quick restart. Each connection would come back here, and open another.
    if (!this.url || this.url.href === new URL(ownUrl).href) return void socket.destroy();
    const onward = connect({ ...destinationOf(this.url), noDelay: true });
    this.#passed.add(onward.once("close", () => this.#passed.delete(onward)));
    splice(socket.setNoDelay(), onward);
  }

  close(): void {
    this.agent.destroy();
    for (const socket of this.#passed) socket.destroy();
  }
}

function noLeader(): DunlinError {
  return new DunlinError(
    "ServiceUnavailable",
    "This standby can't reach a leader just now",
    "Try again shortly. If it lasts, check that it can reach the database and the leader's --advertise address.",
  );
}
