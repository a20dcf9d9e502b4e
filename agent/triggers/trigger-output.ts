import { type Failure, failure, failureOf, RunError } from "../../core/base/failure.ts";
import { covers, withoutShare } from "../../core/model/net/topic-filters.ts";
import { expandTopic } from "../../core/model/task/topic-template.ts";
import {
  type MqttPublisherParams,
  mqttSourceOf,
  type TriggerSpec,
  withFailure,
} from "../../core/model/trigger.ts";
import { Alarm, type Clock, succeedsWithin } from "../../core/platform/clock.ts";
import type { Outlet } from "../site/outlet.ts";
import type { SiteBroker } from "../site/site-broker.ts";
import type { Counter } from "../streams/counter.ts";
import type { OutputDetails } from "../streams/job-queues.ts";
import type { Entry, Message } from "../streams/queue.ts";
import type { Stream } from "../streams/stream.ts";

const UNCONFIRMED_MESSAGES_MAX = 64;
/** Waiting for the last confirmations keeps the next execution from sending those messages again. */
const LAST_MESSAGES_MS_MAX = 2000;

/** Output that the broker has not answered by then does not count against its version's health. */
const REFUSAL_WAIT_MS = 10_000;

type OnOutcome = (failure: Failure | undefined) => void;

export interface Output {
  payload: Buffer;
  inputTopic: string | undefined;
  topic?: string;
  /** Called once the broker has confirmed the output. */
  onHandled: (() => void) | undefined;
  /** Called once, with the broker's refusal if that arrives within `REFUSAL_WAIT_MS`. */
  onOutcome: OnOutcome | undefined;
  /** A handler's output is sent only once it is committed together with the state. */
  isHeld?: boolean;
}

interface TriggerOutputOptions {
  /** Absent for a version that only sends what earlier ones have left. */
  params: MqttPublisherParams | undefined;
  trigger: TriggerSpec;
  version: number;
  nodeName: string;
  stream: Stream;
  broker: Pick<SiteBroker, "openOutlet">;
  counter: Counter;
  clock: Clock;
}

/** Puts what a trigger's runs print into the job's output queue, and sends that queue in order. */
export class TriggerOutput {
  readonly #options: TriggerOutputOptions;
  readonly #unconfirmed = new Set<Promise<void>>();
  readonly #outcomeCallbacks = new Map<Message<OutputDetails>, OnOutcome>();
  readonly #outcomeAlarm: Alarm;
  #outlet: Outlet | undefined;
  #state: "open" | "closing" | "closed" = "open";

  constructor(options: TriggerOutputOptions) {
    this.#options = options;
    this.#outcomeAlarm = new Alarm(options.clock);
    options.stream.readers.add(this.#sendWaiting);
    if (options.params) this.#openOutlet();
    this.#sendWaiting();
  }

  /** Why the output of a run for that topic must not be sent. */
  whyNot(inputTopic: string | undefined): Failure | undefined {
    const source = mqttSourceOf(this.#options.trigger);
    const topic = this.#topicFor(inputTopic);
    // A job whose output always fires its trigger is refused. This check is for the other jobs.
    if (!source || !covers(withoutShare(source.Topic), topic)) return undefined;
    return failure(
      "RequestRefused",
      `Its output was not sent, since ${topic} would fire the trigger again`,
      "Publish outside the trigger's Topic.",
    );
  }

  add({ payload, inputTopic, onHandled, onOutcome, isHeld }: Output): void {
    const { params, stream, clock } = this.#options;
    const details = params && { QoS: params.QoS, Retain: params.Retain, inputTopic };
    const topic = this.#topicFor(inputTopic);
    const message = { atMs: clock.wallMs(), topic, payload, details, onHandled, isHeld };
    if (onOutcome) this.#awaitOutcome(message, onOutcome);
    stream.queues.output.push(message);
    // No broker holds a cron run's input, so its output is the only copy.
    if (inputTopic === undefined && !this.#outlet?.isConnected) void stream.queues.commit();
  }

  async close(): Promise<void> {
    const { stream, clock, counter } = this.#options;
    this.#state = "closing";
    this.#outcomeAlarm.clear();
    this.#outcomeCallbacks.clear();
    stream.readers.delete(this.#sendWaiting);
    const confirmations = Promise.all(this.#unconfirmed);
    if (this.#outlet?.isConnected) await succeedsWithin(clock, LAST_MESSAGES_MS_MAX, confirmations);
    this.#state = "closed";
    this.#outlet?.close();
    await confirmations;
    stream.queues.output.rewind();
    counter.wait("output", undefined);
  }

  #awaitOutcome(message: Message<OutputDetails>, onOutcome: OnOutcome): void {
    // The timer starts again whenever no earlier output is waiting for an answer.
    if (this.#outcomeCallbacks.size === 0)
      this.#outcomeAlarm.set(REFUSAL_WAIT_MS, () => {
        for (const waiting of [...this.#outcomeCallbacks.keys()])
          this.#reportOutcome(waiting, undefined);
      });
    this.#outcomeCallbacks.set(message, onOutcome);
  }

  #reportOutcome(message: Message<OutputDetails>, refusal: Failure | undefined): void {
    const onOutcome = this.#outcomeCallbacks.get(message);
    this.#outcomeCallbacks.delete(message);
    onOutcome?.(refusal);
  }

  #topicFor(topic: string | undefined): string {
    const { params, nodeName } = this.#options;
    return expandTopic(params?.Topic ?? "", { topic, nodeName });
  }

  #openOutlet(): Outlet {
    const { broker, counter } = this.#options;
    this.#outlet ??= broker.openOutlet((problem) => counter.wait("output", problem));
    return this.#outlet;
  }

  readonly #sendWaiting = (): void => {
    while (this.#state === "open" && this.#unconfirmed.size < UNCONFIRMED_MESSAGES_MAX) {
      const entry = this.#options.stream.queues.output.take();
      if (!entry) return;
      const sent: Promise<void> = this.#send(entry).then(() => {
        this.#unconfirmed.delete(sent);
        this.#sendWaiting();
      });
      this.#unconfirmed.add(sent);
    }
  };

  async #send(entry: Entry<OutputDetails>): Promise<void> {
    const { params, stream, counter, clock, version } = this.#options;
    const { message } = entry;
    const { payload, details = { QoS: 1, Retain: false } } = message;
    const current = details.isReplay ? params : undefined;
    const topic = current ? this.#topicFor(details.inputTopic) : message.topic;
    try {
      const loop = current && this.whyNot(details.inputTopic);
      if (loop) throw RunError.from(loop);
      await this.#openOutlet().send(topic, payload, current ?? details);
      stream.queues.output.finish(entry);
      message.onHandled?.();
      this.#reportOutcome(message, undefined);
    } catch (error) {
      if (this.#state === "closed") return;
      // An earlier version may have left output with a wrong topic, which this version corrects.
      if (params && !current && this.#topicFor(details.inputTopic) !== topic) {
        stream.queues.output.finish(entry);
        return stream.queues.output.push({ ...message, details: { ...details, isReplay: true } });
      }
      const refusal = failureOf(error);
      counter.count((stats) => withFailure(stats, clock.wallMs(), refusal.message));
      stream.queues.output.finish(entry);
      stream.setAside({ ...message, topic }, { version, reason: refusal.message, output: details });
      this.#reportOutcome(message, refusal);
    }
  }
}
