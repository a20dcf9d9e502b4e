import { type Failure, failure, failureOf, RunError } from "../../core/base/failure.ts";
import { covers, withoutShare } from "../../core/model/net/topic-filters.ts";
import { expandTopic } from "../../core/model/task/topic-template.ts";
import {
  isCron,
  type MqttPublisherParams,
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

/** Output that has waited this long for the broker is not held against the version that made it. */
const VERDICT_MS_MAX = 10_000;

export interface Output {
  payload: Buffer;
  inputTopic: string | undefined;
  /** Called once the broker has confirmed it. */
  onHandled: (() => void) | undefined;
  /** Called once, with the broker's refusal if that comes soon. */
  onVerdict: ((failure: Failure | undefined) => void) | undefined;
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
  readonly #verdicts = new Map<Message<OutputDetails>, NonNullable<Output["onVerdict"]>>();
  readonly #verdictAlarm: Alarm;
  #outlet: Outlet | undefined;
  #state: "open" | "closing" | "closed" = "open";

  constructor(options: TriggerOutputOptions) {
    this.#options = options;
    this.#verdictAlarm = new Alarm(options.clock);
    options.stream.readers.add(this.#sendWaiting);
    if (options.params) this.#openOutlet();
    this.#sendWaiting();
  }

  /** Why the output of a run for that topic must not be sent. */
  whyNot(inputTopic: string | undefined): Failure | undefined {
    const { trigger } = this.#options;
    const topic = this.#topicFor(inputTopic);
    // A job is refused if all of its output would. This is for the topics of which only some do.
    if (isCron(trigger) || !covers(withoutShare(trigger.MQTT.Topic), topic)) return undefined;
    return failure(
      "RequestRefused",
      `Its output was not sent, since ${topic} would fire the trigger again`,
      "Publish outside the trigger's Topic.",
    );
  }

  add({ payload, inputTopic, onHandled, onVerdict }: Output): void {
    const { params, stream, clock } = this.#options;
    const details = params && { QoS: params.QoS, Retain: params.Retain, inputTopic };
    const topic = this.#topicFor(inputTopic);
    const message = { atMs: clock.wallMs(), topic, payload, details, onHandled };
    if (onVerdict) this.#awaitVerdict(message, onVerdict);
    stream.queues.output.push(message);
    // No broker holds a cron run's input, so its output is the only copy.
    if (inputTopic === undefined && !this.#outlet?.isConnected) void stream.queues.commit();
  }

  async close(): Promise<void> {
    const { stream, clock, counter } = this.#options;
    this.#state = "closing";
    this.#verdictAlarm.clear();
    this.#verdicts.clear();
    stream.readers.delete(this.#sendWaiting);
    const settled = Promise.all(this.#unconfirmed);
    if (this.#outlet?.isConnected) await succeedsWithin(clock, LAST_MESSAGES_MS_MAX, settled);
    this.#state = "closed";
    this.#outlet?.close();
    await settled;
    stream.queues.output.rewind();
    counter.wait("output", undefined);
  }

  #awaitVerdict(message: Message<OutputDetails>, tell: NonNullable<Output["onVerdict"]>): void {
    // A new wait begins whenever all earlier output has had its verdict.
    if (this.#verdicts.size === 0)
      this.#verdictAlarm.set(VERDICT_MS_MAX, () => {
        for (const waiting of [...this.#verdicts.keys()]) this.#tellVerdict(waiting, undefined);
      });
    this.#verdicts.set(message, tell);
  }

  #tellVerdict(message: Message<OutputDetails>, refusal: Failure | undefined): void {
    const tell = this.#verdicts.get(message);
    this.#verdicts.delete(message);
    tell?.(refusal);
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
      this.#tellVerdict(message, undefined);
    } catch (error) {
      if (this.#state === "closed") return;
      // An earlier version may have left output for a topic that only it got wrong.
      if (params && !current && this.#topicFor(details.inputTopic) !== topic) {
        stream.queues.output.finish(entry);
        return stream.queues.output.push({ ...message, details: { ...details, isReplay: true } });
      }
      const refusal = failureOf(error);
      counter.count((tally) => withFailure(tally, clock.wallMs(), refusal.message));
      stream.queues.output.finish(entry);
      stream.setAside({ ...message, topic }, { version, reason: refusal.message, output: details });
      this.#tellVerdict(message, refusal);
    }
  }
}
