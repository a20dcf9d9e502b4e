import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import type { TLSSocket } from "node:tls";
import { isLoopback } from "../core/base/hosts.ts";
import { Cleanup } from "../core/platform/cleanup.ts";
import { deferred } from "../core/platform/promises.ts";
import type { Endpoints } from "../core/protocol/enrolment.ts";
import { ORCHESTRATOR_ID } from "../core/protocol/topics.ts";
import type { Dial } from "../core/protocol/transport.ts";
import { ApiTokens } from "./access/api-tokens.ts";
import { NetworkedNodes } from "./access/networked-nodes.ts";
import { createApi } from "./api/app.ts";
import { ResultLinks } from "./api/framework/result-links.ts";
import { Backups } from "./backup/backups.ts";
import { FileUploads } from "./blobs/file-uploads.ts";
import type { NodeRegistry } from "./fleet/node-registry.ts";
import { createAgentApi } from "./gateway/agent-api.ts";
import { createBroker, useBrokerAt } from "./gateway/broker.ts";
import { Enrolment } from "./gateway/enrolment.ts";
import { FleetPorts } from "./gateway/fleet-ports.ts";
import { JoinTokens } from "./gateway/join-tokens.ts";
import { Peers } from "./gateway/peers.ts";
import { Tunnels } from "./gateway/tunnels.ts";
import { UploadGate } from "./gateway/upload-gate.ts";
import { refuse } from "./http/errors.ts";
import { takeForwarded } from "./http/forwarding.ts";
import { listenerFor } from "./http/listen.ts";
import {
  apiHostOf,
  apiUrlOf,
  createApiServer,
  isOpenToLocals,
  LOOPBACK,
  listenForUsers,
  portOf,
} from "./http/ports.ts";
import { ONLY_WEBSOCKETS, treatUpgradesAsRequests } from "./http/websocket-upgrade.ts";
import { Interpreters } from "./interpreters/interpreters.ts";
import { ResultStorage } from "./jobs/result-storage.ts";
import { startOrchestrator } from "./orchestrator.ts";
import { Merger } from "./query/merger.ts";
import { limitsFor } from "./retention/limits.ts";
import { Retention } from "./retention/retention.ts";
import { UndownloadedResults } from "./retention/undownloaded-results.ts";
import type { Listening, ServerOptions } from "./server-options.ts";
import type { Term } from "./storage/term.ts";
import { Bundles } from "./upgrades/bundles.ts";
import type { InstallerSource } from "./upgrades/installer.ts";

/** Idle connections are closed after this long. A slow transfer may take as long as it needs. */
const AGENT_IDLE_MS_MAX = 120_000;

export interface Leader extends Listening {
  /** The endpoints for an agent on this machine. */
  loopback: Endpoints;
  caFingerprint: string;
  joinTokens: JoinTokens;
  nodeRegistry: NodeRegistry;
  /** The file that holds a new admin token, if one had to be created. */
  firstTokenPath?: string;
  /** Stores which nodes are connected. Only for a shutdown: after a term, the store may have a new owner. */
  prepareShutdown?(): Promise<void>;
}

