import { buffer } from "node:stream/consumers";
import { RunError } from "../../core/base/failure.ts";
import { formatBytes, MiB } from "../../core/base/units.ts";
import { expandTopic } from "../../core/model/task/topic-template.ts";
import type { MqttPublisherParams } from "../../core/model/trigger.ts";
import { MqttSender } from "../forwarding/mqtt-sender.ts";
import type { SiteBroker } from "../site/site-broker.ts";
import type { Publisher } from "./publisher.ts";

export const MESSAGE_BYTES_MAX = 1 * MiB;

export function messageTooLarge(): RunError {
  return new RunError(
    "OutputLimit",
    `The task printed more than the ${formatBytes(MESSAGE_BYTES_MAX)} that go into one message`,
    "Print less to stdout.",
  );
}

/** Sends the stdout of a run that succeeded to the site's broker, as one message. */
export function mqttPublisher(broker: SiteBroker): Publisher<MqttPublisherParams> {
  return {
    formFor: () => undefined,
    openSender: async (params, context) => new MqttSender(broker, params, context),
    async publish(params, { stdout, facts, signal, onRetry }) {
      if (!stdout || stdout.size === 0) return undefined;
      if (stdout.size > MESSAGE_BYTES_MAX) throw messageTooLarge();
      const Topic = expandTopic(params.Topic, facts);
      await broker.publish(Topic, await buffer(stdout.read()), params, { signal, onRetry });
      return { Type: "mqtt", Params: { Topic } };
    },
  };
}
