import { type Failure, failureOf, RunError } from "../../core/model/failure.ts";
import { covers, withoutShare } from "../../core/model/topic-filters.ts";
import { expandTopic } from "../../core/model/topic-template.ts";
import { isCron, type MqttPublisherParams, type TriggerSpec } from "../../core/model/trigger.ts";
import { type Clock, withDeadline } from "../../core/platform/clock.ts";
import { abortable } from "../../core/platform/promises.ts";
import type { Outlet } from "../site/outlet.ts";
import type { SiteBroker } from "../site/site-broker.ts";
import type { Firing } from "./firing.ts";

/** Past this the next run waits for the broker, and the trigger's backlog takes the strain. */
const UNCONFIRMED_MESSAGES_MAX = 64;
const LAST_MESSAGES_MS_MAX = 2000;

interface TriggerOutputOptions {
  params: MqttPublisherParams;
  trigger: TriggerSpec;
  nodeName: string;
  clock: Clock;
  onState(problem: string | undefined): void;
  /** The run has ended well, but its message never got through. */
  onLoss(firing: Firing, failure: Failure): void;
}

/** Sends on what a trigger's runs print, without holding each until the broker has answered. */
export class TriggerOutput {
  readonly #options: TriggerOutputOptions;
  readonly #outlet: Outlet;
  readonly #unconfirmed = new Set<Promise<unknown>>();

  constructor(broker: SiteBroker, options: TriggerOutputOptions) {
    this.#options = options;
    this.#outlet = broker.openOutlet(options.onState);
  }

  readonly publish = async (stdout: Buffer, firing: Firing, signal: AbortSignal): Promise<void> => {
    const { params, trigger, nodeName, onLoss } = this.#options;
    const topic = expandTopic(params.Topic, { topic: firing.topic, nodeName });
    // A job is refused if all of its output would. This is for the topics of which only some do.
    if (!isCron(trigger) && covers(withoutShare(trigger.MQTT.Topic), topic))
      throw new RunError(
        "RequestRefused",
        `Its output was not sent, since ${topic} would fire the trigger again`,
        "Publish outside the trigger's Topic.",
      );
    while (this.#unconfirmed.size >= UNCONFIRMED_MESSAGES_MAX)
      await abortable(Promise.race(this.#unconfirmed), signal);
    const sent: Promise<unknown> = this.#outlet
      .send(topic, stdout, params)
      .catch((error: unknown) => onLoss(firing, failureOf(error)))
      .then(() => this.#unconfirmed.delete(sent));
    this.#unconfirmed.add(sent);
  };

  async close(): Promise<void> {
    const settled = Promise.all(this.#unconfirmed);
    if (this.#outlet.isConnected)
      await withDeadline(this.#options.clock, { afterMs: LAST_MESSAGES_MS_MAX }, (signal) =>
        abortable(settled, signal),
      ).catch(() => {});
    this.#outlet.close();
    await settled;
  }
}
