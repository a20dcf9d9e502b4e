import { RunError } from "../../core/model/failure.ts";
import { formatBytes } from "../../core/model/resources.ts";
import { diskBytesMax, type Spec, sourcesOf, type Task } from "../../core/model/task.ts";
import type { Mount } from "../engines/engine.ts";
import type { Sources, Staged, StagingContext } from "../sources/source.ts";

export interface ResultDirectory {
  name: string;
  hostPath: string;
}

export interface Staging {
  mounts: Mount[];
  results: ResultDirectory[];
  stagedAt(source: Spec): Staged;
}

/** Fetches what a task reads, and makes the directories that it writes. */
export async function stageTask(
  task: Task,
  sources: Sources,
  context: Omit<StagingContext, "charge">,
): Promise<Staging> {
  let bytesLeft = diskBytesMax(task);
  const charge = (bytes: number): void => {
    bytesLeft -= bytes;
    if (bytesLeft >= 0) return;
    const limit = formatBytes(diskBytesMax(task));
    throw new RunError(
      "DiskLimit",
      `The inputs unpack to more than ${limit}`,
      "Raise Resources.Disk.",
    );
  };
  const staged = new Map<Spec, Staged>();
  for (const spec of sourcesOf(task)) {
    const source = sources[spec.Type];
    if (source) staged.set(spec, await source.stage(spec.Params, { ...context, charge }));
  }
  const stagedAt = (spec: Spec): Staged => {
    const found = staged.get(spec);
    if (!found) throw new Error(`this node has no source ${spec.Type}`);
    return found;
  };

  const inputs = task.InputSources.map(({ Source, Target }) => ({
    ...stagedAt(Source),
    guestPath: Target,
  }));
  const results = task.ResultPaths.map(({ Name, Path }) => ({
    name: Name,
    guestPath: Path,
    hostPath: context.workspace.newDirectory(),
    writable: true,
  }));
  return { mounts: [...inputs, ...results], results, stagedAt };
}
