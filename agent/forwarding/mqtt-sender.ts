import { type Failure, failure, failureOf, RunError } from "../../core/base/failure.ts";
import { covers, withoutShare } from "../../core/model/net/topic-filters.ts";
import { expandTopic } from "../../core/model/task/topic-template.ts";
import { type MqttPublisherParams, mqttSourceOf } from "../../core/model/trigger.ts";
import { succeedsWithin } from "../../core/platform/clock.ts";
import type { Outlet } from "../site/outlet.ts";
import type { SiteBroker } from "../site/site-broker.ts";
import {
  inputTopicOf,
  type OutputEntry,
  type OutputMessage,
  type Sender,
  type SenderContext,
} from "./sender.ts";

const UNCONFIRMED_MESSAGES_MAX = 64;
/** Waiting for the last confirmations keeps the next execution from sending those messages again. */
const LAST_MESSAGES_MS_MAX = 2000;

/** Sends each message of the output queue to an MQTT broker. */
export class MqttSender implements Sender {
  readonly #broker: SiteBroker;
  readonly #params: MqttPublisherParams | undefined;
  readonly #context: SenderContext;
  readonly #unconfirmed = new Set<Promise<void>>();
  #outlet: Outlet | undefined;
  #state: "open" | "closing" | "closed" = "open";

  /** `params` is absent for a version that only sends what earlier ones have left. */
  constructor(broker: SiteBroker, params: MqttPublisherParams | undefined, context: SenderContext) {
    this.#broker = broker;
    this.#params = params;
    this.#context = context;
    if (params) this.#openOutlet();
  }

  get sendsAtOnce(): boolean {
    return this.#outlet?.isConnected ?? false;
  }

  addressFor(inputTopic: string | undefined): Pick<OutputMessage, "topic" | "details"> {
    const params = this.#params;
    const details = params && { QoS: params.QoS, Retain: params.Retain, inputTopic };
    return { topic: this.#topicFor(inputTopic), details };
  }

  whyNot(inputTopic: string | undefined): Failure | undefined {
    const source = mqttSourceOf(this.#context.trigger);
    const topic = this.#topicFor(inputTopic);
    // A job whose output always fires its trigger is refused. This check is for the other jobs.
    if (!source || !covers(withoutShare(source.Topic), topic)) return undefined;
    return failure(
      "RequestRefused",
      `Its output was not sent, since ${topic} would fire the trigger again`,
      "Publish outside the trigger's Topic.",
    );
  }

  sendWaiting(): void {
    while (this.#state === "open" && this.#unconfirmed.size < UNCONFIRMED_MESSAGES_MAX) {
      const entry = this.#context.queues.output.take();
      if (!entry) return;
      const sent: Promise<void> = this.#send(entry).then(() => {
        this.#unconfirmed.delete(sent);
        this.sendWaiting();
      });
      this.#unconfirmed.add(sent);
    }
  }

  async close(): Promise<void> {
    this.#state = "closing";
    const confirmations = Promise.all(this.#unconfirmed);
    if (this.sendsAtOnce)
      await succeedsWithin(this.#context.clock, LAST_MESSAGES_MS_MAX, confirmations);
    this.#state = "closed";
    this.#outlet?.close();
    await confirmations;
  }

  #topicFor(topic: string | undefined): string {
    return expandTopic(this.#params?.Topic ?? "", { topic, nodeName: this.#context.nodeName });
  }

  #openOutlet(): Outlet {
    const { counter } = this.#context;
    this.#outlet ??= this.#broker.openOutlet((problem) => counter.wait("output", problem));
    return this.#outlet;
  }

  async #send(entry: OutputEntry): Promise<void> {
    const params = this.#params;
    const { queues, confirm, refuse } = this.#context;
    const { message } = entry;
    const { QoS, Retain = false, isReplay } = message.details ?? {};
    const inputTopic = inputTopicOf(message);
    const current = isReplay || QoS === undefined ? params : undefined;
    const topic = current ? this.#topicFor(inputTopic) : message.topic;
    try {
      const loop = current && this.whyNot(inputTopic);
      if (loop) throw RunError.from(loop);
      await this.#openOutlet().send(topic, message.payload, current ?? { QoS: QoS ?? 1, Retain });
      confirm(entry);
    } catch (error) {
      if (this.#state === "closed") return;
      // An earlier version may have left output with a wrong topic, which this version corrects.
      if (params && !current && this.#topicFor(inputTopic) !== topic) {
        queues.output.finish(entry);
        return queues.output.push({ ...message, details: { ...message.details, isReplay: true } });
      }
      refuse(entry, failureOf(error));
    }
  }
}
