import { realpath, statfs } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import type { NetworkReach } from "../core/model/network.ts";
import type { Vitals } from "../core/model/node.ts";
import { GiB } from "../core/model/resources.ts";
import type { Labels } from "../core/model/selectors.ts";
import { Cleanup } from "../core/platform/cleanup.ts";
import { makePrivateDirectory } from "../core/platform/files.ts";
import { newTag } from "../core/platform/ids.ts";
import { openLevelStore } from "../core/platform/level-store.ts";
import type { Platform } from "../core/platform/platform.ts";
import type { Endpoints } from "../core/protocol/enrolment.ts";
import { mqttDialer } from "../core/protocol/mqtt-transport.ts";
import { type Agent, startAgent } from "./agent.ts";
import { type PolicySettings, policiesFor } from "./bidding/policies.ts";
import { CallbackServer } from "./bidding/probes/callback-server.ts";
import { hasProbes, type ProbeSettings, probePolicy } from "./bidding/probes/probe-policy.ts";
import { openCapabilities, type TransferSettings, usableOf } from "./capabilities.ts";
import type { DockerSettings } from "./engines/docker/docker-engine.ts";
import { type CapacityCaps, fingerprint, type Offer } from "./fingerprint/node-info.ts";
import { SystemFiles } from "./fingerprint/system-files.ts";
import { type HealthLimits, readVitals } from "./fingerprint/vitals.ts";
import { HttpsBlobClient } from "./link/blob-client.ts";
import { HttpsClient } from "./link/https-client.ts";
import { type IdentityOptions, loadIdentity } from "./link/identity.ts";
import type { Uplink } from "./link/persistence.ts";
import { KeptResults } from "./publishers/kept-results.ts";
import { PathPolicy } from "./sources/path-policy.ts";

const USUAL_STORAGE = { shareOfDisk: 0.1, bytesMax: 10 * GiB };

export interface DeviceOptions
  extends Platform,
    CapacityCaps,
    HealthLimits,
    PolicySettings,
    ProbeSettings,
    DockerSettings,
    TransferSettings,
    Pick<IdentityOptions, "joinToken" | "caFingerprint" | "signal"> {
  directory: string;
  /** No job may mount this, since it holds keys. It is the directory, or one above it. */
  secretsDirectory: string;
  name?: string;
  labels: Labels;
  /** Each is `PATH` or `PATH:rw`. */
  allowedPaths: string[];
  network?: NetworkReach;
  cacheBytes?: number;
  /** For results that wait on the node. */
  keepBytes?: number;
  /** Overrides where enrolment said that the orchestrator is. */
  endpoints?: Endpoints;
  runnerCommand?: [string, ...string[]];
}

export interface Device extends Pick<Agent, "connected" | "close"> {
  name: string;
}

/** Runs an agent on this machine: real hardware, a real store, and the network. */
export function startDevice(options: DeviceOptions): Promise<Device> {
  const { clock, random, logger } = options;
  const platform: Platform = { clock, random, logger };
  return Cleanup.build(async (cleanup) => {
    await makePrivateDirectory(options.directory);
    const directory = await realpath(options.directory);
    const store = cleanup.add(await openLevelStore(join(directory, "store")));
    const policy = await PathPolicy.create(options.allowedPaths, options.secretsDirectory);
    for (const path of policy.missing) logger.warn({ path }, "An allowed path does not exist yet");
    let agent: Agent | undefined;
    const uplink: Uplink = {
      ...platform,
      isLinked: () => agent?.isLinked() ?? false,
      answers: async () => (await agent?.answers()) ?? false,
    };
    const usualBytes = await usualStorageBytes(directory);
    const { cacheBytes = usualBytes, keepBytes = usualBytes } = options;
    const kept = new KeptResults(join(directory, "kept"), keepBytes, logger);
    const capabilities = await openCapabilities({
      ...options,
      ...uplink,
      directory,
      policy,
      cacheBytes,
      kept,
      cleanup,
    });

    const files = new SystemFiles();
    // New at each start too, since the agent may have new credentials, and has forgotten what it missed.
    let inputsTag = newTag(random);
    const readInputsTag = async (): Promise<string> => {
      for (const source of Object.values(capabilities.sources))
        if (await source.hasNews?.()) inputsTag = newTag(random);
      return inputsTag;
    };
    const readOffer = async (): Promise<Offer> => ({
      inputsTag: await readInputsTag(),
      ...(await usableOf(capabilities)),
      labels: options.labels,
      allowedPaths: policy.describe(),
      network: options.network ?? "none",
      holdsBids: hasProbes(options) || (options.holdBids ?? "none") !== "none",
    });
    const readInfo = await fingerprint(files, directory, readOffer, options);
    const readOwnVitals = (): Promise<Vitals> => readVitals(files, directory, options);
    const info = await readInfo();
    const nameFor = (keyId: string): string => options.name ?? defaultName(keyId);
    const { name, keyId, credentials, ...enrolled } = await loadIdentity({
      ...options,
      directory,
      info,
      nameFor,
    });
    if (options.name !== undefined && options.name !== name) {
      logger.warn({ name, ignored: options.name }, "A node keeps the name that it enrolled with");
    }

    const { httpsUrl, brokerUrl } = options.endpoints ?? enrolled;
    const https = cleanup.add(new HttpsClient(httpsUrl, credentials));
    const callbacks = hasProbes(options)
      ? cleanup.add(await CallbackServer.start(store, logger))
      : undefined;
    const probes = hasProbes(options) ? [probePolicy(options, name, clock)] : [];
    agent = await startAgent({
      ...platform,
      ...capabilities,
      name,
      keyId,
      info,
      store,
      dial: mqttDialer(brokerUrl, keyId, credentials),
      readInfo,
      readVitals: readOwnVitals,
      policies: [...policiesFor(options, clock, readOwnVitals), ...probes],
      callbacks,
      kept,
      workDirectory: join(directory, "work"),
      blobs: new HttpsBlobClient(https, uplink),
    });
    callbacks?.beginAnswering();
    return { name, connected: cleanup.add(agent).connected };
  });
}

async function usualStorageBytes(directory: string): Promise<number> {
  const { blocks, bsize } = await statfs(directory);
  return Math.min(USUAL_STORAGE.bytesMax, blocks * bsize * USUAL_STORAGE.shareOfDisk);
}

/** Every Pi is `raspberrypi`, so the host's name alone won't do. */
function defaultName(keyId: string): string {
  const host = hostname()
    .replace(/\..*|[^\w-]/g, "")
    .replace(/^[_-]+/, "")
    .slice(0, 48);
  return `${host || "node"}-${keyId.slice(0, 6)}`;
}
