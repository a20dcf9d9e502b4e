import { realpath, stat } from "node:fs/promises";

/** A device that is currently plugged in. */
export interface HostDevice {
  /** The path that the job uses, on the node and in the container. */
  path: string;
  /** The path in the container, if that is not `path`. */
  guestPath?: string;
  realPath: string;
  groupId: number;
  /** This differs after a replug, even if the device gets its old number back. */
  identity: string;
  /** The custom resource that the device belongs to, if any. */
  resource?: string;
}

/** Finds only character devices, because a disk would give access to the whole node. */
export async function findDevice(path: string): Promise<HostDevice | undefined> {
  try {
    const realPath = await realpath(path);
    const found = await stat(realPath);
    const identity = `${realPath} ${found.rdev} ${found.ino} ${found.birthtimeMs}`;
    return found.isCharacterDevice() ? { path, realPath, groupId: found.gid, identity } : undefined;
  } catch {
    return undefined;
  }
}
