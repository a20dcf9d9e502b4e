import { realpath, statfs } from "node:fs/promises";
import { hostname } from "node:os";
import { join } from "node:path";
import { messageOf } from "../core/base/errors.ts";
import { GiB } from "../core/base/units.ts";
import type { NetworkReach } from "../core/model/net/network.ts";
import { type NodeInfo, SERIAL_IN_NAME, type Vitals } from "../core/model/node.ts";
import type { Labels } from "../core/model/selectors.ts";
import { Cleanup } from "../core/platform/cleanup.ts";
import { keyFor } from "../core/platform/encryption.ts";
import { makePrivateDirectory } from "../core/platform/files.ts";
import { newTag } from "../core/platform/ids.ts";
import type { Platform } from "../core/platform/platform.ts";
import { deferred, whenAborted } from "../core/platform/promises.ts";
import { retry } from "../core/platform/retry.ts";
import { formatOf } from "../core/platform/store.ts";
import { mqttDialer } from "../core/protocol/mqtt-transport.ts";
import { type Agent, startAgent } from "./agent.ts";
import { type PolicySettings, policiesFor, withinBudget } from "./bidding/policies.ts";
import { CallbackServer } from "./bidding/probes/callback-server.ts";
import { hasProbes, type ProbeSettings, probePolicy } from "./bidding/probes/probe-policy.ts";
import { type CapabilitySettings, openCapabilities, usableOf } from "./capabilities.ts";
import { sharedCheckUp } from "./debugging/check-up.ts";
import type { RecentLog } from "./debugging/recent-log.ts";
import { DiskKeeper } from "./disk/disk-keeper.ts";
import { openOrReplace } from "./disk/open-store.ts";
import { queueDiskIn } from "./disk/queue-disk.ts";
import { IdleCollector } from "./executions/idle-collector.ts";
import { ownAddresses } from "./fingerprint/addresses.ts";
import { readBoardId, readBootId } from "./fingerprint/board.ts";
import { type CapacityCaps, fingerprint, type Offer } from "./fingerprint/node-info.ts";
import { SystemFiles } from "./fingerprint/system-files.ts";
import { type HealthLimits, readOutsideUse, readVitals } from "./fingerprint/vitals.ts";
import { HttpsBlobClient } from "./link/blob-client.ts";
import { CheckIn } from "./link/check-in.ts";
import { type IdentityOptions, isCopy, loadIdentity } from "./link/identity.ts";
import { finishReset } from "./link/identity-files.ts";
import { type BudgetSettings, Meter } from "./link/meter.ts";
import type { Uplink } from "./link/transfer-retry.ts";
import { KeptResults } from "./publishers/kept-results.ts";
import type { VaultSettings } from "./secrets/vault.ts";
import { PathPolicy } from "./sources/path-policy.ts";
import { FORMAT_VERSION, KEPT_DIRECTORY, STORE_DIRECTORY, WORK_DIRECTORY } from "./store/layout.ts";
import type { Tunnels } from "./tunnels/tunnels.ts";
import { Upgrader, type UpgradeSettings } from "./upgrades/upgrader.ts";

const DEFAULT_STORAGE = { ratioOfDisk: 0.1, bytesMax: 10 * GiB };

const CHECK_UP_TIMEOUT_MS = 10_000;
const RESTART_BACKOFF = { firstMs: 1000, maxMs: 60_000 };

export interface DeviceOptions
  extends Platform,
    CapacityCaps,
    HealthLimits,
    PolicySettings,
    ProbeSettings,
    CapabilitySettings,
    BudgetSettings,
    Pick<VaultSettings, "hostVariables">,
    Pick<IdentityOptions, "joinToken" | "caFingerprint" | "addresses" | "signal"> {
  directory: string;
  /** Holds keys, so no job may mount it. It is `directory` or one of its ancestors. */
  secretsDirectory: string;
  name?: string;
  labels: Labels;
  /** Each is `PATH` or `PATH:rw`. */
  allowedPaths: string[];
  /** The addresses that users may forward to. Each is `host:port`. */
  allowedForwards?: string[];
  network?: NetworkReach;
  /** The address at which the other members of a gang reach this node. */
  address?: string;
  cacheBytes?: number;
  /** The disk budget for results that are kept on the node. */
  keepBytes?: number;
  /** The disk budget for the queued messages of triggers. */
  queueBytes?: number;
  /** If this is absent, the agent accepts no upgrades. */
  upgrades?: UpgradeSettings;
  /** The settings from the orchestrator, as the agent reports them. */
  settings?: NodeInfo["settings"];
  notices?: string[];
  recentLog?: RecentLog;
  /** The sockets that the operator named. The doctor reports a problem if they are missing. */
  namedDockerSockets?: string[];
}