/** Runs the orchestrator, its broker and its ports for one term. `reopen` ends the term and starts again. */
export function lead(options: ServerOptions, term: Term, reopen: () => void): Promise<Leader> {
  const { directory, advertise, apiTls, ready, clock, logger } = options;
  return Cleanup.build(async (cleanup) => {
    const { store, blobs, budget, authority, lease, onCommit, adoptRestore } = cleanup.add(term);
    if (lease) lease.onLost = reopen;
    const storage = new ResultStorage(options.s3, options.resultsBucket);
    const http = createApiServer(apiTls, clock);

    const peers = new Peers();
    const isMember = (keyId: string): boolean => writer.state.member(keyId) !== undefined;
    const broker = cleanup.add(
      await (options.broker === undefined
        ? createBroker(authority, peers, isMember)
        : useBrokerAt(options.broker, authority)),
    );
    const orchestrator = cleanup.add(
      await startOrchestrator({
        ...options,
        store,
        dial: whileLeading(broker.dial, term),
        httpsUrls: lease && (() => lease.urls),
        evict: (keyId) => peers.evict(keyId),
        rootSecret: authority.rootSecret,
      }),
    );
    if (lease) lease.onNewUrls = orchestrator.announceUrls;
    const { writer, now, nodeRegistry, disconnections } = orchestrator;
    if (onCommit) writer.onCommit(onCommit);
    const undownloaded = new UndownloadedResults(writer, store, blobs);
    const tunnels = new Tunnels(orchestrator);
    const parts = { ...orchestrator, tunnels, store, blobs, budget, authority, undownloaded };
    const areBlobsOnDisk = !lease;
    const diskBytes = areBlobsOnDisk ? await budget.totalBytes() : Number.POSITIVE_INFINITY;
    const limits = limitsFor(options.retention ?? {}, diskBytes);
    const fileUploads = await FileUploads.open(parts);
    const retention = cleanup.add(new Retention({ ...parts, fileUploads, areBlobsOnDisk, limits }));
    const gate = new UploadGate({ ...parts, retention });

    // A node enrols before it has a certificate, so each route checks the certificate itself.
    const tls = { ...authority.serverTls, rejectUnauthorized: false, requestTimeout: 0 };
    const https = createHttpsServer({ ...tls, ...ONLY_WEBSOCKETS }).setTimeout(AGENT_IDLE_MS_MAX);
    const fleetPorts = new FleetPorts(options, https, broker.server);
    const advertised = (): Endpoints => fleetPorts.endpointsAt(advertise ?? LOOPBACK);
    const { caCertificate, caFingerprint } = authority;
    const joinTokens = new JoinTokens(writer, () => ({
      url: advertised().httpsUrl,
      caFingerprint,
    }));
    const brokerUrl = (): string => advertised().brokerUrl;
    const enrolment = new Enrolment({ ...parts, joinTokens, brokerUrl });
    const bundles = new Bundles(parts);
    const installerSource = (): InstallerSource => ({
      url: advertised().httpsUrl,
      pin: authority.serverPin,
    });
    const agentApi = listenerFor(
      createAgentApi({ ...parts, gate, enrolment, peers, storage, bundles, installerSource }),
      logger,
    );

    const apiTokens = new ApiTokens(parts);
    const firstTokenPath = isOpenToLocals(options)
      ? undefined
      : await apiTokens.ensureAdminToken(directory);
    if (!isLoopback(apiHostOf(options)) && !apiTls)
      logger.warn(
        {},
        "The API is open to the network without TLS, so its tokens travel in the clear. See --api-cert",
      );
    const backups = new Backups({ ...parts, directory, caCertificate, adoptRestore, reopen });
    const services = {
      ...orchestrator,
      blobs,
      fileUploads,
      requireSpace: async () => (lease ? undefined : budget.require(0)),
      undownloaded,
      retention,
      joinTokens,
      apiTokens,
      trustsLoopback: options.apiAuth !== "all",
      networkedNodes: new NetworkedNodes(writer),
      backups,
      bundles,
      interpreters: new Interpreters(writer, store, blobs),
      installerSource,
      merger: cleanup.add(await Merger.open({ ...options, budget })),
      links: new ResultLinks(authority.rootSecret, now, storage),
      storage,
      tunnels,
    };
    const api = listenerFor(createApi(services), logger);
    const listening = deferred();
    const mayServe = Promise.all([listening.promise, ready]);
    const serveUser = (request: IncomingMessage, response: ServerResponse): void =>
      void mayServe
        .then(() => lease?.confirm())
        .then(
          () => api(request, response),
          (error: unknown) => refuse(response, error, logger),
        );
    http.on("request", serveUser);
    https.on("request", (request, response) => {
      const isFromStandby =
        lease && peers.identify(request.socket as TLSSocket) === ORCHESTRATOR_ID;
      if (isFromStandby) serveUser(takeForwarded(request), response);
      else agentApi(request, response);
    });
    for (const server of [http, https]) treatUpgradesAsRequests(server);

    cleanup.add(await listenForUsers(http, options));
    await fleetPorts.open(cleanup);
    await lease?.announce(advertised().httpsUrl);
    listening.resolve();

    return {
      apiUrl: apiUrlOf(options, http),
      loopback: fleetPorts.endpointsAt(LOOPBACK),
      caFingerprint,
      joinTokens,
      nodeRegistry,
      firstTokenPath,
      async prepareShutdown() {
        if (lease?.isTrusted === false) return;
        // A failed write is already logged, and must not stop the process from exiting.
        await writer.write((each) => disconnections.shuttingDown(each)).catch(() => {});
      },
      ports: { apiPort: portOf(http), ...fleetPorts.numbers },
    };
  });
}

/** A deposed leader must not dial, because the broker would disconnect the new leader, which has the same ID. */
function whileLeading(dial: Dial, { lease }: Term): Dial {
  return (options) => {
    if (lease?.isTrusted !== false) return dial(options);
    queueMicrotask(() => options.onClose("its lease has not been renewed"));
    return { publish() {}, async close() {} };
  };
}
