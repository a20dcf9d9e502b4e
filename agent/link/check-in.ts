import { messageOf } from "../../core/base/errors.ts";
import type { NodeInfo } from "../../core/model/node.ts";
import { Alarm, withDeadline } from "../../core/platform/clock.ts";
import { newTag } from "../../core/platform/ids.ts";
import type { Platform } from "../../core/platform/platform.ts";
import type { CheckInReply, CheckInRequest } from "../../core/protocol/enrolment.ts";
import { prove, type TlsCredentials } from "../../core/protocol/keys.ts";
import type { BrokerAccess } from "../../core/protocol/mqtt-transport.ts";
import { CHECK_IN_PATH } from "../../core/protocol/transfers.ts";
import { describeMismatch, PROTOCOLS } from "../../core/protocol/versions.ts";
import type { Outbound } from "../../core/remote/outbound.ts";
import { callOnce, HttpsClient } from "./https-client.ts";
import { type Addresses, credentialsOf, type Identity } from "./identity.ts";
import { type Membership, markAsCopy, saveMembership } from "./identity-files.ts";

/** Exceeds the orchestrator's check for a clone. After this, the agent dials without a reply. */
const CHECK_IN_MS_MAX = 20_000;
const AFTER_FAILURE_MS = 3_600_000;

const STATUS_WARNINGS: Record<string, string> = {
  PENDING: "This node waits for `dunlin node approve`",
  REJECTED: "This node has been rejected",
  REVOKED:
    "This node has been revoked. To join again, delete its data directory and use a new token",
};

export interface CheckInOptions extends Platform {
  directory: string;
  identity: Identity;
  info: NodeInfo;
  addresses?: Addresses;
  outbound?: Outbound;
  onAccessLost(): void;
  /** Called when the node's name or key has changed, so that the agent must restart. */
  onNewIdentity(): void;
}

/** Checks in with the orchestrator to keep the node's approval, name and certificate current. */
export class CheckIn {
  readonly instance: string;
  /** This client always has the latest certificate. */
  readonly https: HttpsClient;
  readonly #options: CheckInOptions;
  readonly #next: Alarm;
  readonly #closing = new AbortController();
  #membership: Membership;
  #checking: Promise<boolean> | undefined;
  #lastStatus: CheckInReply["standing"] = "APPROVED";

  constructor(options: CheckInOptions) {
    this.#options = options;
    this.#membership = options.identity.membership;
    this.#next = new Alarm(options.clock);
    this.instance = newTag(options.random);
    this.https = new HttpsClient(this.#httpsUrls, this.#credentials, options.outbound);
    this.https.onUnauthorized = () => void this.checkIn();
  }

  get broker(): BrokerAccess {
    const { addresses, outbound } = this.#options;
    return {
      brokerUrl: addresses?.brokerUrl ?? this.#membership.brokerUrl,
      credentials: this.#credentials,
      tunnelTo: (destination, signal) => outbound?.tunnelTo(destination, signal),
    };
  }

  /** Returns whether to dial the broker. A failure to reach HTTPS does not prevent dialling. */
  checkIn(): Promise<boolean> {
    this.#checking ??= this.#request()
      .then((reply) => this.#apply(reply))
      .catch((error: unknown) => {
        if (this.#closing.signal.aborted) return false;
        this.#options.logger.warn({ error: messageOf(error) }, "Could not check in");
        this.#checkInAfter(AFTER_FAILURE_MS);
        return this.#lastStatus !== "COPY";
      })
      .finally(() => {
        this.#checking = undefined;
      });
    return this.#checking;
  }

  async updateHttpsUrls([httpsUrl, ...standbyUrls]: string[]): Promise<void> {
    if (this.#options.addresses?.httpsUrls || !httpsUrl) return;
    const before = this.#httpsUrls.join();
    this.#membership = { ...this.#membership, httpsUrl, standbyUrls };
    this.https.moveTo(this.#httpsUrls);
    if (this.#httpsUrls.join() === before) return;
    // If this write fails, the leader sends the URLs again at the next connection.
    await saveMembership(this.#options.directory, this.#membership).catch(() => {});
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#checking;
    this.#next.clear();
    this.https.close();
  }

  get #httpsUrls(): string[] {
    const { httpsUrl, standbyUrls = [] } = this.#membership;
    return this.#options.addresses?.httpsUrls ?? [httpsUrl, ...standbyUrls];
  }

  get #credentials(): TlsCredentials {
    return credentialsOf({ ...this.#options.identity, membership: this.#membership });
  }

  async #request(): Promise<CheckInReply> {
    const { clock, info, outbound } = this.#options;
    const { name, ca } = this.#membership;
    const { instance } = this;
    const request: CheckInRequest = {
      protocols: PROTOCOLS,
      proof: prove(this.#credentials, instance),
      instance,
      name,
      info,
    };
    const body = JSON.stringify(request);
    const urls = this.#httpsUrls;
    const deadline = { afterMs: CHECK_IN_MS_MAX / urls.length, signal: this.#closing.signal };
    const ask = (url: string): Promise<CheckInReply> =>
      withDeadline(clock, deadline, (signal) =>
        callOnce(url, { ca }, { method: "POST", path: CHECK_IN_PATH, body, signal }, outbound),
      );
    return urls.slice(1).reduce((before, url) => before.catch(() => ask(url)), ask(urls[0] ?? ""));
  }

  async #apply(reply: CheckInReply): Promise<boolean> {
    const { directory, logger, onAccessLost, onNewIdentity } = this.#options;
    const { standing } = reply;
    const hasChanged = standing !== this.#lastStatus;
    this.#lastStatus = standing;
    if (standing === "COPY") {
      await markAsCopy(directory);
      onNewIdentity();
      return false;
    }
    if (standing === "INCOMPATIBLE") {
      const { message, hint } = describeMismatch(PROTOCOLS, reply.protocols);
      if (hasChanged)
        logger.error({ hint }, `${message}, so the node keeps working without a link`);
      return false;
    }
    // A newer orchestrator may send an unknown status. That stops work only with `standsDown`.
    if (hasChanged && standing !== "APPROVED")
      logger.warn(
        { name: this.#membership.name },
        STATUS_WARNINGS[standing] ?? `This node is ${standing}`,
      );
    if (standing === "REVOKED" || ("standsDown" in reply && reply.standsDown)) onAccessLost();
    if (!("name" in reply)) return false;

    const isRenamed = reply.name !== this.#membership.name;
    this.#checkInAfter(reply.againInMs);
    await this.#update(reply);
    if (isRenamed) onNewIdentity();
    return standing === "APPROVED" && !isRenamed;
  }

  async #update(reply: Extract<CheckInReply, { name: string }>): Promise<void> {
    const { name, certificate, brokerUrl } = reply;
    const before = this.#membership;
    const hasMoved = brokerUrl !== before.announcedBrokerUrl;
    if (name === before.name && certificate === undefined && !hasMoved) return;
    // Memory is updated first, so that the node uses its new certificate even on a full disk.
    const cert = certificate ?? before.cert;
    this.#membership = {
      ...before,
      cert,
      ...(hasMoved && { brokerUrl, announcedBrokerUrl: brokerUrl }),
    };
    if (certificate !== undefined) this.https.renew(this.#credentials);
    await saveMembership(this.#options.directory, { ...this.#membership, name });
    this.#membership.name = name;
  }

  #checkInAfter(delayMs: number): void {
    this.#next.set(delayMs, () => void this.checkIn());
  }
}