export interface Device extends Pick<Agent, "connected" | "connectFailed" | "close"> {
  name: string;
}

/** Runs an agent on this machine: real hardware, a real store, and the network. */
export async function startDevice(options: DeviceOptions): Promise<Device> {
  const [connected, connectFailed] = [deferred(), deferred()];
  const closing = new AbortController();
  whenAborted(options.signal, () => closing.abort());
  const { signal } = closing;

  const begin = async (): Promise<Device> => {
    const started = await startWithIdentity({ ...options, signal }, restart);
    void started.connected.then(connected.resolve);
    void started.connectFailed.then(connectFailed.resolve);
    device.name = started.name;
    return started;
  };
  const shouldRetry = (error: unknown): boolean => {
    options.logger.error({ error: messageOf(error) }, "The agent could not restart");
    return true;
  };
  function restart(): void {
    current = current
      .then((started) => started?.close())
      .then(() => retry(options, { backoff: RESTART_BACKOFF, signal, shouldRetry }, begin))
      // Only closing ends the retries.
      .catch(() => undefined);
  }

  const device: Device = {
    name: "",
    connected: connected.promise,
    connectFailed: connectFailed.promise,
    async close() {
      closing.abort();
      await (await current)?.close();
    },
  };
  let current: Promise<Device | undefined> = begin();
  await current;
  return device;
}

