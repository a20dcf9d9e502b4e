import { type Failure, failure } from "../../core/base/failure.ts";
import { whyNotPublished } from "../../core/model/net/topic-limits.ts";
import type { Spec } from "../../core/model/task/task.ts";
import { withFailure } from "../../core/model/trigger.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { hasLineBreak } from "../forwarding/lines.ts";
import {
  inputTopicOf,
  type OutputEntry,
  type OutputMessage,
  type Sender,
  type SenderContext,
} from "../forwarding/sender.ts";
import type { Publishers } from "../publishers/publisher.ts";
import { redactedFailure } from "../secrets/redact.ts";
import { maskedExcerptOf } from "../streams/failed-messages.ts";
import type { Stream } from "../streams/stream.ts";

/** Output that has no answer by then does not count against its version's health. */
const REFUSAL_WAIT_MS = 10_000;

type OnOutcome = (failure: Failure | undefined) => void;

export interface Output {
  payload: Buffer;
  inputTopic: string | undefined;
  /** A handler's choice, which takes the place of the input's topic. */
  topic?: string;
  /** Called once the destination has confirmed the output. */
  onHandled: (() => void) | undefined;
  /** Called once, with the destination's refusal if that arrives within `REFUSAL_WAIT_MS`. */
  onOutcome: OnOutcome | undefined;
  /** A handler's output is sent only once it is committed together with the state. */
  isHeld?: boolean;
}

interface TriggerOutputOptions
  extends Omit<SenderContext, "queues" | "outputBytesMax" | "confirm" | "refuse"> {
  /** With its secrets resolved. Absent for a version that only sends what earlier ones have left. */
  publisher: Spec | undefined;
  publishers: Publishers;
  version: number;
  stream: Stream;
}

/** Puts a trigger's output into the job's output queue, and has the publisher's sender drain it. */
export class TriggerOutput {
  readonly #options: TriggerOutputOptions;
  readonly #outcomeCallbacks = new Map<OutputMessage, OnOutcome>();
  readonly #outcomeAlarm: Alarm;
  #sender: Sender | undefined;
  #lastValidTopic: string | undefined;

  private constructor(options: TriggerOutputOptions) {
    this.#options = options;
    this.#outcomeAlarm = new Alarm(options.clock);
  }

  static async open(options: TriggerOutputOptions): Promise<TriggerOutput> {
    const { publisher, publishers, stream } = options;
    const output = new TriggerOutput(options);
    // Output for the site's broker is stored with its address, so it needs no publisher.
    output.#sender = await publishers[publisher?.Type ?? "mqtt"]?.openSender?.(publisher?.Params, {
      ...options,
      queues: stream.queues,
      outputBytesMax: () => stream.outputBytesMax,
      confirm: (entry) => output.#confirm(entry),
      refuse: (entry, refusal, topic) => output.#refuse(entry, refusal, topic),
    });
    stream.readers.add(output.#sendWaiting);
    output.#sendWaiting();
    return output;
  }

  /** Why output must not be sent, given its input's topic or the one that a handler chose. */
  whyNot(topic: string | undefined): Failure | undefined {
    return this.#sender?.whyNot?.(topic);
  }

  add({ payload, inputTopic, topic: chosen, onHandled, onOutcome, isHeld }: Output): void {
    const { stream, clock } = this.#options;
    const address = this.#sender?.addressFor?.(chosen ?? inputTopic);
    const topic = address?.topic ?? chosen ?? inputTopic ?? "";
    let details = address?.details;
    if (isHeld && hasLineBreak(payload))
      details = { inputTopic: chosen ?? inputTopic, ...details, isWhole: true };
    const message = { atMs: clock.wallMs(), topic, payload, details, onHandled, isHeld };
    if (onOutcome) this.#awaitOutcome(message, onOutcome);
    const refusal = chosen === undefined ? this.whyNot(inputTopic) : this.#whyNotChosen(chosen);
    if (refusal) {
      this.#setAside(message, refusal);
      return;
    }
    stream.queues.output.push(message);
    const sendsAtOnce = this.#sender?.sendsAtOnce;
    // No broker holds a cron run's input, so its output is the only copy.
    if (isHeld ? sendsAtOnce : inputTopic === undefined && !sendsAtOnce)
      void stream.queues.commit();
  }

  async close(): Promise<void> {
    const { stream, counter } = this.#options;
    this.#outcomeAlarm.clear();
    this.#outcomeCallbacks.clear();
    await this.#sender?.close();
    stream.readers.delete(this.#sendWaiting);
    stream.queues.output.rewind();
    counter.wait("output", undefined);
  }

  readonly #sendWaiting = (): void => this.#sender?.sendWaiting();

  #whyNotChosen(topic: string): Failure | undefined {
    const flaw = topic === this.#lastValidTopic ? undefined : whyNotPublished(topic);
    if (flaw) return invalidTopic(flaw);
    this.#lastValidTopic = topic;
    return this.whyNot(topic);
  }

  #confirm(entry: OutputEntry): void {
    this.#options.stream.queues.output.finish(entry);
    entry.message.onHandled?.();
    this.#reportOutcome(entry.message, undefined);
  }

  #refuse(entry: OutputEntry, refusal: Failure, topic: string | undefined): void {
    this.#options.stream.queues.output.finish(entry);
    this.#setAside(entry.message, refusal, topic);
  }

  #setAside(message: OutputMessage, cause: Failure, topic = message.topic): void {
    const { stream, counter, clock, version, secrets } = this.#options;
    // A handler may put a secret into its output or its topic, and a refusal may quote the topic.
    const refusal = redactedFailure(cause, secrets);
    const masked = maskedExcerptOf(topic, message.payload, secrets);
    counter.count((stats) => withFailure(stats, clock.wallMs(), refusal.message));
    const output = message.details ?? { inputTopic: inputTopicOf(message) };
    stream.setAside({ ...message, topic }, { version, reason: refusal.message, output, masked });
    this.#reportOutcome(message, refusal);
  }

  #awaitOutcome(message: OutputMessage, onOutcome: OnOutcome): void {
    // The timer starts again whenever no earlier output is waiting for an answer.
    if (this.#outcomeCallbacks.size === 0)
      this.#outcomeAlarm.set(REFUSAL_WAIT_MS, () => {
        for (const waiting of [...this.#outcomeCallbacks.keys()])
          this.#reportOutcome(waiting, undefined);
      });
    this.#outcomeCallbacks.set(message, onOutcome);
  }

  #reportOutcome(message: OutputMessage, refusal: Failure | undefined): void {
    if (this.#outcomeCallbacks.size === 0) return;
    const onOutcome = this.#outcomeCallbacks.get(message);
    this.#outcomeCallbacks.delete(message);
    onOutcome?.(refusal);
  }
}

function invalidTopic(flaw: string): Failure {
  return failure(
    "RequestRefused",
    `Its output was not sent, since the topic that it was emitted with ${flaw}`,
    "Give emit a topic like alerts/door.",
  );
}
