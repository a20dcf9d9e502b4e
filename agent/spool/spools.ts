import { lstat, realpath } from "node:fs/promises";
import { isContainer } from "../../core/model/task/engines/engines.ts";
import { diskBytesMax, isLocal, type Task } from "../../core/model/task/task.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { freeBytesAt } from "../disk/free-space.ts";
import type { Workspace } from "../disk/workspace.ts";
import type { Mount } from "../engines/engine.ts";
import { fillPartDirectory } from "./part-directory.ts";
import { type Part, Spool } from "./spool.ts";

const SPOOLS_MAX = 64;

/** The part of its spool that a run was given. It is plain data, as containers outlive the agent. */
export interface StagedSpool {
  key: string;
  /** The directories on the node whose files are deleted. */
  roots: string[];
  /** The workspace directories that the task sees instead, unless it gets the whole spool. */
  directories: { path: string; root: string }[];
  part: Part;
}

/** The spools of the tasks that have run lately. The runs of a cron batch job share one. */
export class Spools {
  readonly #clock: Clock;
  readonly #byKey = new Map<string, Spool>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  of(key: string): Spool {
    const spool = this.#byKey.get(key) ?? new Spool(this.#clock);
    this.#byKey.delete(key);
    this.#byKey.set(key, spool);
    const [oldest] = this.#byKey.keys();
    if (oldest && this.#byKey.size > SPOOLS_MAX) this.#byKey.delete(oldest);
    return spool;
  }

  /** Chooses the run's part. Returns mounts that show the task only that part. */
  async stage(
    namespace: string,
    task: Task,
    mounts: readonly Mount[],
    { workspace, signal }: { workspace: Workspace; signal: AbortSignal },
  ): Promise<{ mounts: Mount[]; spool: StagedSpool }> {
    const spooled = await spoolMounts(task, mounts);
    const roots = [...new Set(spooled.map(({ hostPath }) => hostPath))];
    // The key omits `Env`, since each run of a cron batch job has its own time there.
    const key = sha256(JSON.stringify([namespace, { ...task, Env: undefined }]));
    const part = await this.of(key).nextPart(roots, {
      diskBytes: diskBytesMax(task),
      freeBytes: await freeBytesAt(workspace.root),
      readsAsAgent: !isContainer(task.Engine),
    });
    const directories = new Map<Mount, string>();
    for (const mount of part.isWhole ? [] : spooled) {
      const directory = await realpath(workspace.newDirectory());
      await fillPartDirectory(directory, mount.hostPath, part.files, signal);
      directories.set(mount, directory);
    }
    return {
      mounts: mounts.map((mount) => ({
        ...mount,
        hostPath: directories.get(mount) ?? mount.hostPath,
      })),
      spool: {
        key,
        roots,
        directories: [...directories].map(([{ hostPath }, path]) => ({ path, root: hostPath })),
        part,
      },
    };
  }
}

/** The mounts of the task's directories that have `DeleteOncePublished`. */
async function spoolMounts({ InputSources }: Task, mounts: readonly Mount[]): Promise<Mount[]> {
  const found: Mount[] = [];
  for (const { Source, Target } of InputSources) {
    const mount = mounts.find(({ guestPath }) => guestPath === Target);
    if (!mount || !isLocal(Source) || !Source.Params.DeleteOncePublished) continue;
    if ((await lstat(mount.hostPath)).isDirectory()) found.push(mount);
  }
  return found;
}
