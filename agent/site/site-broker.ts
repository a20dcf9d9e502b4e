import { splitGrant } from "../../core/model/net/grant.ts";
import { covers } from "../../core/model/net/topic-filters.ts";
import type { MqttPublisherParams } from "../../core/model/trigger.ts";
import { Outlet, type Sending } from "./outlet.ts";
import { removeSession, Session, type SessionOptions } from "./session.ts";
import { dialSite, type Site } from "./site-client.ts";

/** The MQTT broker of the device's own site, as far as its owner lets jobs use it. */
export class SiteBroker {
  readonly #site: Site;
  readonly #allowed: { filter: string; mayPublish: boolean }[];
  #shared: Outlet | undefined;

  /** Each of `allowedTopics` is `FILTER`, or `FILTER:rw` to allow publishing too. */
  constructor(url: string, allowedTopics: string[], trust?: Site["trust"]) {
    this.#site = { url, trust };
    this.#allowed = allowedTopics.map(splitGrant).map(({ subject, isWritable }) => ({
      filter: subject,
      mayPublish: isWritable,
    }));
  }

  /** Why a job may not use the filter, as a phrase that follows the node's name. */
  whyNot(filter: string, use: "subscribe" | "publish"): string | undefined {
    if (
      this.#allowed.some(
        (rule) => (rule.mayPublish || use === "subscribe") && covers(rule.filter, filter),
      )
    )
      return undefined;
    return `lets no job ${use} to ${filter} (its agent needs --allow-topic '${filter}${use === "publish" ? ":rw" : ""}')`;
  }

  /** Each session has its own connection, so that overlapping filters get no message twice. */
  openSession(options: SessionOptions): Session {
    return new Session(this.#site, options);
  }

  /** Tries until the broker answers. @throws the signal's reason. */
  removeSession(clientKey: string, signal: AbortSignal): Promise<void> {
    return removeSession(this.#site, clientKey, signal);
  }

  /** Each outlet has its own connection, so that one job's messages can't delay another's. */
  openOutlet(onState: (problem: string | undefined) => void): Outlet {
    return new Outlet(dialSite(this.#site), onState);
  }

  /** Publishes over a shared connection, for a job that sends one message. */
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
