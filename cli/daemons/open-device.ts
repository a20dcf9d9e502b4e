import { join } from "node:path";
import { RecentLog } from "../../agent/debugging/recent-log.ts";
import { type Device, type DeviceOptions, startDevice } from "../../agent/device.ts";
import { defaultDockerSockets } from "../../agent/engines/docker/sockets.ts";
import { messageOf } from "../../core/base/errors.ts";
import { POOL_LABEL } from "../../core/model/queue.ts";
import { parsePairs } from "../../core/model/selectors.ts";
import { homeDirectory } from "../../core/platform/files.ts";
import { createLogger } from "../../core/platform/logger.ts";
import { readS3Account } from "../../core/remote/s3/account.ts";
import type { AgentFlags } from "../settings/agent-options.ts";
import { agentDirectoryOf } from "../settings/data-directory.ts";
import type { DaemonFlags } from "../settings/options.ts";
import { parseResources, withLimits } from "../settings/resource-flags.ts";
import { type Daemon, runDaemon } from "./daemon.ts";
import { outboundFor } from "./outbound.ts";

type Wiring = Pick<
  DeviceOptions,
  "joinToken" | "caFingerprint" | "addresses" | "upgrades" | "settings" | "notices" | "recentLog"
>;

/** Starts an agent with the settings in `flags`. */
export async function openDevice(
  flags: AgentFlags,
  daemon: Daemon,
  wiring: Wiring,
): Promise<Device> {
  return startDevice({
    ...daemon,
    ...wiring,
    directory: agentDirectoryOf(flags),
    outbound: await outboundFor(flags),
    secretsDirectory: flags.dataDir,
    name: flags.name,
    labels: { ...parsePairs(flags.label), ...(flags.pool && { [POOL_LABEL]: flags.pool }) },
    address: flags.address,
    allowedPaths: flags.allowPath,
    allowedForwards: flags.allowForward,
    allowedAddresses: flags.allowAddress,
    network: flags.allowNetwork,
    allowedDevices: flags.allowDevice,
    hostVariables: variablesAllowedBy(flags.allowEnv),
    siteBrokerUrl: flags.siteBroker,
    allowedTopics: flags.allowTopic,
    monthlyBudgetBytes: flags.monthlyBudget,
    budgetResetDay: flags.budgetResetDay,
    dockerSockets: flags.dockerHost ?? dockerSocketsFor(daemon),
    namedDockerSockets: flags.dockerHost,
    dockerConfig: process.env.DOCKER_CONFIG || join(homeDirectory(), ".docker"),
    cpu: flags.cpu,
    memoryBytes: flags.memory,
    diskBytes: flags.disk,
    gpus: flags.gpus,
    resources: parseResources(flags.resource),
    jobMax: flags.maxPerJob.length > 0 ? withLimits({}, flags.maxPerJob) : undefined,
    executionsMax: flags.maxExecutions,
    cpuMin: flags.minCpu,
    memoryBytesMin: flags.minMemory,
    temperatureMaxC: flags.maxTemperature,
    ignoreHealth: flags.onPoorHealth === "bid",
    rejectStateless: flags.stateless === "reject",
    locality: flags.locality,
    holdBids: flags.holdBids,
    probeExec: flags.probeExec,
    probeHttp: flags.probeHttp,
    probeTimeoutMs: flags.probeTimeout,
    cacheBytes: flags.cacheSize,
    keepBytes: flags.keepSize,
    queueBytes: flags.queueSize,
    stallMs: flags.stallTimeout,
    uploadPatienceMs: flags.uploadPatience,
    s3: await readS3Account(process.env, flags.s3Endpoint),
    ipfsApi: flags.ipfsApi,
    ipfsGateway: flags.ipfsGateway,
  });
}

/** A wildcard never matches Dunlin's or a proxy's variables, which may hold a token or a password. */
function variablesAllowedBy(patterns: string[]): Record<string, string> {
  const isAllowed = (name: string): boolean =>
    patterns.some(
      (pattern) =>
        pattern === name ||
        (pattern.endsWith("*") &&
          name.startsWith(pattern.slice(0, -1)) &&
          !/^DUNLIN_|_PROXY$/i.test(name)),
    );
  return Object.fromEntries(
    Object.entries(process.env).flatMap(([name, value]) =>
      value !== undefined && isAllowed(name) ? [[name, value]] : [],
    ),
  );
}

function dockerSocketsFor({ logger }: Daemon): string[] {
  const { DOCKER_HOST } = process.env;
  const sockets = defaultDockerSockets(process.env);
  if (sockets.length === 0)
    logger.warn(
      { DOCKER_HOST },
      "Docker is not used: it must be on this machine, at a unix:// socket",
    );
  return sockets;
}

export type AgentDaemon = Daemon & { recentLog: RecentLog };

/** Like `runDaemon`, but keeps the end of the log for `dunlin node logs`, even across a crash. */
export async function runAgentDaemon(
  flags: DaemonFlags,
  start: (daemon: AgentDaemon) => Promise<void>,
): Promise<void> {
  const recentLog = new RecentLog(agentDirectoryOf(flags));
  const keep = (line: string): void => recentLog.add(line);
  const logCrash = (error: unknown): void =>
    createLogger("silent", keep).error(
      { error: String((error as Error)?.stack ?? error) },
      "The agent died",
    );
  process.on("uncaughtExceptionMonitor", logCrash).on("exit", (code) => {
    if (code !== 0) recentLog.saveCrashLog();
  });
  await runDaemon(flags, (daemon) => start({ ...daemon, recentLog }), keep).catch(
    (error: unknown) => {
      logCrash(messageOf(error));
      throw error;
    },
  );
}
