import { realpath } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import type { Vitals } from "../core/model/node.ts";
import type { Labels } from "../core/model/selectors.ts";
import { Cleanup } from "../core/platform/cleanup.ts";
import { makePrivateDirectory } from "../core/platform/files.ts";
import { openLevelStore } from "../core/platform/level-store.ts";
import type { Platform } from "../core/platform/platform.ts";
import type { Endpoints } from "../core/protocol/enrolment.ts";
import { mqttDialer } from "../core/protocol/mqtt-transport.ts";
import { type Agent, startAgent } from "./agent.ts";
import { type PolicySettings, policiesFor } from "./bidding/policies.ts";
import { openCapabilities } from "./capabilities.ts";
import { type CapacityCaps, fingerprint } from "./fingerprint/node-info.ts";
import { SystemFiles } from "./fingerprint/system-files.ts";
import { type HealthLimits, readVitals } from "./fingerprint/vitals.ts";
import { HttpsBlobClient } from "./link/blob-client.ts";
import { HttpsClient } from "./link/https-client.ts";
import { type IdentityOptions, loadIdentity } from "./link/identity.ts";
import { PathPolicy } from "./sources/path-policy.ts";

export interface DeviceOptions
  extends Platform,
    CapacityCaps,
    HealthLimits,
    PolicySettings,
    Pick<IdentityOptions, "joinToken" | "caFingerprint" | "signal"> {
  directory: string;
  /** No job may mount this, since it holds keys. It is the directory, or one above it. */
  secretsDirectory: string;
  name?: string;
  labels: Labels;
  /** Each is `PATH` or `PATH:rw`. */
  allowedPaths: string[];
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
    const capabilities = await openCapabilities({ ...options, directory, policy, cleanup });
    const { engines, sources, publishers } = capabilities;

    const files = new SystemFiles();
    const offer = {
      labels: options.labels,
      engines: Object.keys(engines),
      sources: Object.keys(sources),
      publishers: Object.keys(publishers),
      allowedPaths: policy.describe(),
    };
    const readInfo = await fingerprint(files, directory, offer, options);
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
    let agent: Agent | undefined;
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
      policies: policiesFor(options, clock, readOwnVitals),
      workDirectory: join(directory, "work"),
      blobs: new HttpsBlobClient(https, platform, () => agent?.isLinked() ?? false),
    });
    return { name, connected: cleanup.add(agent).connected };
  });
}

/** Every Pi is `raspberrypi`, so the host's name alone won't do. */
function defaultName(keyId: string): string {
  const host = hostname()
    .replace(/\..*|[^\w-]/g, "")
    .replace(/^[_-]+/, "")
    .slice(0, 48);
  return `${host || "node"}-${keyId.slice(0, 6)}`;
}
