import { type Failure, failure } from "../../../core/base/failure.ts";
import { withFailure } from "../../../core/model/trigger.ts";
import type { Emitted, Report } from "../../engines/handler-protocol.ts";
import type { TriggerHost } from "../../runs/trigger-host.ts";
import type { Counter } from "../../streams/counter.ts";
import type { Stream } from "../../streams/stream.ts";
import type { LightRunner } from "../light-run.ts";
import type { Output, TriggerOutput } from "../trigger-output.ts";
import type { Call } from "./calls.ts";

export interface OutcomesOptions {
  stream: Stream;
  version: number;
  runner: Pick<LightRunner, "clock" | "print" | "masked">;
  host: Pick<TriggerHost, "onRunStarted">;
  counter: Counter;
  /** Without a publisher, what the handler emits goes to the log. */
  output: Pick<TriggerOutput, "add"> | undefined;
  /** With messages, a tick that succeeds says little about a version's health, and is no run. */
  hasMessages: boolean;
}

/** Applies the ends of a handler's calls to the job's queues, its counters and its health. */
export class Outcomes {
  readonly #options: OutcomesOptions;

  constructor(options: OutcomesOptions) {
    this.#options = options;
  }

  record(calls: Call[], { emitted, failed }: Pick<Report, "emitted" | "failed">): void {
    const { host, runner, output } = this.#options;
    const reasons = new Map(failed);
    let runs = 0;
    let hasSucceeded = false;
    for (const [index, call] of calls.entries()) {
      const reason = reasons.get(index);
      if (reason === undefined) {
        this.#finish(call);
        if (this.#isRun(call)) runs++;
        hasSucceeded ||= this.#isRun(call) && !isReplay(call);
        continue;
      }
      // One report stands for each stretch of successes.
      if (hasSucceeded) host.onRunStarted?.()(undefined);
      hasSucceeded = false;
      const hint = "`dunlin job logs` has the whole error.";
      this.fail(call, failure("NonZeroExit", runner.masked(reason), hint));
    }
    this.#countRuns(runs);
    // The outcome of the first message stands for the others.
    let onOutcome: Output["onOutcome"];
    if (hasSucceeded) {
      const reportEnd = host.onRunStarted?.();
      if (output && emitted.length > 0) onOutcome = reportEnd;
      reportEnd?.(onOutcome && "unsent");
    }
    for (const each of emitted) {
      this.#emit(each, calls[each[0]], onOutcome);
      onOutcome = undefined;
    }
  }

  /** Sets the call's message aside. The call has left the state as it was. */
  fail(call: Call, cause: Failure): void {
    const { stream, version, counter, host, runner } = this.#options;
    const message = "message" in call ? call.message : undefined;
    const atMs = runner.clock.wallMs();
    this.#finish(call);
    this.#countRuns(1);
    counter.count((stats) => withFailure(stats, atMs, cause.message, message?.topic ?? "onTick"));
    if (message) stream.setAside(message, { version, reason: cause.message });
    if (!isReplay(call)) host.onRunStarted?.()(cause);
  }

  /** The broker hears of a message only after a commit, because its effect on the state must be stored. */
  #finish(call: Call): void {
    const { queues } = this.#options.stream;
    if ("message" in call) {
      queues.input.finish(call);
      queues.markChanged();
    }
    // A tick that changes nothing needs no write, so an idle handler does not wear out the disk.
    else queues.record.nextTickMs = call.nextMs;
  }

  #isRun(call: Call): boolean {
    return "message" in call || !this.#options.hasMessages;
  }

  #countRuns(runs: number): void {
    const { counter, runner } = this.#options;
    const lastRunAtMs = runner.clock.wallMs();
    if (runs > 0) counter.count((stats) => ({ ...stats, runs: stats.runs + runs, lastRunAtMs }));
  }

  #emit(
    [, text, isBase64, topic]: Emitted,
    call: Call | undefined,
    onOutcome: Output["onOutcome"],
  ): void {
    const { output, runner } = this.#options;
    const payload = Buffer.from(text, isBase64 ? "base64" : "utf8");
    const inputTopic = call && "message" in call ? call.message.topic : undefined;
    if (output)
      output.add({ payload, inputTopic, topic, onHandled: undefined, onOutcome, isHeld: true });
    else runner.print(payload.toString());
  }
}

function isReplay(call: Call): boolean {
  return "message" in call && call.message.details?.isReplay === true;
}
