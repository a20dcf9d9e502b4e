import { type Failure, RunError } from "../../../core/base/failure.ts";
import type { Task } from "../../../core/model/task/task.ts";
import { type StreamTrigger, withProblem } from "../../../core/model/trigger.ts";
import type { LightRunner } from "../light-run.ts";
import { StreamFeed } from "./feed.ts";
import { callMsMaxOf, runInstance } from "./instance.ts";
import { mismatchOf, NO_HANDLER } from "./mismatch.ts";
import { Outcomes, type OutcomesOptions } from "./outcomes.ts";

export interface HandlerOptions extends Omit<OutcomesOptions, "hasMessages"> {
  runner: LightRunner;
  task: Task;
  trigger: StreamTrigger;
  signal: AbortSignal;
}

/**
 * Runs the task's handler until the signal aborts. An instance that hangs or outgrows its memory is
 * replaced by one with the state of the last call that it reported. Returns at once if the script
 * is no handler, and so is to run for each message.
 * @throws if the script can't be loaded, or ends between calls.
 */
export async function runHandler(options: HandlerOptions): Promise<void> {
  const { runner, task, trigger, stream, counter, signal } = options;
  const { clock } = runner;
  const outcomes = new Outcomes({ ...options, hasMessages: !!(trigger.MQTT ?? trigger.File) });
  for (let singleCalls = 0; ; ) {
    const feed = new StreamFeed({ trigger, stream, outcomes, clock, singleCalls });
    const ending = await runOnce(feed);
    const { unreported, isSingle } = feed;
    const [call] = unreported;
    const isCause = ending?.failure?.code === "ExecutionTimeout" || isSingle;
    try {
      signal.throwIfAborted();
      if (!ending) continue;
      const { failure } = ending;
      if (!failure) {
        const mismatch = trigger.Every && mismatchOf(NO_HANDLER, trigger);
        if (mismatch) throw RunError.from(mismatch);
        return;
      }
      if (!call) throw RunError.from(failure);
      singleCalls = feed.singleCalls;
      if (isCause && unreported.length === 1) outcomes.fail(call, failure);
      else {
        const problem = `The handler was restarted: ${failure.message}`;
        counter.count((stats) => withProblem(stats, clock.wallMs(), problem));
        singleCalls = unreported.length;
      }
    } finally {
      stream.queues.input.rewind();
    }
  }

  /** Returns undefined if the instance was ended because its state was reset. */
  async function runOnce(feed: StreamFeed): Promise<{ failure?: Failure } | undefined> {
    const instance = new AbortController();
    const end = (): void => instance.abort(signal.reason);
    signal.throwIfAborted();
    signal.addEventListener("abort", end);
    stream.state.onReset = end;
    const limits = { callMsMax: callMsMaxOf(task), signal: instance.signal };
    const failure = await runInstance(runner, feed, limits);
    signal.removeEventListener("abort", end);
    return instance.signal.aborted ? undefined : { failure };
  }
}
