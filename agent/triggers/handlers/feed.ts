import { RunError } from "../../../core/base/failure.ts";
import { KiB } from "../../../core/base/units.ts";
import type { StreamTrigger } from "../../../core/model/trigger.ts";
import { Alarm, type Clock } from "../../../core/platform/clock.ts";
import type { Item, Loaded, Report } from "../../engines/handler-protocol.ts";
import type { InputDetails } from "../../streams/job-queues.ts";
import type { Entry } from "../../streams/queue.ts";
import type { Stream } from "../../streams/stream.ts";
import { type Call, itemOf } from "./calls.ts";
import type { Feed } from "./instance.ts";
import { mismatchOf } from "./mismatch.ts";
import type { Outcomes } from "./outcomes.ts";
import { Ticks } from "./ticks.ts";

/** What one exchange carries. The handler holds all of it in its own memory. */
const ITEMS_MAX = { count: 500, bytes: 128 * KiB };
/** The wall clock may be set at any time, so a wait for the next tick is this long at most. */
const CLOCK_CHECK_MS = 10_000;

export interface StreamFeedOptions {
  trigger: StreamTrigger;
  stream: Stream;
  outcomes: Outcomes;
  clock: Clock;
  /** This many calls are given one at a time, to find the one that ends the instance. */
  singleCalls: number;
}

/** Gives one instance of a handler the messages of the job's queue, with the ticks between them. */
export class StreamFeed implements Feed {
  /** The calls that the handler has been given and has not reported, oldest first. */
  unreported: Call[] = [];
  singleCalls: number;
  /** The one unreported call was given alone on purpose. */
  isSingle = false;
  readonly #options: StreamFeedOptions;
  readonly #ticks: Ticks;
  /** A message that was taken from the queue, and waits for the tick before it. */
  #afterTick: Entry<InputDetails> | undefined;

  constructor(options: StreamFeedOptions) {
    const { trigger, stream, clock } = options;
    const { record } = stream.queues;
    this.#options = options;
    this.singleCalls = options.singleCalls;
    this.#ticks = new Ticks(trigger.Every, clock.wallMs(), record.nextTickMs);
    record.nextTickMs = trigger.Every ? this.#ticks.nextMs : undefined;
  }

  state(): Promise<string> {
    return this.#options.stream.state.log();
  }

  onLoaded(loaded: Loaded): void {
    const mismatch = mismatchOf(loaded, this.#options.trigger);
    if (mismatch) throw RunError.from(mismatch);
  }

  /** The state, the position in the input and the output change together, so one commit has them all. */
  onReport(report: Report, stateChanges: string): void {
    const { stream, outcomes } = this.#options;
    if (report.state) stream.state.append(stateChanges, report.state === "whole");
    outcomes.record(this.unreported.splice(0, report.handled), report);
  }

  async next(signal: AbortSignal, waitMs: number | undefined): Promise<Item[]> {
    const { stream, clock } = this.#options;
    const untilMs = clock.monotonicMs() + (waitMs ?? Number.POSITIVE_INFINITY);
    for (;;) {
      if (!stream.hasSpaceForOutput) await stream.whenSpaceForOutput(signal);
      signal.throwIfAborted();
      if (this.unreported.length > 0) return [];
      this.unreported = this.#take();
      const leftMs = untilMs - clock.monotonicMs();
      if (this.unreported.length > 0 || leftMs <= 0) return this.unreported.map(itemOf);
      await this.#whenReadable(signal, leftMs);
    }
  }

  #take(): Call[] {
    const { input } = this.#options.stream.queues;
    const nowMs = this.#options.clock.wallMs();
    const calls: Call[] = [];
    const countMax = this.singleCalls > 0 ? 1 : ITEMS_MAX.count;
    for (let bytes = 0; calls.length < countMax && bytes < ITEMS_MAX.bytes; ) {
      const entry = this.#afterTick ?? input.take();
      // A tick must not overtake older messages that are still being read from disk.
      if (!entry && input.hasUntaken) break;
      const timeMs = this.#ticks.take(entry?.message.atMs ?? nowMs, nowMs);
      this.#afterTick = timeMs === undefined ? undefined : entry;
      if (timeMs !== undefined) calls.push({ timeMs, nextMs: this.#ticks.nextMs });
      else if (entry) {
        calls.push(entry);
        bytes += entry.message.topic.length + entry.message.payload.length;
      } else break;
    }
    this.isSingle = this.singleCalls > 0;
    if (this.isSingle) this.singleCalls -= calls.length;
    return calls;
  }

  /** Resolves when a message or a tick may be ready, the time is up, or the signal aborts. */
  #whenReadable(signal: AbortSignal, waitMs: number): Promise<void> {
    const { stream, clock, trigger } = this.#options;
    const alarm = new Alarm(clock);
    const hasTick = trigger.Every && !stream.queues.input.hasUntaken;
    const tickInMs = Math.min(this.#ticks.nextMs - clock.wallMs(), CLOCK_CHECK_MS);
    const delayMs = hasTick ? Math.min(waitMs, tickInMs) : waitMs;
    return new Promise((resolve) => {
      const wake = (): void => {
        alarm.clear();
        stream.readers.delete(wake);
        signal.removeEventListener("abort", wake);
        resolve();
      };
      if (Number.isFinite(delayMs)) alarm.set(delayMs, wake);
      stream.readers.add(wake);
      signal.addEventListener("abort", wake);
    });
  }
}
