import { createServer as createHttpServer, type RequestListener } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { isIPv6 } from "node:net";
import { join } from "node:path";
import { getRequestListener } from "@hono/node-server";
import type { Hono } from "hono";
import { DunlinError, invalid, messageOf } from "../core/model/errors.ts";
import type { Plan } from "../core/model/evaluation.ts";
import { Cleanup } from "../core/platform/cleanup.ts";
import { makePrivateDirectory } from "../core/platform/files.ts";
import { openLevelStore } from "../core/platform/level-store.ts";
import type { Logger } from "../core/platform/logger.ts";
import type { Platform } from "../core/platform/platform.ts";
import type { Endpoints } from "../core/protocol/enrolment.ts";
import { createApi } from "./api/app.ts";
import type { Env } from "./api/context.ts";
import { isLoopback } from "./api/loopback-guard.ts";
import { ResultLinks } from "./api/result-links.ts";
import { createAgentApi } from "./fleet/agent-api.ts";
import { openAuthority } from "./fleet/authority.ts";
import { createBroker } from "./fleet/broker.ts";
import { Enrolment } from "./fleet/enrolment.ts";
import { errorResponse } from "./http/errors.ts";
import { listen } from "./http/listen.ts";
import { type Orchestrator, startOrchestrator } from "./orchestrator.ts";
import { type BlobStore, DiskBlobStore } from "./state/blob-store.ts";

const LOOPBACK = "127.0.0.1";

/** Cuts an agent's connection on which nothing moves. A slow transfer may take as long as it needs. */
const AGENT_IDLE_MS_MAX = 120_000;

export interface ServerOptions extends Platform {
  directory: string;
  apiHost: string;
  /** For each port, 0 takes any free one. */
  apiPort: number;
  mqttPort: number;
  httpsPort: number;
  /** The address by which devices reach this machine. Without one, every port stays on loopback. */
  advertise?: string;
  /** API requests wait for this, so that a job can't arrive before a built-in agent does. */
  ready?: Promise<unknown>;
}

export interface OrchestratorServer {
  apiUrl: string;
  /** For an agent on this machine. */
  loopback: Endpoints;
  enrolment: Enrolment;
  close(): Promise<void>;
}

/** Runs the orchestrator on a data directory, with its broker and its three ports. */
export function serveOrchestrator(options: ServerOptions): Promise<OrchestratorServer> {
  const { directory, apiHost, advertise, clock, random, logger } = options;
  return Cleanup.build(async (cleanup) => {
    if (!isLoopback(apiHost)) {
      throw invalid(
        `The API has no tokens, so it listens only on loopback, not on ${apiHost}`,
        "Reach it from elsewhere through a tunnel: ssh -L 1234:127.0.0.1:1234 HOST",
      );
    }
    await makePrivateDirectory(directory);
    const store = cleanup.add(await openLevelStore(join(directory, "store")));
    const authority = await openAuthority(directory);
    const blobs = await DiskBlobStore.open(directory);

    const isMember = (keyId: string): boolean =>
      orchestrator.writer.state.nodeWithKey(keyId)?.membership === "APPROVED";
    const broker = cleanup.add(await createBroker(authority, isMember));
    const orchestrator: Orchestrator = cleanup.add(
      await startOrchestrator({ clock, random, logger, store, dial: broker.dial }),
    );
    orchestrator.writer.onCommit((plans) => discardLiveLogs(plans, blobs, logger));

    const fleetPorts = { mqtt: 0, https: 0 };
    const endpointsAt = (host: string): Endpoints => ({
      httpsUrl: urlOf("https", host, fleetPorts.https),
      brokerUrl: urlOf("mqtts", host, fleetPorts.mqtt),
    });
    const enrolment = new Enrolment(orchestrator.writer, authority, () =>
      endpointsAt(advertise ?? LOOPBACK),
    );
    const links = new ResultLinks(authority.urlSecret, orchestrator.now);

    const api = listenerFor(createApi({ ...orchestrator, blobs, enrolment, links }), logger);
    const agentApi = listenerFor(
      createAgentApi({ orchestrator, authority, enrolment, blobs }),
      logger,
    );
    const http = createHttpServer((request, response) => {
      Promise.resolve(options.ready).then(
        () => api(request, response),
        () => response.destroy(),
      );
    });
    // Enrolment comes before a node has a certificate, so each route checks for one itself.
    const tls = { ...authority.serverTls, rejectUnauthorized: false, requestTimeout: 0 };
    const https = createHttpsServer(tls, agentApi).setTimeout(AGENT_IDLE_MS_MAX);

    const host = advertise === undefined ? LOOPBACK : undefined;
    const bound = {
      host: apiHost.replace(/^\[|\]$/g, ""),
      port: options.apiPort,
      flag: "--api-port",
    };
    const apiPort = cleanup.add(await listen(http, bound)).port;
    fleetPorts.mqtt = cleanup.add(
      await listen(broker.server, { host, port: options.mqttPort, flag: "--mqtt-port" }),
    ).port;
    fleetPorts.https = cleanup.add(
      await listen(https, { host, port: options.httpsPort, flag: "--https-port" }),
    ).port;

    return { apiUrl: urlOf("http", apiHost, apiPort), loopback: endpointsAt(LOOPBACK), enrolment };
  });
}

function listenerFor(app: Hono<Env>, logger: Logger): RequestListener {
  return getRequestListener(app.fetch as Parameters<typeof getRequestListener>[0], {
    overrideGlobalObjects: false,
    errorHandler: (error) =>
      errorResponse(
        new DunlinError("BadRequest", messageOf(error), "Check the URL and the Host header."),
        logger,
      ),
  });
}

function urlOf(scheme: string, host: string, port: number): string {
  return `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/** What a node sent while a task ran is of no more use once the whole log is recorded. */
function discardLiveLogs(plans: readonly Plan[], blobs: BlobStore, logger: Logger): void {
  for (const { id: executionId, jobId, run: lastRun, output } of plans.flatMap(
    (plan) => plan.executions,
  )) {
    for (let run = 1; output && run <= lastRun; run++) {
      blobs.discard({ jobId, executionId, run, kind: "log" }).catch((error: unknown) => {
        logger.warn({ executionId, error: messageOf(error) }, "Could not remove a live log");
      });
    }
  }
}
