import { homedir } from "node:os";
import { join } from "node:path";
import { type Device, type DeviceOptions, startDevice } from "../../agent/device.ts";
import { parsePairs } from "../../core/model/selectors.ts";
import { parseJoinToken } from "../../core/protocol/enrolment.ts";
import { readS3Account } from "../../core/remote/s3/account.ts";
import type { AgentFlags } from "../options.ts";
import { print } from "../terminal/print.ts";
import { type Daemon, runDaemon } from "./daemon.ts";

export function agent(flags: AgentFlags & { join?: string }): Promise<void> {
  return runDaemon(flags, async (daemon) => {
    const caFingerprint = flags.join && parseJoinToken(flags.join).caFingerprint;
    const device = await openDevice(flags, daemon, { joinToken: () => flags.join, caFingerprint });
    void device.connected.then(() => print(`Agent ${device.name} is connected.`));
  });
}

export async function openDevice(
  flags: AgentFlags,
  daemon: Daemon,
  orchestrator: Pick<DeviceOptions, "joinToken" | "caFingerprint" | "endpoints">,
): Promise<Device> {
  const device = await startDevice({
    ...daemon,
    ...orchestrator,
    directory: join(flags.dataDir, "agent"),
    secretsDirectory: flags.dataDir,
    name: flags.name,
    labels: parsePairs(flags.label),
    allowedPaths: flags.allowPath,
    allowedAddresses: flags.allowAddress,
    network: flags.allowNetwork,
    allowedDevices: flags.allowDevice,
    dockerSockets: flags.dockerHost ?? usualDockerSockets(daemon),
    dockerConfig: process.env.DOCKER_CONFIG || join(homedir(), ".docker"),
    cpu: flags.cpu,
    memoryBytes: flags.memory,
    diskBytes: flags.disk,
    gpus: flags.gpus,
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
    stallMs: flags.stallTimeout,
    uploadPatienceMs: flags.uploadPatience,
    s3: await readS3Account(process.env, flags.s3Endpoint),
    ipfsApi: flags.ipfsApi,
    ipfsGateway: flags.ipfsGateway,
  });
  return daemon.cleanup.add(device);
}

function usualDockerSockets({ logger }: Daemon): string[] {
  const { DOCKER_HOST, XDG_RUNTIME_DIR } = process.env;
  if (DOCKER_HOST?.startsWith("unix://")) return [DOCKER_HOST.slice("unix://".length)];
  if (DOCKER_HOST) {
    logger.warn(
      { DOCKER_HOST },
      "Docker is not used: it must be on this machine, at a unix:// socket",
    );
    return [];
  }
  const directories = XDG_RUNTIME_DIR ? ["/var/run", XDG_RUNTIME_DIR] : ["/var/run"];
  return ["docker.sock", "podman/podman.sock"].flatMap((name) =>
    directories.map((each) => join(each, name)),
  );
}
