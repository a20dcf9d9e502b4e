import { formatDuration } from "../../core/base/duration.ts";
import { type Failure, failure, failureOf, RunError } from "../../core/base/failure.ts";
import { STDERR, STDOUT } from "../../core/base/frames.ts";
import { Mask } from "../../core/base/mask.ts";
import { allowsExitCode, runMsMax, type Task } from "../../core/model/task/task.ts";
import { Alarm, type Clock } from "../../core/platform/clock.ts";
import { type EngineRun, type Exit, STOPPED, SUSPENDED } from "../engines/engine.ts";

export interface Ending {
  exitCode?: number;
  failure?: Failure;
}

export interface ExecuteOptions extends Pick<EngineRun, "task" | "gate" | "signal"> {
  clock: Clock;
  /** Absent for a task that has no time limit. */
  timeLeftMs: number | undefined;
  secrets: readonly string[];
  /** Whether the task may keep running when the agent shuts down, for the next agent to adopt. */
  isAdoptable: boolean;
  /** Receives the output, with its secrets masked. If this throws, the task is killed. */
  log: EngineRun["write"];
  /** Receives stdout in place of `log`, unmasked. If this throws, the task is killed. */
  captureStdout?(bytes: Uint8Array): void;
}

/**
 * Runs a task within its limits, masks its secrets and checks its exit code. Every run takes this
 * path, triggered or not. `start` must pass its first two arguments on to the engine. In a series,
 * it calls `next` between runs, which returns the ending of the run before unless that was killed.
 */
export async function execute(
  {
    task,
    gate,
    signal,
    clock,
    timeLeftMs,
    secrets,
    isAdoptable,
    log,
    captureStdout,
  }: ExecuteOptions,
  start: (
    signal: AbortSignal,
    write: EngineRun["write"],
    next: (end: Exit | RunError) => Ending | undefined,
  ) => Promise<Exit>,
): Promise<Ending> {
  const killer = new AbortController();
  const onStop = (): void =>
    killer.abort(signal.reason === SUSPENDED && !isAdoptable ? STOPPED : signal.reason);
  if (signal.aborted) onStop();
  signal.addEventListener("abort", onStop);
  const timeout = new Alarm(clock);
  const onTimeout = (): void => killer.abort(timeoutOf(task));
  if (timeLeftMs !== undefined) timeout.set(timeLeftMs, onTimeout);
  const masks = { [STDOUT]: new Mask(secrets), [STDERR]: new Mask(secrets) };

  const write: EngineRun["write"] = (stream, bytes, options) => {
    try {
      if (captureStdout && stream === STDOUT) return captureStdout(bytes);
      const masked = masks[stream].push(bytes);
      // A replay from this cursor would lack the start of a secret that a mask holds back.
      const isHeld = masks[STDOUT].isHolding || masks[STDERR].isHolding;
      log(stream, masked, options && isHeld ? { ...options, cursor: undefined } : options);
    } catch (error) {
      killer.abort(error);
    }
  };
  const flush = (): void => {
    for (const stream of [STDOUT, STDERR] as const)
      if (masks[stream].isHolding) log(stream, masks[stream].flush());
  };
  const next = (end: Exit | RunError): Ending | undefined => {
    if (killer.signal.aborted) return undefined;
    flush();
    if (timeLeftMs !== undefined) timeout.set(timeLeftMs, onTimeout);
    if (end instanceof RunError) return { failure: failureOf(explained(end, gate.firstDenial)) };
    return checkExit(task, end, gate.firstDenial);
  };

  try {
    const exit = await start(killer.signal, write, next);
    flush();
    // The final write may have exceeded the output limit.
    killer.signal.throwIfAborted();
    return checkExit(task, exit, gate.firstDenial);
  } catch (error) {
    throw explained(error, gate.firstDenial);
  } finally {
    timeout.clear();
    signal.removeEventListener("abort", onStop);
  }
}

/** A program that is denied a connection often just panics. */
function explained(error: unknown, denial: string | undefined): unknown {
  const isTrap = error instanceof RunError && error.failure.code === "Trap";
  return isTrap && denial ? new RunError("Trap", error.message, `${denial}.`) : error;
}

function checkExit(task: Task, { code, likelyCause }: Exit, denial: string | undefined): Ending {
  if (allowsExitCode(task, code)) return { exitCode: code };
  const hint = denial
    ? `${denial}.`
    : "See its output with `dunlin job logs`. If that code is fine, list it in AllowedExitCodes.";
  return {
    exitCode: code,
    failure: likelyCause ?? failure("NonZeroExit", `The task exited with code ${code}`, hint),
  };
}

function timeoutOf(task: Task): RunError {
  return new RunError(
    "ExecutionTimeout",
    `The task was killed at its time limit of ${formatDuration(runMsMax(task))}`,
    "Raise Timeouts.ExecutionTimeout (for a quick run, its timeout).",
  );
}
