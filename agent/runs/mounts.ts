import { DunlinError } from "../../core/model/errors.ts";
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

/**
 * Fetches what a task reads, and makes the directories that it writes. What nobody could size
 * beforehand may take as much disk as the task itself.
 */
export async function stageTask(
  task: Task,
  sources: Sources,
  reservedBytes: number,
  context: Omit<StagingContext, "charge">,
): Promise<Staging> {
  let bytesLeft = reservedBytes + diskBytesMax(task);
  const charge = (bytes: number): void => {
    bytesLeft -= bytes;
    if (bytesLeft >= 0) return;
    const limit = formatBytes(reservedBytes + diskBytesMax(task));
    throw new RunError(
      "DiskLimit",
      `The inputs come to more than ${limit}`,
      "Raise Resources.Disk.",
    );
  };
  const staged = new Map<Spec, Staged>();
  for (const spec of sourcesOf(task)) {
    const staging = sources[spec.Type]?.stage(spec.Params, { ...context, charge });
    if (staging) staged.set(spec, await staging.catch(blameInput));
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

function blameInput(error: unknown): never {
  const isInvalid = error instanceof DunlinError && error.code === "ValidationError";
  throw isInvalid ? new RunError("InvalidInput", error.message, error.hint) : error;
}
