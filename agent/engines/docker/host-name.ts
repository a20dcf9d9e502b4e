import { chmod, writeFile } from "node:fs/promises";
import { contains } from "../../../core/platform/files.ts";
import type { SystemFiles } from "../../fingerprint/system-files.ts";
import type { EngineRun, Mount } from "../engine.ts";
import { type DockerApi, unlessGone } from "./api.ts";
import type { Daemon } from "./daemon.ts";

const HOST_NAME = "host.docker.internal";
const HOSTS_FILE = "/etc/hosts";

/** The settings that make `host.docker.internal` resolve in a container. */
export interface HostName {
  extraHosts?: string[];
  hostsFile?: Mount;
}

interface Bridge {
  IPAM?: { Config?: { Gateway?: string }[] | null };
}

/** Names the host only on networks that reach it anyway, so the name gives a task no new access. */
export async function hostNameFor(
  run: EngineRun,
  { api, daemon, files }: { api: DockerApi; daemon: Daemon; files: SystemFiles },
): Promise<HostName> {
  const { Type } = run.task.Network;
  if (Type === "Host" || Type === "Full") return { hostsFile: await writeHostsFile(run, files) };
  const address = Type === "Bridge" ? await hostAddressOnBridge(api, daemon) : undefined;
  return address ? { extraHosts: [`${HOST_NAME}:${address}`] } : {};
}

/** On the host's network, an extra host would make Docker drop every name in the host's own file. */
async function writeHostsFile(
  { mounts, workspace }: EngineRun,
  files: SystemFiles,
): Promise<Mount | undefined> {
  if (mounts.some(({ guestPath }) => contains(guestPath, HOSTS_FILE))) return undefined;
  const hostPath = workspace.pathOf("hosts");
  const own = (await files.text(HOSTS_FILE)) ?? "127.0.0.1\tlocalhost";
  await writeFile(hostPath, `${own}\n127.0.0.1\t${HOST_NAME}\n`);
  await chmod(hostPath, 0o644);
  return { hostPath, guestPath: HOSTS_FILE, writable: true };
}

async function hostAddressOnBridge(api: DockerApi, daemon: Daemon): Promise<string | undefined> {
  // Docker has supported `host-gateway` since 20.10, and its address can be configured.
  if (!daemon.isPodman && Number.parseInt(daemon.version ?? "", 10) !== 19) return "host-gateway";
  // A rootless bridge's gateway is not the host. A recent Podman adds the name by itself.
  if (daemon.isRootless) return undefined;
  const bridge = await unlessGone(api.json<Bridge>("GET", "/networks/bridge"));
  return bridge?.IPAM?.Config?.find(({ Gateway }) => Gateway)?.Gateway;
}
