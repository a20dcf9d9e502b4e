import { splitGrant } from "../../core/model/net/grant.ts";
import { covers } from "../../core/model/net/topic-filters.ts";
import type { MqttPublisherParams } from "../../core/model/trigger.ts";
import { abortable, deferred } from "../../core/platform/promises.ts";
import { Outlet, type Sending } from "./outlet.ts";
import { Session, type SessionOptions } from "./session.ts";
import { dialSite, type Site, siteEndpoint } from "./site-client.ts";

/** The MQTT broker of the device's own site, as far as its owner lets jobs use it. */
export class SiteBroker {
  readonly #site: Site;
  readonly #allowed: { subject: string; isWritable: boolean }[];
  #shared: Outlet | undefined;

  /** Each of `allowedTopics` is `FILTER`, or `FILTER:rw` to allow publishing too. */
  constructor(url: string, allowedTopics: string[], trust?: Site["trust"]) {
    this.#site = { url, trust };
    this.#allowed = allowedTopics.map(splitGrant);
  }

  /** Why a job may not use the filter, as a phrase that follows the node's name. */
  whyNot(filter: string, use: "subscribe" | "publish"): string | undefined {
    const grants = this.#allowed.filter(({ isWritable }) => isWritable || use === "subscribe");
    if (grants.some(({ subject }) => covers(subject, filter))) return undefined;
    return `lets no job ${use} to ${filter} (its agent needs --allow-topic '${filter}${use === "publish" ? ":rw" : ""}')`;
  }

  /** Each session has its own connection, so that overlapping filters get no message twice. */
  openSession(options: SessionOptions): Session {
    return new Session(this.#site, options);
  }

  /** Connects with the session's client ID and the clean flag, until the broker answers. */
  async removeSession(clientKey: string, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const connected = deferred();
    const client = dialSite(this.#site, { clientKey }).on("connect", () => connected.resolve());
    await abortable(connected.promise, signal).finally(() => client.end(!client.connected));
  }

  /** Each outlet has its own connection, so that one job's messages can't delay another's. */
  openOutlet(onState: (problem: string | undefined) => void): Outlet {
    return new Outlet(siteEndpoint(this.#site), onState);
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
