import { join } from "node:path";
import { likelyTimeMs } from "../core/base/plausible-time.ts";
import type { NodeInfo } from "../core/model/node.ts";
import type { Cleanup } from "../core/platform/cleanup.ts";
import type { Store } from "../core/platform/store.ts";
import { DEFAULT_STALL_MS, Http } from "../core/remote/http.ts";
import { IpfsAccess, type IpfsSettings } from "../core/remote/ipfs/access.ts";
import type { Outbound } from "../core/remote/outbound.ts";
import type { S3Account } from "../core/remote/s3/account.ts";
import { SigningClock } from "../core/remote/s3/signing-clock.ts";
import { FileCache } from "./cache/file-cache.ts";
import type { DiskKeeper } from "./disk/disk-keeper.ts";
import { AddressPolicy } from "./egress/address-policy.ts";
import { DockerEngine, type DockerSettings } from "./engines/docker/docker-engine.ts";
import type { Engines } from "./engines/engine.ts";
import { filesEngine } from "./engines/files/files-engine.ts";
import { PortPool } from "./engines/ports.ts";
import { RUNNER_ENGINES } from "./engines/wasm/run-request.ts";
import { WasmEngine } from "./engines/wasm/wasm-engine.ts";
import { heldAssignments } from "./executions/held-assignments.ts";
import { retryingFor, type Uplink } from "./link/transfer-retry.ts";
import { httpPublisher } from "./publishers/http.ts";
import { ipfsPublisher } from "./publishers/ipfs.ts";
import type { KeptResults } from "./publishers/kept-results.ts";
import { localPublisher } from "./publishers/local.ts";
import { mqttPublisher } from "./publishers/mqtt.ts";
import { noopPublisher } from "./publishers/noop.ts";
import type { Publishers } from "./publishers/publisher.ts";
import { s3Publisher } from "./publishers/s3.ts";
import { s3ManagedPublisher } from "./publishers/s3-managed.ts";
import { RetainedInputs } from "./runs/retained-inputs.ts";
import { SiteBroker } from "./site/site-broker.ts";
import { Fetcher } from "./sources/fetcher.ts";
import { inlineSource } from "./sources/inline.ts";
import { localSource } from "./sources/local.ts";
import type { PathPolicy } from "./sources/path-policy.ts";
import type { Source, Sources } from "./sources/source.ts";
import { preSignedSource, urlSource } from "./sources/url.ts";
import { INPUTS_DIRECTORY, keys } from "./store/layout.ts";

const DEFAULT_UPLOAD_TIMEOUT_MS = 600_000;

export interface Capabilities {
  engines: Engines;
  sources: Sources;
  publishers: Publishers;
  addresses: AddressPolicy;
  ports: PortPool;
  outbound?: Outbound;
  disk: DiskKeeper;
  retained: RetainedInputs;
  likelyMs(): number;
  siteBroker?: SiteBroker;
}

/** What the operator configured. */
export interface CapabilitySettings extends IpfsSettings, DockerSettings {
  /** CIDR ranges that jobs may make the node reach, beside public addresses. */
  allowedAddresses?: string[];
  outbound?: Outbound;
  s3?: S3Account;
  siteBrokerUrl?: string;
  /** Each is `FILTER` or `FILTER:rw`. */
  allowedTopics?: string[];
  stallMs?: number;
  /** How long an upload may go without progress. */
  uploadPatienceMs?: number;
  runnerCommand?: [string, ...string[]];
  /** Where /proc, /sys and /dev are. */
  systemRoot?: string;
}

interface Dependencies {
  uplink: Uplink;
  directory: string;
  store: Store;
  policy: PathPolicy;
  cacheBytes: number;
  kept: KeptResults;
  disk: DiskKeeper;
  cleanup: Cleanup;
  nodeLabels(): Record<string, string>;
}

/**
 * Opens the engines, sources and publishers. To add one, add a file and a row here, and a row in
 * `core/jobfile/schema/spec-schema.ts` if its parameters should be checked at submission.
 */
