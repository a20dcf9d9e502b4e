import { statfs } from "node:fs/promises";
import { availableParallelism, cpus, totalmem } from "node:os";
import type { NodeInfo } from "../../core/model/node.ts";
import type { SystemFiles } from "./system-files.ts";

const TEXT_LENGTH_MAX = 256;

/**
 * Reads the facts that can't change while the agent runs. systeminformation is only a fallback,
 * because it starts a dozen programs, and its `hostname -f` may wait for DNS on a dead link.
 */
export async function readHardware(
  files: SystemFiles,
  directory: string,
): Promise<NodeInfo["hardware"]> {
  const processors = cpus();
  const [cpu, os, { blocks, bsize }] = await Promise.all([
    nameProcessor(processors[0]?.model.trim()),
    nameSystem(await files.text("etc/os-release")),
    statfs(directory),
  ]);
  return {
    cpu: cpu.trim().slice(0, TEXT_LENGTH_MAX),
    cores: processors.length || availableParallelism(),
    memoryBytes: totalmem(),
    diskBytes: blocks * bsize,
    os: os.trim().slice(0, TEXT_LENGTH_MAX),
  };
}

async function nameProcessor(model: string | undefined): Promise<string> {
  if (model && model !== "unknown") return model;
  const { manufacturer, brand } = await (await import("systeminformation/cpu")).cpu();
  return `${manufacturer} ${brand}`;
}

async function nameSystem(osRelease = ""): Promise<string> {
  const field = (name: string): string | undefined =>
    new RegExp(`^${name}=["']?([^"'\\n]+)`, "m").exec(osRelease)?.[1];
  if (field("NAME")) return `${field("NAME")} ${field("VERSION_ID") ?? ""}`;
  const { distro, release } = await (await import("systeminformation/os-info")).osInfo();
  return `${distro} ${release}`;
}
