import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { type AddressInfo, isIPv6, type Server } from "node:net";
import { join } from "node:path";
import type { S3Location } from "../core/model/storage.ts";
import { Cleanup } from "../core/platform/cleanup.ts";
import { makePrivateDirectory } from "../core/platform/files.ts";
import { openLevelStore } from "../core/platform/level-store.ts";
import type { Platform } from "../core/platform/platform.ts";
import { deferred } from "../core/platform/promises.ts";
import type { Endpoints } from "../core/protocol/enrolment.ts";
import type { S3Account } from "../core/remote/s3/account.ts";
import { createApi } from "./api/app.ts";
import { requireLoopback } from "./api/loopback-guard.ts";
import { ResultLinks } from "./api/result-links.ts";
import { createAgentApi } from "./fleet/agent-api.ts";
import { openAuthority } from "./fleet/authority.ts";
import { createBroker } from "./fleet/broker.ts";
import { Enrolment } from "./fleet/enrolment.ts";
import { listen, listenerFor } from "./http/listen.ts";
import { startOrchestrator } from "./orchestrator.ts";
import { ResultStorage } from "./result-storage.ts";
import { DiskBlobStore } from "./state/blob-store.ts";
import { discardSpentUploads } from "./state/spent-uploads.ts";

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
  s3?: S3Account;
  /** For the publisher `s3managed`. */
  resultsBucket?: S3Location;
  /** API requests wait for this, so that a job can't arrive before a built-in agent does. */
  ready?: Promise<void>;
}

export interface OrchestratorServer {
  apiUrl: string;
  /** For an agent on this machine. */
  loopback: Endpoints;
  caFingerprint: string;
  enrolment: Enrolment;
  close(): Promise<void>;
}

/** Runs the orchestrator on a data directory, with its broker and its three ports. */
export function serveOrchestrator(options: ServerOptions): Promise<OrchestratorServer> {
  const { directory, advertise, ready = Promise.resolve(), clock, random, logger } = options;
  return Cleanup.build(async (cleanup) => {
    const apiHost = requireLoopback(options.apiHost);
    const storage = new ResultStorage(options.s3, options.resultsBucket);
    await makePrivateDirectory(directory);
    const store = cleanup.add(await openLevelStore(join(directory, "store")));
    const authority = await openAuthority(directory);
    const blobs = await DiskBlobStore.open(directory);

    const isMember = (keyId: string): boolean => writer.state.member(keyId) !== undefined;
    const broker = cleanup.add(await createBroker(authority, isMember));
    const orchestrator = await startOrchestrator({
      clock,
      random,
      logger,
      store,
      dial: broker.dial,
    });
    const { writer, now } = cleanup.add(orchestrator);
    writer.onCommit(({ plans }) => discardSpentUploads(plans, blobs, logger));

    const fleetHost = advertise === undefined ? LOOPBACK : undefined;
    // Enrolment comes before a node has a certificate, so each route checks for one itself.
    const tls = { ...authority.serverTls, rejectUnauthorized: false, requestTimeout: 0 };
    const https = createHttpsServer(tls).setTimeout(AGENT_IDLE_MS_MAX);
    const http = createHttpServer();

    const endpointsAt = (host: string): Endpoints => ({
      httpsUrl: urlOf("https", host, https),
      brokerUrl: urlOf("mqtts", host, broker.server),
    });
    const enrolment = new Enrolment(writer, authority, () => endpointsAt(advertise ?? LOOPBACK));
    const links = new ResultLinks(authority.urlSecret, now, storage);
    const api = listenerFor(
      createApi({ ...orchestrator, blobs, enrolment, links, storage }),
      logger,
    );
    const agentApi = createAgentApi({ orchestrator, authority, enrolment, blobs, storage });
    https.on("request", listenerFor(agentApi, logger));

    const listening = deferred();
    const mayServe = Promise.all([listening.promise, ready]);
    http.on("request", (request, response) => void mayServe.then(() => api(request, response)));
    cleanup.add(await listen(http, { host: apiHost, port: options.apiPort, flag: "--api-port" }));
    cleanup.add(
      await listen(broker.server, { host: fleetHost, port: options.mqttPort, flag: "--mqtt-port" }),
    );
    cleanup.add(
      await listen(https, { host: fleetHost, port: options.httpsPort, flag: "--https-port" }),
    );
    listening.resolve();

    return {
      apiUrl: urlOf("http", apiHost, http),
      loopback: endpointsAt(LOOPBACK),
      caFingerprint: authority.caFingerprint,
      enrolment,
    };
  });
}

function urlOf(scheme: string, host: string, server: Server): string {
  const { port } = server.address() as AddressInfo;
  return `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}
