import { realpath, stat } from "node:fs/promises";
import { resolve } from "node:path";
import type { Refusal } from "../../../core/model/execution.ts";
import { contains } from "../../../core/platform/files.ts";

/** A device as it is plugged in just now. */
export interface Plugged {
  /** The name that the job knows it by, on the node and in the container. */
  path: string;
  /** Its name in the container, if that is not `path`. */
  guestPath?: string;
  realPath: string;
  groupId: number;
  /** Differs after a replug, even if the device gets its old number back. */
  identity: string;
}

/** Which devices containers may use: each `--allow-device` names one, a directory of them, or with `*` a prefix. */
export class DevicePolicy {
  readonly #grants: readonly string[];

  constructor(grants: readonly string[]) {
    this.#grants = grants.map((grant) => resolve(grant));
  }

  async check(path: string): Promise<Plugged | Refusal> {
    const plugged = await findDevice(path);
    // A grant may be the by-id link of a device that the job names by its number, or the reverse.
    const linked = await Promise.all(
      this.#grants.map((grant) => realpath(grant).catch(() => grant)),
    );
    const isGranted = [...this.#grants, ...linked].some((grant) =>
      [path, plugged?.realPath ?? path].some((name) =>
        grant.endsWith("*") ? name.startsWith(grant.slice(0, -1)) : contains(grant, name),
      ),
    );
    if (isGranted) return plugged ?? { reason: `has no device at ${path}`, temporary: true };
    return {
      reason: `does not allow the device ${path} (its agent needs --allow-device ${path})`,
      temporary: false,
    };
  }
}

/** Only character devices: a disk would hand over the whole node. */
export async function findDevice(path: string): Promise<Plugged | undefined> {
  try {
    const realPath = await realpath(path);
    const found = await stat(realPath);
    const identity = `${realPath} ${found.rdev} ${found.ino} ${found.birthtimeMs}`;
    return found.isCharacterDevice() ? { path, realPath, groupId: found.gid, identity } : undefined;
  } catch {
    return undefined;
  }
}
