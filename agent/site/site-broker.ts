import { splitGrant } from "../../core/model/grant.ts";
import { covers } from "../../core/model/topic-filters.ts";
import type { MqttPublisherParams, MqttTrigger } from "../../core/model/trigger.ts";
import type { Closable } from "../../core/platform/cleanup.ts";
import { whenOutOfReach } from "./out-of-reach.ts";
import { Outlet, type Sending } from "./outlet.ts";
import { dialSite, RETRY_MS } from "./site-client.ts";

/** The MQTT broker of the device's own site, as far as its owner lets jobs use it. */
export class SiteBroker {
  readonly #url: string;
  readonly #allowed: { filter: string; mayPublish: boolean }[];
  #shared: Outlet | undefined;

  /** Each of `allowedTopics` is `FILTER`, or `FILTER:rw` to allow publishing too. */
  constructor(url: string, allowedTopics: string[]) {
    this.#url = url;
    this.#allowed = allowedTopics.map(splitGrant).map(({ subject, isWritable }) => ({
      filter: subject,
      mayPublish: isWritable,
    }));
  }

  /** Reads on from the node's name. */
  whyNot(filter: string, use: "subscribe" | "publish"): string | undefined {
    if (
      this.#allowed.some(
        (rule) => (rule.mayPublish || use === "subscribe") && covers(rule.filter, filter),
      )
    )
      return undefined;
    return `lets no job ${use} to ${filter} (its agent needs --allow-topic '${filter}${use === "publish" ? ":rw" : ""}')`;
  }

  /** On a connection of its own, so that filters which overlap don't get each other's messages twice. */
  subscribe(
    { Topic, QoS }: MqttTrigger["MQTT"],
    onMessage: (topic: string, payload: Buffer) => void,
    onState: (problem: string | undefined) => void,
  ): Closable {
    const client = dialSite(this.#url);
    let retry: ReturnType<typeof setTimeout> | undefined;
    const ask = (): void => {
      client.subscribe(Topic, { qos: QoS }, (error, _granted, answer) => {
        // Without an answer the connection has ended, which is told as that.
        if (!answer || client.disconnecting) return;
        onState(error ? `the site's broker refuses ${Topic}` : undefined);
        // It keeps the connection open, and won't say when its rules change.
        if (error) retry = setTimeout(ask, RETRY_MS);
      });
    };
    onState("the site's broker has not answered yet");
    const watch = whenOutOfReach(client, (problem) => {
      clearTimeout(retry);
      onState(problem);
    });
    client.on("connect", ask);
    client.on("message", (topic, payload, { retain }) => {
      // What a broker has retained would fire again at each connection.
      if (!retain && !client.disconnecting) onMessage(topic, payload);
    });
    return {
      close() {
        clearTimeout(retry);
        watch.close();
        client.end(true);
      },
    };
  }

  /** On a connection of its own, so that one job's messages hold up no other's. */
  openOutlet(onState: (problem: string | undefined) => void): Outlet {
    return new Outlet(dialSite(this.#url), onState);
  }

  /** For a job that sends one message. */
  publish(
    topic: string,
    payload: Buffer,
    params: MqttPublisherParams,
    sending?: Sending,
  ): Promise<void> {
    this.#shared ??= this.openOutlet(() => {});
    return this.#shared.send(topic, payload, params, sending);
  }

  close(): void {
    this.#shared?.close();
  }
}
