import { realpath, stat } from "node:fs/promises";
import { resolve } from "node:path";
import type { Refusal } from "../../../core/model/execution.ts";
import { contains } from "../../../core/platform/files.ts";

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
}

/** Each `--allow-device` lets containers use a device, a directory, or with `*` a prefix. */
export class DevicePolicy {
  readonly #grants: readonly string[];

  constructor(grants: readonly string[]) {
    this.#grants = grants.map((grant) => resolve(grant));
  }

  async check(path: string): Promise<HostDevice | Refusal> {
    const device = await findDevice(path);
    // A grant may be the by-id link of a device that the job names by its number, or the reverse.
    const linked = await Promise.all(
      this.#grants.map((grant) => realpath(grant).catch(() => grant)),
    );
    const isGranted = [...this.#grants, ...linked].some((grant) =>
      [path, device?.realPath ?? path].some((name) =>
        grant.endsWith("*") ? name.startsWith(grant.slice(0, -1)) : contains(grant, name),
      ),
    );
    if (isGranted) return device ?? { reason: `has no device at ${path}`, temporary: true };
    return {
      reason: `does not allow the device ${path} (its agent needs --allow-device ${path})`,
      temporary: false,
    };
  }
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
