import { join } from "node:path";
import { failureOf } from "../../core/base/failure.ts";
import { STDERR } from "../../core/base/frames.ts";
import { runMsMax } from "../../core/model/task/task.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { removeTree, Workspace } from "../disk/workspace.ts";
import type { Engine, EngineRun } from "../engines/engine.ts";
import { MESSAGE_BYTES_MAX, messageTooLarge } from "../publishers/mqtt.ts";
import { execute } from "../runs/execute.ts";
import { redactedFailure } from "../secrets/redact.ts";
import type { Firing, RunEnd } from "./firing.ts";

/** With the topic and the failure's message, this much still fits in the trigger's stats. */
const STDERR_TAIL_BYTES_MAX = 160;
const NOTICES_MAX = 16;

export interface LightRun {
  engine: Engine;
  /** The trigger's own execution, whose mounts, gate and log each run shares. */
  parentRun: EngineRun;
  clock: Clock;
  secrets: readonly string[];
  /** If true, the run's stdout is returned and stays out of the log. */
  isPublished: boolean;
}

let count = 0;

/** Runs a task for one firing, without storing a record or a report. */
export async function runLightly(
  { engine, parentRun, clock, secrets, isPublished }: LightRun,
  firing: Firing,
  signal: AbortSignal,
): Promise<RunEnd> {
  const { task, gate } = parentRun;
  const number = ++count;
  const workspace = new Workspace(join(parentRun.workspace.root, `run-${number}`));
  const stdout = { chunks: [] as Uint8Array[], bytes: 0 };
  let stderrTail = Buffer.alloc(0);
  const log: EngineRun["write"] = (stream, bytes) => {
    if (bytes.length === 0) return;
    parentRun.write(stream, bytes);
    if (stream === STDERR)
      stderrTail = Buffer.concat([stderrTail, bytes]).subarray(-STDERR_TAIL_BYTES_MAX);
  };
  const capture = (bytes: Uint8Array): void => {
    stdout.bytes += bytes.length;
    if (stdout.bytes > MESSAGE_BYTES_MAX) throw messageTooLarge();
    stdout.chunks.push(bytes);
  };
  const { failure } = await execute(
    {
      task,
      gate,
      signal,
      clock,
      timeLeftMs: runMsMax(task),
      // Each run masks its own output, since overlapping runs could split each other's secrets.
      secrets,
      isAdoptable: false,
      log,
      captureStdout: isPublished ? capture : undefined,
    },
    (signal, write) =>
      engine.run({
        ...parentRun,
        executionId: `${parentRun.executionId}-${number}`,
        env: { ...parentRun.env, ...firing.env },
        stdin: firing.stdin ?? parentRun.stdin,
        workspace,
        signal,
        write,
      }),
  ).catch((error: unknown) => ({ failure: failureOf(error) }));
  await workspace.release();
  if (workspace.exists) {
    // This call tells the trigger's execution that it has a directory to remove.
    parentRun.workspace.pathOf(`run-${number}`);
    await removeTree(workspace.root).catch(() => {});
  }
  if (!failure) return stdout.bytes > 0 ? { stdout: Buffer.concat(stdout.chunks) } : {};
  const stderr = stderrTail
    .toString()
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim();
  const message = stderr ? `${failure.message} (stderr: ${stderr})` : failure.message;
  return { failure: redactedFailure({ ...failure, message }, secrets) };
}

/** Limits what the runs of a trigger add to its history, since they may go on for years. */
export function forManyRuns(parentRun: EngineRun): EngineRun {
  const noticed = new Set<string>();
  let hasAnnounced = false;
  return {
    ...parentRun,
    notify(message) {
      if (noticed.has(message) || noticed.size === NOTICES_MAX) return;
      noticed.add(message);
      parentRun.notify(message);
    },
    announce(endpoints) {
      if (!hasAnnounced) parentRun.announce(endpoints);
      hasAnnounced = true;
    },
  };
}
