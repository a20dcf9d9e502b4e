import { MiB } from "../../../core/base/units.ts";
import { freeBytesAt } from "../../disk/free-space.ts";
import type { EngineRun } from "../engine.ts";

/** Not zero: the store may just have freed some of the reserve. */
const FULL_BELOW_BYTES = 2 * MiB;

/** A container's failed writes are hidden from the agent, so it looks at the disks that they go to. */
export async function writesToFullDisk({ workspace, mounts }: EngineRun): Promise<boolean> {
  const writable = mounts.filter(({ writable }) => writable).map(({ hostPath }) => hostPath);
  const free = await Promise.all([workspace.root, ...writable].map(freeBytesAt));
  return Math.min(...free) < FULL_BELOW_BYTES;
}