/** Starts the agent with one name and key. `onNewIdentity` is called when either must change. */
function startWithIdentity(options: DeviceOptions, onNewIdentity: () => void): Promise<Device> {
  const { clock, random, logger, upgrades } = options;
  const platform: Platform = { clock, random, logger };
  return Cleanup.build(async (cleanup) => {
    await makePrivateDirectory(options.directory);
    const directory = await realpath(options.directory);
    const disk = cleanup.add(new DiskKeeper(directory, platform));
    const files = new SystemFiles(options.systemRoot);
    const board = await readBoardId(files);
    await finishReset(directory, options.joinToken);
    const store = cleanup.add(
      await openOrReplace(join(directory, STORE_DIRECTORY), {
        ...options,
        disk,
        checkedPrefix: "",
        async isForeign(opened) {
          const isNewer = ((await formatOf(opened)) ?? 0) > FORMAT_VERSION;
          return (
            (await isCopy(directory, board)) || (isNewer && !!upgrades?.trials.mayHaveRolledBack)
          );
        },
      }),
    );
    await upgrades?.trials
      .recover()
      .catch((error: unknown) =>
        logger.warn({ error: messageOf(error) }, "Could not tidy up after an upgrade"),
      );
    const policy = await PathPolicy.create(options.allowedPaths, options.secretsDirectory);
    for (const path of policy.missing) logger.warn({ path }, "An allowed path does not exist yet");
    let agent: Agent | undefined;
    const clockSkewMs = (): number | undefined => agent?.clockSkewMs();
    const meter = cleanup.add(await new Meter(store, clock, clockSkewMs, options).load());
    const uplink: Uplink = {
      ...platform,
      meter,
      isLinked: () => agent?.isLinked() ?? false,
      answers: async () => (await agent?.answers()) ?? false,
      clockSkewMs,
      redact: (text) => agent?.redact(text) ?? text,
    };
    const budget = await defaultStorageBytes(directory);
    const { cacheBytes = budget, keepBytes = budget, queueBytes = budget } = options;
    const kept = new KeptResults(join(directory, KEPT_DIRECTORY), keepBytes, logger);
    const capabilities = await openCapabilities(options, {
      uplink,
      directory,
      policy,
      cacheBytes,
      kept,
      store,
      disk,
      cleanup,
      nodeLabels: () => agent?.labels() ?? options.labels,
    });

    // Each start gets a new tag, because credentials may be new and missing paths are forgotten.
    let inputsTag = newTag(random);
    const readInputsTag = async (): Promise<string> => {
      for (const source of Object.values(capabilities.sources))
        if (await source.hasChanged?.()) inputsTag = newTag(random);
      return inputsTag;
    };
    const readOffer = async (): Promise<Offer> => ({
      inputsTag: await readInputsTag(),
      ...(await usableOf(capabilities)),
      labels: options.labels,
      settings: options.settings,
      notices: options.notices,
      allowedPaths: policy.describe(),
      network: options.network ?? "none",
      address:
        options.network === "all"
          ? (options.address ?? ownAddresses()[0] ?? "127.0.0.1")
          : undefined,
      ...(options.network === "all" && { hostname: hostname() }),
      holdsBids: hasProbes(options) || (options.holdBids ?? "none") !== "none",
    });
    const readInfo = await fingerprint(files, directory, readOffer, options);
    const readOwnVitals = (): Promise<Vitals> => readVitals(files, directory, options);
    const info = await readInfo();
    const identity = await loadIdentity({ ...options, directory, board, info });
    const { name, keyId } = identity.membership;
    if (options.name && options.name !== name && !options.name.includes(SERIAL_IN_NAME)) {
      logger.warn({ name, ignored: options.name }, "A node keeps the name that it enrolled with");
    }

    const onAccessLost = (): void => agent?.stopAll();
    const checkIn = cleanup.add(
      new CheckIn({ ...options, directory, identity, info, onAccessLost, onNewIdentity }),
    );
    const callbacks = hasProbes(options)
      ? cleanup.add(await CallbackServer.start(store, logger))
      : undefined;
    const probes = hasProbes(options) ? [probePolicy(options, clock)] : [];
    const blobs = new HttpsBlobClient(checkIn.https, uplink);
    const upgrader =
      upgrades &&
      cleanup.add(
        new Upgrader({
          ...upgrades,
          ...uplink,
          directory,
          ca: identity.membership.ca,
          https: checkIn.https,
          blobs,
          isBusy: () => agent?.isBusy() ?? false,
        }),
      );
    const checkUp = sharedCheckUp({
      ...options,
      directory,
      dockerSockets: options.namedDockerSockets,
      env: process.env,
      timeoutMs: CHECK_UP_TIMEOUT_MS,
    });
    let tunnels: Promise<Tunnels> | undefined;
    cleanup.add({ close: async () => (await tunnels)?.close() });
    const loadTunnels = async (): Promise<Tunnels> =>
      new (await import("./tunnels/tunnels.ts")).Tunnels({
        ...platform,
        nodeName: name,
        https: checkIn.https,
        meter,
        policy,
        hasProbes: hasProbes(options),
        allowedForwards: options.allowedForwards ?? [],
        ports: capabilities.ports,
      });
    const collector = cleanup.add(new IdleCollector(clock));
    agent = await startAgent({
      ...platform,
      ...capabilities,
      name,
      keyId,
      info,
      store,
      dial: mqttDialer(keyId, () => checkIn.broker),
      instance: checkIn.instance,
      bootId: await readBootId(files),
      upgrader,
      disconnectReason: () => (upgrades?.trials.isRestarting ? "upgrading" : "stopped"),
      debugging: { log: options.recentLog, checkUp },
      async openTunnel(tunnelId, request) {
        tunnels ??= loadTunnels();
        await (await tunnels).open(tunnelId, request);
      },
      checkIn: () => checkIn.checkIn(),
      onHttpsUrls: (urls) => void checkIn.updateHttpsUrls(urls),
      onExecutionGone: () => collector.noteWork(),
      readInfo,
      async readVitals(reserved) {
        const vitals = await readOwnVitals();
        return { ...vitals, outside: await readOutsideUse(files, vitals.load, reserved) };
      },
      policies: [withinBudget(meter), ...policiesFor(options, clock, readOwnVitals), ...probes],
      meter,
      vaultKey: keyFor("secrets on a node", identity.key),
      hostVariables: options.hostVariables,
      callbacks,
      kept,
      policy,
      queueDisk: await queueDiskIn(directory, queueBytes, { ...options, disk }),
      workDirectory: join(directory, WORK_DIRECTORY),
      blobs,
    });
    callbacks?.beginAnswering();
    upgrader?.start();
    const { connected, connectFailed } = cleanup.add(agent);
    return { name, connected, connectFailed };
  });
}

async function defaultStorageBytes(directory: string): Promise<number> {
  const { blocks, bsize } = await statfs(directory);
  return Math.min(DEFAULT_STORAGE.bytesMax, blocks * bsize * DEFAULT_STORAGE.ratioOfDisk);
}