export async function openCapabilities(
  settings: CapabilitySettings,
  { uplink, directory, store, policy, cacheBytes, kept, disk, cleanup, nodeLabels }: Dependencies,
): Promise<Capabilities> {
  const { clock, logger } = uplink;
  const { stallMs = DEFAULT_STALL_MS, outbound, runnerCommand } = settings;
  const likelyMs = (): number => likelyTimeMs(clock.wallMs(), uplink.clockSkewMs());
  const account: S3Account = { ...settings.s3, clock: new SigningClock(likelyMs) };
  const retained = await RetainedInputs.open(join(directory, INPUTS_DIRECTORY), store, logger);
  const cache = cleanup.add(await FileCache.open(disk.cacheDirectory, cacheBytes, uplink));
  await disk.watch(cache);
  const addresses = new AddressPolicy(settings.allowedAddresses ?? []);
  const http = { stallMs, onBytes: uplink.meter?.add, outbound };
  // `own` calls the operator's endpoints. `vetted` calls URLs from jobs, so it checks each address.
  const own = new Http(http);
  const vetted = new Http({ ...http, vet: (host, all) => addresses.vet(host, all) });
  const ipfs = new IpfsAccess(own, vetted, settings);

  // A download fails soon, because another node may do better. A result exists only on this node.
  const download = retryingFor(uplink, 2 * stallMs);
  const fetcher = new Fetcher(cache, download);
  const withRetry = retryingFor(uplink, settings.uploadPatienceMs ?? DEFAULT_UPLOAD_TIMEOUT_MS);
  const ports = new PortPool();
  const { siteBrokerUrl, allowedTopics = [] } = settings;
  const siteBroker =
    siteBrokerUrl === undefined
      ? undefined
      : cleanup.add(new SiteBroker(siteBrokerUrl, allowedTopics, outbound?.trust));
  const docker = cleanup.add(
    new DockerEngine({
      ...settings,
      ...uplink,
      directory,
      store,
      addresses,
      ports,
      withRetry: download,
      heldAssignments: () => heldAssignments(store),
    }),
  );
  await docker.start();
  const containerCores = (): number => docker.reservedCores;
  const usage = {
    wasUsed: (await store.get(keys.hasRunWasm)) === true,
    // If this write is lost, only the first job after a restart is slower.
    onFirstUse: (): void =>
      void store.commit([{ key: keys.hasRunWasm, value: true }], { sync: false }).catch(() => {}),
  };
  const wasm = cleanup.add(
    new WasmEngine({
      clock,
      logger,
      cache,
      ports,
      runnerCommand,
      containerCores,
      nodeLabels,
      usage,
    }),
  );
  const files = filesEngine({ clock, policy, nodeLabels });
  const link = { meter: uplink.meter, likelyMs };
  const local = localSource(policy);
  const inline = inlineSource(cache);
  const s3 = onFirstUse(async () =>
    (await import("./sources/s3.ts")).s3Source(fetcher, { account, own, vetted }),
  );
  const ipfsSource = onFirstUse(async () =>
    (await import("./sources/ipfs.ts")).ipfsSource(fetcher, ipfs),
  );
  const urlDownload = urlSource(fetcher, vetted, clock);
  return {
    addresses,
    ports,
    outbound,
    disk,
    retained,
    likelyMs,
    siteBroker,
    engines: {
      wasm,
      docker,
      files,
      ...Object.fromEntries(RUNNER_ENGINES.map((type) => [type, wasm])),
    },
    sources: {
      inline,
      localDirectory: local,
      local,
      urlDownload,
      s3,
      s3PreSigned: preSignedSource(urlDownload),
      ipfs: { ...ipfsSource, isUsable: () => ipfs.isUsable() },
      oci: onFirstUse(async () => (await import("./sources/oci.ts")).ociSource(fetcher, vetted)),
      job: onFirstUse(async () => {
        // Only the orchestrator signs these URLs, for its own bucket.
        const s3PreSigned = preSignedSource(urlSource(fetcher, own, clock));
        const { jobSource } = await import("./sources/job.ts");
        return jobSource({ inline, s3, s3PreSigned, ipfs: ipfsSource });
      }),
    },
    publishers: {
      local: localPublisher(kept),
      noop: noopPublisher,
      mqtt: mqttPublisher(siteBroker, { ...uplink, addresses, outbound, stallMs }),
      s3: s3Publisher({ account, own, vetted }, withRetry, link),
      http: httpPublisher({ http: vetted, addresses, withRetry, link }),
      s3managed: s3ManagedPublisher(own, withRetry),
      ...(ipfs.kubo && { ipfs: ipfsPublisher(ipfs.kubo, withRetry) }),
    },
  };
}

/** The engines, sources and publishers that work at the moment. */
export async function usableOf({
  engines,
  sources,
  publishers,
}: Capabilities): Promise<
  Pick<NodeInfo, "engines" | "sources" | "publishers" | "caveats" | "wasm">
> {
  const usable = async (table: Engines | Sources | Publishers): Promise<string[]> => {
    const answers = await Promise.all(
      Object.values(table).map((each) => each.isUsable?.() ?? true),
    );
    return Object.keys(table).filter((_, index) => answers[index]);
  };
  const working = await Promise.all([usable(engines), usable(sources), usable(publishers)]);
  const caveats = [...new Set(Object.values(engines))].flatMap((engine) => engine.caveats ?? []);
  const wasm = await engines.wasm?.wasmSupport?.();
  return { engines: working[0], sources: working[1], publishers: working[2], caveats, wasm };
}

function onFirstUse<Params>(load: () => Promise<Source<Params>>): Source<Params> {
  return {
    estimateCost: async (params, context) => (await load()).estimateCost(params, context),
    stage: async (params, context) => (await load()).stage(params, context),
  };
}
