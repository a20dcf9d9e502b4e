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
  context: Omit<StagingContext, "diskBytesMax">,
): Promise<Staging> {
  const staged = new Map<Spec, Staged>();
  for (const spec of sourcesOf(task)) {
    const source = sources[spec.Type];
    if (source)
      staged.set(
        spec,
        await source.stage(spec.Params, { ...context, diskBytesMax: diskBytesMax(task) }),
      );
  }
  const stagedAt = (spec: Spec): Staged => {
    const found = staged.get(spec);
    if (!found) throw new Error(`this node has no source ${spec.Type}`);
    return found;
  };

  const mounts = task.InputSources.map(({ Source, Target }) => ({
    ...stagedAt(Source),
    guestPath: Target,
  }));
  const results = task.ResultPaths.map(({ Name, Path }) => {
    const hostPath = context.workspace.newDirectory();
    mounts.push({ guestPath: Path, hostPath, writable: true });
    return { name: Name, hostPath };
  });
  return { mounts, results, stagedAt };
}
