import { type Failure, failure } from "../../core/base/failure.ts";
import { covers, withoutShare } from "../../core/model/net/topic-filters.ts";
import { whyNotPublished } from "../../core/model/net/topic-limits.ts";
import { expandTopic } from "../../core/model/task/topic-template.ts";
import { type MqttPublisherParams, mqttSourceOf } from "../../core/model/trigger.ts";
import { succeedsWithin } from "../../core/platform/clock.ts";
import { type Deferred, deferred } from "../../core/platform/promises.ts";
import type { Outlet } from "../site/outlet.ts";
import type { SiteBroker } from "../site/site-broker.ts";
import {
  inputTopicOf,
  type OutputEntry,
  type OutputMessage,
  type Sender,
  type SenderContext,
} from "./sender.ts";

/** Waiting for the last confirmations keeps the next execution from sending those messages again. */
const LAST_MESSAGES_MS_MAX = 2000;
const ROUTE_CACHE = { entriesMax: 1000, lengthMax: 256 };

/** A remote broker has no `whyNot`, since the node's rules on topics are for the site's broker. */
export type Broker = Pick<SiteBroker, "openOutlet"> & Partial<Pick<SiteBroker, "whyNot">>;

/** What the running version does with the output for one input topic. */
interface Route {
  topic: string;
  refusal: Failure | undefined;
  stored: Pick<OutputMessage, "topic" | "details">;
}

/** Sends each message of the output queue to an MQTT broker. */
export class MqttSender implements Sender {
  readonly #broker: Broker;
  readonly #params: MqttPublisherParams | undefined;
  readonly #context: SenderContext;
  readonly #routes = new Map<string | undefined, Route>();
  #outlet: Outlet | undefined;
  #unconfirmed = 0;
  #isTaking = false;
  #isStopped = false;
  #allConfirmed: Deferred | undefined;

  /** `params` is absent for a version that only sends what earlier ones have left. */
  constructor(broker: Broker, params: MqttPublisherParams | undefined, context: SenderContext) {
    this.#broker = broker;
    this.#params = params;
    this.#context = context;
    if (params) this.#openOutlet();
  }

  get sendsAtOnce(): boolean {
    return this.#outlet?.isConnected ?? false;
  }

  addressFor(inputTopic: string | undefined): Route["stored"] {
    return this.#routeFor(inputTopic).stored;
  }

  whyNot(inputTopic: string | undefined): Failure | undefined {
    return this.#routeFor(inputTopic).refusal;
  }

  sendWaiting(): void {
    // Setting a message aside calls this again, which must not nest once for each message.
    if (this.#isTaking) return;
    this.#isTaking = true;
    const { output } = this.#context.queues;
    while (!this.#isStopped && this.#outlet?.hasSpace !== false) {
      const entry = output.take();
      if (!entry) break;
      this.#send(entry);
    }
    this.#isTaking = false;
  }

  async close(): Promise<void> {
    this.#isStopped = true;
    this.#allConfirmed = deferred();
    if (this.sendsAtOnce && this.#unconfirmed > 0)
      await succeedsWithin(this.#context.clock, LAST_MESSAGES_MS_MAX, this.#allConfirmed.promise);
    this.#outlet?.close();
  }

  #openOutlet(): Outlet {
    this.#outlet ??= this.#broker.openOutlet((problem) => {
      this.#context.counter.wait("output", problem);
      this.sendWaiting();
    });
    return this.#outlet;
  }

  #send(entry: OutputEntry): void {
    const params = this.#params;
    const { message } = entry;
    const { details, payload } = message;
    const QoS = details?.QoS;
    // Output for the site's broker keeps the address that its own version gave it.
    const isAddressed = QoS !== undefined && !(params && (params.Broker || details?.isReplay));
    const how = isAddressed ? { QoS, Retain: details?.Retain ?? false } : params;
    if (!how) {
      this.#isStopped = true;
      this.#context.counter.wait("output", "an earlier version's output waits for a publisher");
      return;
    }
    const route = isAddressed ? undefined : this.#routeFor(inputTopicOf(message));
    const topic = route?.topic ?? message.topic;
    const onSettled = (refusal: Failure | undefined): void => {
      if (refusal) this.#onRefused(entry, topic, refusal);
      else this.#context.confirm(entry);
      if (--this.#unconfirmed === 0) this.#allConfirmed?.resolve();
      this.sendWaiting();
    };
    this.#unconfirmed++;
    const refusal = route?.refusal ?? this.#openOutlet().add(topic, payload, how, onSettled);
    if (refusal) onSettled(refusal);
  }

  #onRefused(entry: OutputEntry, topic: string, refusal: Failure): void {
    const { queues, refuse } = this.#context;
    const { message } = entry;
    // An earlier version may have left output with a wrong topic, which this version corrects.
    if (this.#params && this.#routeFor(inputTopicOf(message)).topic !== topic) {
      queues.output.finish(entry);
      queues.output.push({ ...message, details: { ...message.details, isReplay: true } });
    } else refuse(entry, refusal, topic);
  }

  #routeFor(inputTopic: string | undefined): Route {
    const known = this.#routes.get(inputTopic);
    if (known) return known;
    const params = this.#params;
    const { nodeName } = this.#context;
    const topic = expandTopic(params?.Topic ?? "", { topic: inputTopic, nodeName });
    const route =
      params && !params.Broker
        ? {
            topic,
            refusal: this.#whyNotOnSite(topic),
            stored: { topic, details: { QoS: params.QoS, Retain: params.Retain, inputTopic } },
          }
        : { topic, refusal: undefined, stored: { topic: inputTopic ?? "", details: undefined } };
    if (this.#routes.size >= ROUTE_CACHE.entriesMax) this.#routes.clear();
    if ((inputTopic?.length ?? 0) <= ROUTE_CACHE.lengthMax) this.#routes.set(inputTopic, route);
    return route;
  }

  /** The bid has checked the topics that follow from the trigger, but a handler may choose others. */
  #whyNotOnSite(topic: string): Failure | undefined {
    const source = mqttSourceOf(this.#context.trigger);
    // A job whose output always fires its trigger is refused. This check is for the other jobs.
    if (source && covers(withoutShare(source.Topic), topic))
      return failure(
        "RequestRefused",
        `Its output was not sent, since ${topic} would fire the trigger again`,
        "Publish outside the trigger's Topic.",
      );
    // The outlet has a better reason for a topic that is invalid.
    const rule = whyNotPublished(topic) ? undefined : this.#broker.whyNot?.(topic, "publish");
    if (rule === undefined) return undefined;
    return failure(
      "RequestRefused",
      `Its output was not sent, since the node ${rule}`,
      "Publish to a topic that the node allows.",
    );
  }
}
