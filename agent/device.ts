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
import { openCapabilities, type CapabilitySettings, usableOf } from "./capabilities.ts";
import { sharedCheckUp } from "./debugging/check-up.ts";
import type { RecentLog } from "./debugging/recent-log.ts";
import { DiskKeeper } from "./disk/disk-keeper.ts";
import { queueDiskIn } from "./disk/queue-disk.ts";
import { openReservedStore } from "./disk/reserved-store.ts";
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
import { nameToAskFor } from "./link/naming.ts";
import type { Uplink } from "./link/transfer-retry.ts";
import { KeptResults } from "./publishers/kept-results.ts";
import type { VaultSettings } from "./secrets/vault.ts";
import { PathPolicy } from "./sources/path-policy.ts";
import { FORMAT_VERSION, KEPT_DIRECTORY, STORE_DIRECTORY, WORK_DIRECTORY } from "./store/layout.ts";
import { openOrReplace } from "./store/open-store.ts";
import { Upgrader, type UpgradeSettings } from "./upgrades/upgrader.ts";

const DEFAULT_STORAGE = { shareOfDisk: 0.1, bytesMax: 10 * GiB };

const CHECK_UP_PATIENCE_MS = 10_000;
const START_OVER_BACKOFF = { firstMs: 1000, maxMs: 60_000 };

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
  /** No job may mount this, since it holds keys. It is the directory, or one above it. */
  secretsDirectory: string;
  name?: string;
  labels: Labels;
  /** Each is `PATH` or `PATH:rw`. */
  allowedPaths: string[];
  network?: NetworkReach;
  /** Where the other members of a gang reach it. */
  address?: string;
  cacheBytes?: number;
  /** For results that wait on the node. */
  keepBytes?: number;
  /** For the messages of triggers. */
  queueBytes?: number;
  /** Without it, the agent takes no upgrades. */
  upgrades?: UpgradeSettings;
  /** What it tells of those that the orchestrator has set. */
  settings?: NodeInfo["settings"];
  notices?: string[];
  recentLog?: RecentLog;
  /** Those of `dockerSockets` that the owner named, and that the doctor would miss. */
  namedDockerSockets?: string[];
}

export interface Device extends Pick<Agent, "connected" | "turnedAway" | "close"> {
  name: string;
}

/** Runs an agent on this machine: real hardware, a real store, and the network. */
export async function startDevice(options: DeviceOptions): Promise<Device> {
  const [connected, turnedAway] = [deferred(), deferred()];
  const closing = new AbortController();
  whenAborted(options.signal, () => closing.abort());
  const { signal } = closing;

  const begin = async (): Promise<Device> => {
    const life = await assemble({ ...options, signal }, startOver);
    void life.connected.then(connected.resolve);
    void life.turnedAway.then(turnedAway.resolve);
    device.name = life.name;
    return life;
  };
  const shouldRetry = (error: unknown): boolean => {
    options.logger.error({ error: messageOf(error) }, "The agent could not start over");
    return true;
  };
  function startOver(): void {
    current = current
      .then((life) => life?.close())
      .then(() => retry(options, { backoff: START_OVER_BACKOFF, signal, shouldRetry }, begin))
      // Only closing ends the retries.
      .catch(() => undefined);
  }

  const device: Device = {
    name: "",
    connected: connected.promise,
    turnedAway: turnedAway.promise,
    async close() {
      closing.abort();
      await (await current)?.close();
    },
  };
  let current: Promise<Device | undefined> = begin();
  await current;
  return device;
}

