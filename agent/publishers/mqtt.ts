import { buffer } from "node:stream/consumers";
import { RunError } from "../../core/base/failure.ts";
import { formatBytes, MiB } from "../../core/base/units.ts";
import { expandTopic } from "../../core/model/task/topic-template.ts";
import type { BrokerCredentials, MqttPublisherParams } from "../../core/model/trigger.ts";
import { MqttSender } from "../forwarding/mqtt-sender.ts";
import type { RemoteAccess, RemoteBroker } from "../forwarding/remote-broker.ts";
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

/** Sends a run's stdout, if the run succeeded, as one message: to the site's broker, or to `Broker`. */
export function mqttPublisher(
  site: SiteBroker | undefined,
  access: RemoteAccess,
): Publisher<MqttPublisherParams> {
  const remoteBroker = async (
    url: string,
    credentials?: BrokerCredentials,
  ): Promise<RemoteBroker> =>
    new (await import("../forwarding/remote-broker.ts")).RemoteBroker(url, credentials, access);
  const brokerFor = async ({
    Broker,
    Credentials,
  }: MqttPublisherParams): Promise<SiteBroker | RemoteBroker | undefined> =>
    Broker ? remoteBroker(Broker, Credentials) : site;
  return {
    // A job with a Broker needs no publisher that is advertised.
    isUsable: async () => site !== undefined,
    formFor: () => undefined,

    async whyNot({ Broker }) {
      const reason = Broker && (await (await remoteBroker(Broker)).whyForbidden());
      return reason ? { reason, temporary: false } : undefined;
    },

    async openSender(params: MqttPublisherParams | undefined, context) {
      const broker = params ? await brokerFor(params) : site;
      return broker && new MqttSender(broker, params, context);
    },

    async publish(params, { stdout, facts, signal, onRetry }) {
      if (!stdout || stdout.size === 0) return undefined;
      if (stdout.size > MESSAGE_BYTES_MAX) throw messageTooLarge();
      const { Broker } = params;
      const broker = await brokerFor(params);
      if (!broker) throw new Error("this node has no site broker");
      const Topic = expandTopic(params.Topic, facts);
      await broker.publish(Topic, await buffer(stdout.read()), params, { signal, onRetry });
      return { Type: "mqtt", Params: { Topic, ...(Broker && { Broker }) } };
    },
  };
}
