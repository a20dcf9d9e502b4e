import { constants, existsSync } from "node:fs";
import { access, stat, statfs } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { codeOf } from "../../core/base/errors.ts";
import { formatBytes } from "../../core/base/units.ts";
import { DISK_FREE_BYTES_MIN, freeBytesAt } from "../disk/free-space.ts";
import { type Finding, ok, problem, warning } from "./finding.ts";

/** The types that `statfs` gives for tmpfs and ramfs. */
const IN_MEMORY = [0x01021994, 0x858458f6];

/** Checks the data directory, which need not exist yet, without writing to it. */
export async function checkDisk(directory: string): Promise<Finding> {
  let path = resolve(directory);
  while (!existsSync(path) && path !== dirname(path)) path = dirname(path);
  if (!(await stat(path)).isDirectory())
    return problem(`${path} is not a directory`, "Choose another --data-dir.");
  try {
    await access(path, constants.W_OK | constants.X_OK);
  } catch (error) {
    if (codeOf(error) === "EROFS") {
      return problem(
        `${path} is on a read-only file system`,
        "Mount it for writing, or choose another --data-dir. If `dmesg` shows errors, replace the disk.",
      );
    }
    return problem(
      `This user may not write to ${path}`,
      "Run this as the agent's user, or give that user the directory with `chown -R`.",
    );
  }

  const freeBytes = await freeBytesAt(path);
  const disk = await statfs(path).catch(() => undefined);
  if (freeBytes < DISK_FREE_BYTES_MIN) {
    const isOutOfInodes = disk !== undefined && disk.bavail * disk.bsize >= DISK_FREE_BYTES_MIN;
    const lack = isOutOfInodes
      ? "is out of inodes"
      : `has ${formatBytes(freeBytes)} free, and a node with under ${formatBytes(DISK_FREE_BYTES_MIN)} takes no work`;
    return problem(`${path} ${lack}`, "Delete files there, or move --data-dir to a larger disk.");
  }
  if (disk && IN_MEMORY.includes(disk.type)) {
    return warning(
      `${path} is in memory, so a reboot loses the node's key and its results`,
      "Move --data-dir to a disk.",
    );
  }
  return ok(
    `${path} is writable${Number.isFinite(freeBytes) ? `, with ${formatBytes(freeBytes)} free` : ""}`,
  );
}