/** The agent under one name and key. It calls `onNewIdentity` when either must change. */
function assemble(options: DeviceOptions, onNewIdentity: () => void): Promise<Device> {
  const { clock, random, logger, upgrades, addresses, outbound } = options;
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
        checkedPrefix: "",
        open: (path) => openReservedStore(path, disk, options),
        async isAnothers(opened) {
          const isNewer = ((await formatOf(opened)) ?? 0) > FORMAT_VERSION;
          return (
            (await isCopy(directory, board)) || (isNewer && !!upgrades?.trials.mayHaveGoneBack)
          );
        },
        logger,
      }),
    );
    await upgrades?.trials
      .settle()
      .catch((error: unknown) =>
        logger.warn({ error: messageOf(error) }, "Could not tidy up after an upgrade"),
      );
    const policy = await PathPolicy.create(options.allowedPaths, options.secretsDirectory);
    for (const path of policy.missing) logger.warn({ path }, "An allowed path does not exist yet");
    let agent: Agent | undefined;
    const clockSkewMs = (): number | undefined => agent?.clockSkewMs();
    const meter = cleanup.add(await Meter.open(store, clock, clockSkewMs, options));
    const uplink: Uplink = {
      ...platform,
      meter,
      isLinked: () => agent?.isLinked() ?? false,
      answers: async () => (await agent?.answers()) ?? false,
      clockSkewMs,
      redact: (text) => agent?.redact(text) ?? text,
    };
    const usualBytes = await defaultStorageBytes(directory);
    const { cacheBytes = usualBytes, keepBytes = usualBytes, queueBytes = usualBytes } = options;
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
    });

    // New at each start too, since the agent may have new credentials, and has forgotten what it missed.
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
    const nameFor = (keyId: string): string =>
      nameToAskFor(options.name, info.devices.serial, keyId);
    const identity = await loadIdentity({ ...options, directory, board, info, nameFor });
    const { name, keyId } = identity.membership;
    if (options.name && options.name !== name && !options.name.includes(SERIAL_IN_NAME)) {
      logger.warn({ name, ignored: options.name }, "A node keeps the name that it enrolled with");
    }

    const onExpelled = (): void => agent?.standDown();
    const standing = cleanup.add(
      new CheckIn({ ...platform, directory, identity, info, addresses, outbound, onExpelled, onNewIdentity }),
    );
    const callbacks = hasProbes(options)
      ? cleanup.add(await CallbackServer.start(store, logger))
      : undefined;
    const probes = hasProbes(options) ? [probePolicy(options, clock)] : [];
    const blobs = new HttpsBlobClient(standing.https, uplink);
    const upgrader =
      upgrades &&
      cleanup.add(
        new Upgrader({
          ...upgrades,
          ...uplink,
          directory,
          ca: identity.membership.ca,
          https: standing.https,
          blobs,
          isBusy: () => agent?.isBusy() ?? false,
        }),
      );
    const checkUp = sharedCheckUp({
      ...options,
      directory,
      dockerSockets: options.namedDockerSockets,
      env: process.env,
      patienceMs: CHECK_UP_PATIENCE_MS,
    });
    agent = await startAgent({
      ...platform,
      ...capabilities,
      name,
      keyId,
      info,
      store,
      dial: mqttDialer(keyId, () => standing.broker),
      instance: standing.instance,
      bootId: await readBootId(files),
      upgrader,
      farewell: () => (upgrades?.trials.isRestarting ? "upgrading" : "stopped"),
      debugging: { log: options.recentLog, checkUp },
      checkIn: () => standing.checkIn(),
      onHttpsUrls: (urls) => void standing.takeHttpsUrls(urls),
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
      queueDisk: await queueDiskIn(directory, queueBytes, disk, options),
      workDirectory: join(directory, WORK_DIRECTORY),
      blobs,
    });
    callbacks?.beginAnswering();
    upgrader?.start();
    const { connected, turnedAway } = cleanup.add(agent);
    return { name, connected, turnedAway };
  });
}

async function defaultStorageBytes(directory: string): Promise<number> {
  const { blocks, bsize } = await statfs(directory);
  return Math.min(DEFAULT_STORAGE.bytesMax, blocks * bsize * DEFAULT_STORAGE.shareOfDisk);
}
