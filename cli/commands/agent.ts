import { join } from "node:path";
import { type Device, type DeviceOptions, startDevice } from "../../agent/device.ts";
import { parsePairs } from "../../core/model/selectors.ts";
import { parseJoinToken } from "../../core/protocol/enrolment.ts";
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
  {
    dataDir,
    name,
    label,
    allowPath,
    cpu,
    memory,
    disk,
    gpus,
    maxTemperature,
    onPoorHealth,
    stateless,
  }: AgentFlags,
  daemon: Daemon,
  orchestrator: Pick<DeviceOptions, "joinToken" | "caFingerprint" | "endpoints">,
): Promise<Device> {
  const device = await startDevice({
    ...daemon,
    ...orchestrator,
    directory: join(dataDir, "agent"),
    secretsDirectory: dataDir,
    name,
    labels: parsePairs(label),
    allowedPaths: allowPath,
    cpu,
    memoryBytes: memory,
    diskBytes: disk,
    gpus,
    temperatureMaxC: maxTemperature,
    ignoreHealth: onPoorHealth === "bid",
    rejectStateless: stateless === "reject",
  });
  return daemon.cleanup.add(device);
}
