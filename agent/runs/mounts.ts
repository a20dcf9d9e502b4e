import { DunlinError } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { TreeChanges } from "../../core/base/tree-changes.ts";
import { formatBytes } from "../../core/base/units.ts";
import { isContainer } from "../../core/model/task/engines/engines.ts";
import type { UsedImage } from "../../core/model/task/image.ts";
import {
  diskBytesMax,
  isLocal,
  type Spec,
  sourcesOf,
  type Task,
} from "../../core/model/task/task.ts";
import type { Workspace } from "../disk/workspace.ts";
import type { Mount } from "../engines/engine.ts";
import type { Sources, Staged, StagingContext } from "../sources/source.ts";
import type { StagedSpool } from "../spool/spools.ts";
import type { RetainedInputs } from "./retained-inputs.ts";

export interface ResultDirectory {
  name: string;
  hostPath: string;
  guestPath: string;
}

export interface Staging {
  mounts: Mount[];
  results: ResultDirectory[];
  /** Present for a task that deletes its inputs. */
  spool?: StagedSpool;
  image?: UsedImage;
  /** How the inputs differ from the trees that were sent. */
  inputChanges?: string;
  stagedAt(source: Spec): Staged;
}

/** Fetches what a task reads, and makes the directories that it writes. */
export async function stageTask(
  task: Task,
  sources: Sources,
  nodeDiskBytes: number,
  context: Omit<StagingContext, "charge" | "expect" | "changes" | "permissions">,
  retained?: RetainedInputs,
): Promise<Staging> {
  const charge = budgetOf(
    diskBytesMax(task),
    (limit) =>
      new RunError("DiskLimit", `The inputs come to more than ${limit}`, "Raise Resources.Disk."),
  );
  const expect = budgetOf(
    nodeDiskBytes,
    (limit) =>
      new RunError(
        "InputMissing",
        `The inputs come to more than the node's ${limit} of disk`,
        "Use a larger node, or more partitions.",
      ),
  );
  const changes = new TreeChanges();
  // A container may run as any user, and a module runs as the agent's.
  const permissions = isContainer(task.Engine) ? "public" : "exact";
  const stageAll = async (specs: Spec[], workspace: Workspace): Promise<Staged[]> => {
    const all: Staged[] = [];
    for (const { Type, Params } of specs) {
      const staging = sources[Type]?.stage(Params, {
        ...context,
        workspace,
        charge,
        expect,
        changes,
        permissions,
      });
      if (!staging) throw new Error(`this node has no source ${Type}`);
      all.push(await staging.catch(blameInput));
    }
    return all;
  };
  const paths = sourcesOf(task).filter(isLocal);
  const fetched = sourcesOf(task).filter((spec) => !isLocal(spec));
  const staged = [
    ...(retained && fetched.length > 0
      ? await retained.obtain(context, (workspace) => stageAll(fetched, workspace))
      : await stageAll(fetched, context.workspace)),
    // Local paths are staged last, so that they are checked just before they are used.
    ...(await stageAll(paths, context.workspace)),
  ];
  const stagedAt = (spec: Spec): Staged => {
    const found = staged[[...fetched, ...paths].indexOf(spec)];
    if (!found) throw new Error(`the task has no such source of type ${spec.Type}`);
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
    isResult: true,
  }));
  return {
    mounts: [...inputs, ...results],
    results,
    inputChanges: changes.describe("the inputs"),
    stagedAt,
  };
}

function budgetOf(bytesMax: number, overrun: (limit: string) => RunError): (bytes: number) => void {
  let usedBytes = 0;
  return (bytes) => {
    usedBytes += bytes;
    if (usedBytes > bytesMax) throw overrun(formatBytes(bytesMax));
  };
}

function blameInput(error: unknown): never {
  const isInvalid = error instanceof DunlinError && error.code === "ValidationError";
  throw isInvalid ? new RunError("InvalidInput", error.message, error.hint) : error;
}
