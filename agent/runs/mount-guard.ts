import { realpath } from "node:fs/promises";
import { RunError } from "../../core/base/failure.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import { contains } from "../../core/platform/files.ts";
import type { Mount } from "../engines/engine.ts";

/**
 * Docker mounts by name. A task that may write above another's path could swap that path for a link
 * to anywhere on the node, between the agent's check and Docker's mount. This guard prevents that.
 */
export class MountGuard {
  readonly #writable = new Map<readonly Mount[], string[]>();
  readonly #mounting = new Map<readonly Mount[], Promise<unknown>>();

  /**
   * Registers a task that is about to start. Waits while a path that it could swap is being mounted.
   */
  async enter(mounts: readonly Mount[]): Promise<Closable> {
    const paths = mounts.filter(({ writable }) => writable).map(({ hostPath }) => hostPath);
    this.#writable.set(mounts, paths);
    for (const [others, mounting] of [...this.#mounting])
      if (firstBelow(paths, others)) await mounting;
    return { close: () => void this.#writable.delete(mounts) };
  }

  /** Runs `mount` while no task can change what the paths mean. */
  async whileHeld<T>(mounts: readonly Mount[], mount: () => Promise<T>): Promise<T> {
    const others = [...this.#writable].flatMap(([owner, paths]) => (owner === mounts ? [] : paths));
    const exposed = firstBelow(others, mounts);
    if (exposed) {
      throw new RunError(
        "InputMissing",
        `${exposed} can't be mounted while another task may write to a directory above it`,
        "Mount that directory itself, or give the other task a narrower one.",
      );
    }
    const mounting = checkUnchanged(mounts).then(mount);
    this.#mounting.set(
      mounts,
      mounting.catch(() => {}),
    );
    return mounting.finally(() => this.#mounting.delete(mounts));
  }
}

function firstBelow(directories: string[], mounts: readonly Mount[]): string | undefined {
  return mounts
    .map(({ hostPath }) => hostPath)
    .find((path) =>
      directories.some((directory) => directory !== path && contains(directory, path)),
    );
}

async function checkUnchanged(mounts: readonly Mount[]): Promise<void> {
  for (const { hostPath } of mounts) {
    if ((await realpath(hostPath).catch(() => undefined)) !== hostPath)
      throw new RunError("InputMissing", `${hostPath} changed after it was checked`, "Try again.");
  }
}
