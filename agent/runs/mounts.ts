import { DunlinError } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { TreeChanges } from "../../core/base/tree-changes.ts";
import { formatBytes } from "../../core/base/units.ts";
import { isContainer, isModuleOf } from "../../core/model/task/engines/engines.ts";
import type { UsedImage } from "../../core/model/task/image.ts";
import { failureIn } from "../../core/model/task/lifecycle.ts";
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
  /** The inputs and the image of each task that has a `Lifecycle`, in the job's order. */
  others?: Pick<Staging, "mounts" | "image">[];
  stagedAt(source: Spec): Staged;
}

/** Fetches what a run's tasks read, and makes the main task's result directories. */
export async function stageTasks(
  tasks: readonly [Task, ...Task[]],
  sources: Sources,
  nodeDiskBytes: number,
  context: Omit<StagingContext, "charge" | "expect" | "changes" | "permissions">,
  retained?: RetainedInputs,
): Promise<Staging> {
  const [main, ...others] = tasks;
  const wanted = tasks.flatMap((task) => {
    const charge = budgetOf(
      diskBytesMax(task),
      (limit) =>
        new RunError("DiskLimit", `The inputs come to more than ${limit}`, "Raise Resources.Disk."),
    );
    return sourcesOf(task).map((spec) => ({ spec, task, charge }));
  });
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
  const stageAll = async (some: typeof wanted, workspace: Workspace): Promise<Staged[]> => {
    const all: Staged[] = [];
    for (const { spec, task, charge } of some) {
      const { Type, Params } = spec;
      // A container may run as any user, and a module runs as the agent's.
      const permissions = isContainer(task.Engine) ? "public" : "exact";
      const staging = sources[Type]?.stage(Params, {
        charge,
        ...context,
        workspace,
        expect,
        changes,
        permissions,
        isModule: isModuleOf(task.Engine, spec),
      });
      if (!staging) throw new Error(`this node has no source ${Type}`);
      all.push(await blamingTask(tasks, task, staging.catch(blameInput)));
    }
    return all;
  };
  const paths = wanted.filter(({ spec }) => isLocal(spec));
  const fetched = wanted.filter(({ spec }) => !isLocal(spec));
  const staged = [
    ...(retained && fetched.length > 0
      ? await retained.obtain(context, (workspace) => stageAll(fetched, workspace))
      : await stageAll(fetched, context.workspace)),
    // Local paths are staged last, so that they are checked just before they are used.
    ...(await stageAll(paths, context.workspace)),
  ];
  const stagedAt = (spec: Spec): Staged => {
    const found = staged[[...fetched, ...paths].findIndex((each) => each.spec === spec)];
    if (!found) throw new Error(`the task has no such source of type ${spec.Type}`);
    return found;
  };

  const inputsOf = ({ InputSources }: Task): Mount[] =>
    InputSources.map(({ Source, Target }) => ({
      ...stagedAt(Source),
      guestPath: Target,
    }));
  const results = main.ResultPaths.map(({ Name, Path }) => ({
    name: Name,
    guestPath: Path,
    hostPath: context.workspace.newDirectory(),
    writable: true,
    isResult: true,
  }));
  return {
    mounts: [...inputsOf(main), ...results],
    results,
    ...(others.length > 0 && { others: others.map((task) => ({ mounts: inputsOf(task) })) }),
    inputChanges: changes.describe("the inputs"),
    stagedAt,
  };
}

/** If the run has several tasks, makes a failure of the work name the task that it was for. */
export async function blamingTask<T>(
  tasks: readonly Task[],
  task: Task,
  work: Promise<T>,
): Promise<T> {
  try {
    return await work;
  } catch (error) {
    const isOwn = error instanceof RunError && error.failure.type !== "Aborted";
    throw isOwn && tasks.length > 1 ? RunError.from(failureIn(task, error.failure)) : error;
  }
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
