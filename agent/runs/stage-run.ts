import { writeFile } from "node:fs/promises";
import { formatDuration } from "../../core/base/duration.ts";
import type { InputTraffic } from "../../core/model/execution.ts";
import { isLongRunning } from "../../core/model/job-spec.ts";
import type { UsedImage } from "../../core/model/task/image.ts";
import { deletesInputs, type Task } from "../../core/model/task/task.ts";
import { fileSourceOf } from "../../core/model/trigger.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { readJsonFile } from "../../core/platform/files.ts";
import { type Assignment, assignmentFor, tasksOf } from "../../core/protocol/messages.ts";
import type { Engines } from "../engines/engine.ts";
import type { Meter } from "../link/meter.ts";
import type { Reporters } from "../secrets/redact.ts";
import type { PathPolicy } from "../sources/path-policy.ts";
import type { Sources, StagingContext } from "../sources/source.ts";
import type { Spools } from "../spool/spools.ts";
import type { NodeFacts } from "./environment.ts";
import { withFilesMounted } from "./followed-files.ts";
import { blamingTask, type Staging, stageTasks } from "./mounts.ts";
import type { RetainedInputs } from "./retained-inputs.ts";

const SLOW_STAGING_MS = 60_000;
const STAGING_NAME = "staging.json";

export interface StagingOptions {
  clock: Clock;
  node: NodeFacts;
  sources: Sources;
  retained?: RetainedInputs;
  meter?: Meter;
  spools?: Spools;
  /** Absent where the agent has no files to follow, as in the simulation. */
  policy?: PathPolicy;
}

export interface StagingReporters extends Partial<Reporters> {
  /** Called when the inputs have arrived after a retry or a warning. */
  onRecovery?(): void;
  /** Called when the engine has chosen the image to run. */
  onImage?(image: UsedImage): void;
}

export type RunStagingContext = Omit<
  StagingContext,
  "charge" | "expect" | "changes" | "permissions" | "onRetry"
>;

/** Fetches a run's inputs and what its engines need, and reports delays. */
export async function stageRun(
  assignment: Assignment,
  options: StagingOptions & { engines: Engines },
  reporters: StagingReporters,
  context: RunStagingContext,
): Promise<Staging> {
  const { node, engines, sources, clock, spools } = options;
  const { workspace, traffic } = context;
  const tasks = tasksOf(assignment);
  const [task, ...others] = tasks;
  const startMs = clock.monotonicMs();
  let hasRetried = false;
  const onRetry = (error: unknown): void => {
    hasRetried = true;
    reporters.onRetry?.(error);
  };
  const retained =
    isLongRunning(assignment.spec) || assignment.firing ? options.retained : undefined;
  const cancelWarning = clock.after(SLOW_STAGING_MS, () => {
    hasRetried = true;
    reporters.warn?.(
      `Still fetching its inputs or its image after ${formatDuration(SLOW_STAGING_MS)}`,
    );
  });
  const prepare = async (each: Task): Promise<UsedImage | undefined> => {
    const stagedBytes = traffic.fetchedBytes;
    const preparing = engines[each.Engine.Type]?.prepare?.(each, {
      ...context,
      assignment: assignmentFor(assignment, each),
      onRetry,
      notify: reporters.notify ?? (() => {}),
    });
    if (!preparing) return undefined;
    const image = (await blamingTask<unknown>(tasks, each, preparing)
      // Docker pulls images by itself, so the meter has not seen these bytes.
      .finally(() => options.meter?.add(traffic.fetchedBytes - stagedBytes))) as
      | UsedImage
      | undefined;
    if (image) reporters.onImage?.(image);
    return image;
  };
  let staging: Staging;
  try {
    staging = await stageTasks(
      tasks,
      sources,
      node.info.capacity.Disk,
      { onRetry, ...context },
      retained,
    );
    // The outcome has this warning too, but a service may never end.
    if (staging.inputChanges) reporters.notify?.(staging.inputChanges);
    for (const [index, own] of (staging.others ?? []).entries())
      own.image = await prepare(others[index] as Task);
    // The main task is last, since an execution shows the last image that it has reported.
    const image = await prepare(task);
    if (image) staging = { ...staging, image };
    // The execution that holds a trigger only waits. Each run that it fires gets a part of its own.
    const { Trigger, Namespace } = assignment.spec;
    const files = fileSourceOf(Trigger);
    if (files?.Each === "file")
      staging.mounts = await withFilesMounted(staging.mounts, files, options.policy);
    if (deletesInputs(task) && !Trigger)
      staging = { ...staging, ...(await spools?.stage(Namespace, task, staging.mounts, context)) };
  } finally {
    cancelWarning();
    traffic.stagingMs = Math.round(clock.monotonicMs() - startMs);
  }
  context.signal.throwIfAborted();
  if (hasRetried) reporters.onRecovery?.();
  // This file is not synced, since no task survives a power cut.
  if (engines[task.Engine.Type]?.recover && others.length === 0)
    await writeFile(workspace.pathOf(STAGING_NAME), JSON.stringify({ ...staging, traffic }));
  return staging;
}

/** Reads the staging of a task that is adopted from an earlier process. */
export async function stagedEarlier({ workspace, traffic }: RunStagingContext): Promise<Staging> {
  const saved = await readJsonFile<Staging & { traffic: InputTraffic }>(
    workspace.pathOf(STAGING_NAME),
  );
  Object.assign(traffic, saved?.traffic);
  return { mounts: [], results: [], ...saved, stagedAt: notStaged };
}

function notStaged(): never {
  throw new Error("an adopted task has no sources to read");
}
