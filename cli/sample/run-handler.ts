import type { Item, Loaded, Report } from "../../agent/engines/handler-protocol.ts";
import { messageItem } from "../../agent/triggers/handlers/calls.ts";
import { callMsMaxOf, type Feed, runInstance } from "../../agent/triggers/handlers/instance.ts";
import { mismatchOf, NO_HANDLER } from "../../agent/triggers/handlers/mismatch.ts";
import { Ticks } from "../../agent/triggers/handlers/ticks.ts";
import { formatDuration, parseDuration } from "../../core/base/duration.ts";
import { invalid } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { whyNotPublished } from "../../core/model/net/topic-limits.ts";
import type { SampleMessage } from "./read-sample.ts";
import type { SampleRun } from "./sample-run.ts";

const TICKS_MAX = 1_000_000;
const FINISHED = new RunError("Stopped", "The sample has ended", "");

type Call = SampleMessage | Pick<SampleMessage, "atMs" | "place">;

/**
 * Gives the sample to the task's handler, and returns the lines of the state's log. Returns undefined
 * if the script is no handler. The clock goes on for `extraMs` after the last message.
 */
export async function runHandler(run: SampleRun, extraMs: number): Promise<string[] | undefined> {
  const { runner, task, trigger, signal } = run;
  const feed = new SampleFeed(run, callsOf(run, extraMs));
  for (;;) {
    const ending = await runInstance(runner, feed, { callMsMax: callMsMaxOf(task), signal });
    signal.throwIfAborted();
    if (feed.isFinished) return feed.log;
    const failure = ending ?? (trigger.Every && mismatchOf(NO_HANDLER, trigger));
    if (!failure) return undefined;
    if (!feed.call) throw RunError.from(failure);
    // As on a node, the next instance starts with the state of the last call that ended.
    run.onFailure(feed.call.place, failure.message);
    feed.call = undefined;
  }
}

/** The messages and every tick between them, as on a node that keeps up. A last tick ends the open window. */
function callsOf({ messages, trigger, time }: SampleRun, extraMs: number): Iterator<Call> {
  const { Every } = trigger;
  const lastMs = messages.at(-1)?.atMs ?? time.nowMs;
  const everyMs = Every === undefined ? 0 : parseDuration(Every);
  const endMs = lastMs + Math.max(extraMs, everyMs);
  if (Every && (endMs - time.nowMs) / everyMs > TICKS_MAX)
    throw invalid(
      `The sample lasts ${formatDuration(endMs - time.nowMs)}, which has more than ${TICKS_MAX} ticks of ${Every}`,
      "Check its first and last times, or take a shorter part of it.",
    );
  const ticks = new Ticks(Every, time.nowMs);

  function* ticksUntil(untilMs: number): Generator<Call> {
    for (let atMs = ticks.nextMs; atMs <= untilMs; atMs = ticks.nextMs) {
      ticks.take(atMs, atMs);
      yield { atMs, place: `The tick at ${new Date(atMs).toISOString()}` };
    }
  }
  return (function* () {
    for (const message of messages) {
      yield* ticksUntil(message.atMs);
      yield message;
    }
    yield* ticksUntil(endMs);
  })();
}

/** Gives one call at a time, so that the clock can follow and each failure has its line. */
class SampleFeed implements Feed {
  /** The call that the handler has been given and has not reported. */
  call: Call | undefined;
  log: string[] = [];
  isFinished = false;
  readonly #run: SampleRun;
  readonly #calls: Iterator<Call>;

  constructor(run: SampleRun, calls: Iterator<Call>) {
    this.#run = run;
    this.#calls = calls;
  }

  async state(): Promise<string> {
    return `[${this.log.join()}]`;
  }

  onLoaded(loaded: Loaded): void {
    const mismatch = mismatchOf(loaded, this.#run.trigger);
    if (mismatch) throw RunError.from(mismatch);
  }

  onReport({ handled, state, emitted, failed }: Report, stateChanges: string): void {
    if (state === "whole") this.log = [];
    if (state) this.log.push(stateChanges);
    const { call } = this;
    if (!call || handled === 0) return;
    this.call = undefined;
    const inputTopic = "topic" in call ? call.topic : undefined;
    for (const [, text, isBase64, topic] of emitted) {
      const payload = Buffer.from(text, isBase64 ? "base64" : "utf8");
      const flaw = topic === undefined ? undefined : whyNotPublished(topic);
      if (flaw) this.#run.onFailure(call.place, `The topic that was given to emit ${flaw}`);
      else this.#run.onOutput({ payload, topic: topic ?? inputTopic });
    }
    for (const [, reason] of failed) this.#run.onFailure(call.place, reason);
  }

  async next(): Promise<Item[]> {
    if (this.call) return [];
    const { done, value: call } = this.#calls.next();
    this.isFinished = done === true;
    if (done) throw FINISHED;
    this.call = call;
    this.#run.time.nowMs = call.atMs;
    return ["topic" in call ? messageItem(call) : [call.atMs]];
  }
}
