import { withDrops, withFailure } from "../../core/model/trigger.ts";
import type { RunReport, TriggerHost } from "../runs/trigger-host.ts";
import type { Counter } from "../streams/counter.ts";
import type { Stream } from "../streams/stream.ts";
import type { Firing, RunEnd } from "./firing.ts";
import type { LightRunner } from "./light-run.ts";
import type { TriggerOutput } from "./trigger-output.ts";

export interface FireOptions {
  runner: LightRunner;
  host: TriggerHost;
  counter: Counter;
  stream: Stream | undefined;
  output: TriggerOutput | undefined;
  /** Each run is an execution of its own. */
  isStored: boolean;
}

/** Runs the task for the first of the firings or more, and returns for how many. It never throws. */
export async function fire(
  { runner, host, counter, stream, output, isStored }: FireOptions,
  firings: Firing[],
  stop: AbortSignal,
): Promise<number> {
  const { clock } = runner;
  let used = 0;
  let atMs = 0;
  let reportEnd: ((end: RunReport) => void) | undefined;

  function onStart(): void {
    atMs = clock.wallMs();
    counter.count((stats) => ({ ...stats, runs: stats.runs + 1, lastRunAtMs: atMs }));
    reportEnd = firings[used]?.isReplay ? undefined : host.onRunStarted?.();
  }

  function onEnd({ stdout, failure: runFailure }: RunEnd): void {
    const firing = firings[used++];
    // A run that succeeded just before it was stopped need not be repeated.
    if (!firing || (stop.aborted && (runFailure || isStored))) return;
    const failure = runFailure ?? (stdout && output?.whyNot(firing.topic));
    if (failure) counter.count((stats) => withFailure(stats, atMs, failure.message, firing.topic));
    const onHandled = firing.onEnd?.({ failure });
    const onOutcome = stop.aborted ? undefined : reportEnd;
    if (stdout && !failure && output) {
      onOutcome?.("unsent");
      output.add({ payload: stdout, inputTopic: firing.topic, onHandled, onOutcome });
    } else {
      onHandled?.();
      onOutcome?.(failure);
    }
  }

  if (stream?.hasSpaceForOutput === false) await stream.whenSpaceForOutput(stop).catch(() => {});
  if (stop.aborted) return 0;
  const running: Promise<RunEnd> | undefined = isStored
    ? host.fireStored(firings[0]?.scheduledMs ?? 0, stop)?.then((failure) => ({ failure }))
    : runner.run(firings, stop, (end) => {
        onEnd(end);
        onStart();
      });
  if (!running) {
    counter.count((stats) => withDrops(stats, clock.wallMs(), 1));
    return 1;
  }
  onStart();
  onEnd(await running);
  return used;
}
