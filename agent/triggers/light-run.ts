import { join } from "node:path";
import { type Failure, failureOf } from "../../core/base/failure.ts";
import { STDERR, STDOUT } from "../../core/base/frames.ts";
import { runMsMax } from "../../core/model/task/task.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { removeTree, Workspace } from "../disk/workspace.ts";
import { type Engine, type EngineRun, STOPPED, SUSPENDED } from "../engines/engine.ts";
import { MESSAGE_BYTES_MAX, messageTooLarge } from "../publishers/mqtt.ts";
import { checkExit, timeoutOf } from "../runs/execute.ts";
import { Mask } from "../secrets/mask.ts";
import { redactedFailure } from "../secrets/redact.ts";
import type { Firing, RunEnd } from "./firing.ts";

/** With its topic and its cause, this still fits in a tally. */
const LAST_WORDS_BYTES_MAX = 160;

export interface LightRun {
  engine: Engine;
  /** The trigger's own execution, whose mounts, gate and log each run shares. */
  armed: EngineRun;
  clock: Clock;
  secrets: readonly string[];
  /** The run's stdout is then given back, and stays out of the log. */
  isPublished: boolean;
}

let count = 0;

/** Runs a task for one firing, and writes nothing down about it. */
export async function runLightly(
  { engine, armed, clock, secrets, isPublished }: LightRun,
  firing: Firing,
  signal: AbortSignal,
): Promise<RunEnd> {
  const { task } = armed;
  const killer = new AbortController();
  // Nothing would take over a container that was left running.
  const onStop = (): void => killer.abort(signal.reason === SUSPENDED ? STOPPED : signal.reason);
  signal.addEventListener("abort", onStop);
  const cancelTimeout = clock.after(runMsMax(task), () => killer.abort(timeoutOf(task)));
  const name = `run-${++count}`;
  const workspace = new Workspace(join(armed.workspace.root, name));
  const stdout = { chunks: [] as Uint8Array[], bytes: 0 };
  // Its own, since runs that overlap could cut each other's secrets in two.
  const masks = { [STDOUT]: new Mask(secrets), [STDERR]: new Mask(secrets) };
  let lastWords = Buffer.alloc(0);
  const log: EngineRun["write"] = (stream, bytes) => {
    if (bytes.length === 0) return;
    armed.write(stream, bytes);
    if (stream === STDERR)
      lastWords = Buffer.concat([lastWords, bytes]).subarray(-LAST_WORDS_BYTES_MAX);
  };
  const explained = (failure: Failure): Failure => {
    const said = lastWords
      .toString()
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim();
    const message = said ? `${failure.message} (stderr: ${said})` : failure.message;
    return redactedFailure({ ...failure, message }, secrets);
  };
  try {
    const exit = await engine.run({
      ...armed,
      executionId: `${armed.executionId}-${count}`,
      env: { ...armed.env, ...firing.env },
      stdin: firing.stdin,
      workspace,
      signal: killer.signal,
      write(stream, bytes) {
        if (!isPublished || stream !== STDOUT) return log(stream, masks[stream].push(bytes));
        stdout.bytes += bytes.length;
        if (stdout.bytes > MESSAGE_BYTES_MAX) killer.abort(messageTooLarge());
        else stdout.chunks.push(bytes);
      },
    });
    for (const stream of [STDOUT, STDERR] as const) log(stream, masks[stream].flush());
    killer.signal.throwIfAborted();
    const { failure } = checkExit(task, exit, armed.gate.firstDenial);
    if (failure) return { failure: explained(failure) };
    return stdout.bytes > 0 ? { stdout: Buffer.concat(stdout.chunks) } : {};
  } catch (error) {
    return { failure: explained(failureOf(error)) };
  } finally {
    cancelTimeout();
    signal.removeEventListener("abort", onStop);
    await workspace.release();
    if (workspace.exists) {
      // So that the armed execution knows that it has a directory to remove.
      armed.workspace.pathOf(name);
      await removeTree(workspace.root).catch(() => {});
    }
  }
}
