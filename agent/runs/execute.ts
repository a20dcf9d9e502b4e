import { formatDuration } from "../../core/base/duration.ts";
import { type Failure, failure, RunError } from "../../core/base/failure.ts";
import { STDERR, STDOUT } from "../../core/base/frames.ts";
import { graceMsOf } from "../../core/model/grace-period.ts";
import { isLongRunning } from "../../core/model/job-spec.ts";
import { allowsExitCode, runMsMax, type Task } from "../../core/model/task/task.ts";
import { Alarm, type Clock } from "../../core/platform/clock.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import type { Engine, EngineRun, Exit } from "../engines/engine.ts";
import type { BlobClient } from "../link/blob-client.ts";
import { Mask } from "../secrets/mask.ts";
import { LogShipper } from "./log-shipper.ts";
import type { RunLog } from "./run-log.ts";

export interface Ending {
  exitCode?: number;
  failure?: Failure;
}

export interface Supervision {
  assignment: Assignment;
  log: RunLog;
  blobs: BlobClient;
  clock: Clock;
  /** How much of its time the task has used already. */
  ranMs: number;
  /** What must not reach the log. */
  secrets: string[];
  /** The node pays for its traffic. */
  isMetered: boolean;
}

/** Has an engine run a task, within its limits on time and output, and sends its log as it grows. */
export async function execute(
  engine: Pick<Engine, "run">,
  run: Omit<EngineRun, "write" | "rotation">,
  { assignment, log, blobs, clock, ranMs, secrets, isMetered }: Supervision,
): Promise<Ending> {
  const { task, signal } = run;
  const killer = new AbortController();
  const onStop = (): void => killer.abort(signal.reason);
  if (signal.aborted) onStop();
  signal.addEventListener("abort", onStop);
  const timeout = new Alarm(clock);
  if (!isLongRunning(assignment.spec))
    timeout.set(runMsMax(task) - ranMs, () => killer.abort(timeoutOf(task)));
  const shipper = new LogShipper(
    log,
    { ...assignment.execution, run: run.number, kind: "log" },
    blobs,
    clock,
    isMetered,
  );
  const masks = { [STDOUT]: new Mask(secrets), [STDERR]: new Mask(secrets) };
  try {
    const exit = await engine.run({
      ...run,
      job: { id: assignment.execution.jobId, graceMs: graceMsOf(assignment.spec) },
      signal: killer.signal,
      rotation: log.rotation,
      write(stream, bytes, options) {
        try {
          const masked = masks[stream].push(bytes);
          // A replay from this cursor would lack the start of a secret that a mask holds back.
          const isHeld = masks[STDOUT].isHolding || masks[STDERR].isHolding;
          log.write(
            stream,
            masked,
            options && isHeld ? { ...options, cursor: undefined } : options,
          );
          shipper.notice();
        } catch (error) {
          killer.abort(error);
        }
      },
    });
    for (const stream of [STDOUT, STDERR] as const) log.write(stream, masks[stream].flush());
    // Its last words may have been one too many.
    killer.signal.throwIfAborted();
    return checkExit(task, exit, run.gate.firstDenial);
  } catch (error) {
    // A program that meets a denial often just panics.
    const { firstDenial } = run.gate;
    const isTrap = error instanceof RunError && error.failure.code === "Trap";
    throw isTrap && firstDenial ? new RunError("Trap", error.message, `${firstDenial}.`) : error;
  } finally {
    timeout.clear();
    signal.removeEventListener("abort", onStop);
    await shipper.close();
  }
}

export function checkExit(
  task: Task,
  { code, likelyCause }: Exit,
  denial: string | undefined,
): Ending {
  if (allowsExitCode(task, code)) return { exitCode: code };
  const hint = denial
    ? `${denial}.`
    : "See its output with `dunlin job logs`. If that code is fine, list it in AllowedExitCodes.";
  return {
    exitCode: code,
    failure: likelyCause ?? failure("NonZeroExit", `The task exited with code ${code}`, hint),
  };
}

export function timeoutOf(task: Task): RunError {
  return new RunError(
    "ExecutionTimeout",
    `The task was killed at its time limit of ${formatDuration(runMsMax(task))}`,
    "Raise Timeouts.ExecutionTimeout (for a quick run, its timeout).",
  );
}
