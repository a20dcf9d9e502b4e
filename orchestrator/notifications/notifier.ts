import { setMaxListeners } from "node:events";
import { invalid } from "../../core/base/errors.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import type { Cancel } from "../../core/platform/clock.ts";
import { keyFor } from "../../core/platform/encryption.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { jitteredMs } from "../../core/platform/retry.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import { publicPartOf } from "../../core/remote/web.ts";
import { audit } from "../state/audit.ts";
import { keys } from "../state/layout.ts";
import type { Parts } from "../state/parts.ts";
import type { Transaction } from "../state/transaction.ts";
import {
  addressesFor,
  type NotificationEvent,
  type NotificationType,
  notificationEventsIn,
} from "./events.ts";
import { callWebhook, isAllowed, type Webhook } from "./webhook.ts";

/** The namespace of the fleet's own notifications. */
export const FLEET = "*";

const BACKOFF = { firstMs: 1000, maxMs: 600_000 };
const DEFAULT_RETRY_MS = 86_400_000;
/** The number of recent notifications that are kept. Up to as many older ones stay while they are pending. */
const NOTIFICATIONS_MAX = 100_000;
/** Calls to one URL are serialized. A hung call blocks only one lane of its own server. */
const LANES_PER_SERVER = 4;

export interface WebhookSettings {
  /** The URL prefixes that jobs may name. */
  allowed?: string[];
  /** The URLs that are notified of every offline node and every revert. */
  fleet?: string[];
  /** How long a failing call is retried. */
  retryForMs?: number;
}

interface NotifierOptions extends Parts, WebhookSettings {
  rootSecret: string;
}

export interface Notification extends Webhook {
  number: number;
  type: NotificationType;
  namespace: string;
  jobId?: string;
  state: "Pending" | "Delivered" | "GivenUp";
  attempts: number;
  problem?: string;
  createdAtMs: number;
  createdSteadyMs: number;
}

/** Stores each notification in the same commit as its event, and retries the call until it is accepted. */
export class Notifier {
  readonly #options: NotifierOptions;
  readonly #pending = new Map<number, { jobId: string | undefined; cancel: Cancel }>();
  readonly #lanes = new KeyedMutex();
  readonly #closing = new AbortController();

  constructor(options: NotifierOptions) {
    this.#options = options;
    setMaxListeners(0, this.#closing.signal);
    options.writer.beforeCommit((transaction) =>
      this.add(
        transaction,
        transaction.decisions.flatMap(({ plan }) => notificationEventsIn(plan)),
      ),
    );
    // A refused commit may still have been stored.
    options.writer.onCommit(({ isReload }) => isReload && this.resume().catch(() => {}));
  }

  get pendingCount(): number {
    return this.#pending.size;
  }

  /** The jobs that have a pending notification. */
  pendingJobIds(): Set<string | undefined> {
    return new Set([...this.#pending.values()].map(({ jobId }) => jobId));
  }

  /** Schedules the pending notifications that are in the store. */
  async resume(): Promise<void> {
    const prefix = keys.pendingNotification();
    for (const { value } of await this.#options.store.list<Pending>({ prefix }))
      if (!this.#pending.has(value.number)) this.#callAfter(0, value);
  }

  /** @throws if the job names an address that is not allowed. */
  check({ Notifications = [] }: JobSpec): void {
    const refused = Notifications.find(({ URL }) => !isAllowed(URL, this.#options.allowed ?? []));
    if (!refused) return;
    const url = new URL(refused.URL);
    throw invalid(
      `Notifications: the orchestrator may not call ${publicPartOf(url)}`,
      `Start it with --allow-webhook ${url.origin}.`,
    );
  }

  async add(transaction: Transaction, events: NotificationEvent[]): Promise<void> {
    for (const each of events) {
      for (const url of addressesFor(each, this.#options.fleet ?? [])) {
        const { type, job, event } = each;
        const { wallMs, steadyMs } = transaction.now();
        const number = ((await transaction.get<number>(keys.lastNotification)) ?? 0) + 1;
        const notification: Notification = {
          number,
          id: `n-${this.#options.random.uuid()}`,
          url,
          body: JSON.stringify({ Type: type, ...event }),
          type,
          namespace: job?.spec.Namespace ?? FLEET,
          jobId: job?.id,
          state: "Pending",
          attempts: 0,
          createdAtMs: wallMs,
          createdSteadyMs: steadyMs,
        };
        transaction.put(keys.lastNotification, number);
        put(transaction, notification);
        const oldest = number - NOTIFICATIONS_MAX;
        const mayStay = this.#pending.size < NOTIFICATIONS_MAX;
        if (oldest > 0 && !(mayStay && (await transaction.get(keys.pendingNotification(oldest)))))
          remove(transaction, oldest);
        transaction.afterCommit(() => this.#callAfter(0, notification));
      }
    }
  }

  async signingKey(namespace: string): Promise<Buffer> {
    const changes = (await this.#options.store.get<number>(keys.signingKey(namespace))) ?? 0;
    return keyFor(`webhooks ${namespace} ${changes}`, this.#options.rootSecret);
  }

  changeSigningKey(namespace: string, by: string): Promise<void> {
    const key = keys.signingKey(namespace);
    return this.#options.writer.write(async (transaction) => {
      transaction.put(key, ((await transaction.get<number>(key)) ?? 0) + 1);
      const owner = namespace === FLEET ? "the fleet" : namespace;
      await audit(transaction, by, `Changed the key that signs the webhooks of ${owner}`);
    });
  }

  close(): void {
    this.#closing.abort();
    for (const { cancel } of this.#pending.values()) cancel();
  }

  #callAfter(delayMs: number, { number, jobId }: Pending): void {
    if (this.#closing.signal.aborted) return;
    const cancel = this.#options.clock.after(delayMs, () => {
      this.#attempt(number).then(
        (againMs) =>
          againMs === undefined
            ? this.#pending.delete(number)
            : this.#callAfter(againMs, { number, jobId }),
        // The store has failed, and the writer has logged that.
        () => this.#callAfter(BACKOFF.maxMs, { number, jobId }),
      );
    });
    this.#pending.set(number, { jobId, cancel });
  }

  /** Returns the delay before the next attempt, if there is to be one. */
  async #attempt(number: number): Promise<number | undefined> {
    const { clock, random, logger, writer, now } = this.#options;
    const { allowed = [], fleet = [], retryForMs = DEFAULT_RETRY_MS } = this.#options;
    const before = await this.#options.store.get<Notification>(keys.notification(number));
    if (before?.state !== "Pending") return undefined;

    const { url, namespace } = before;
    const mayCall = isAllowed(url, namespace === FLEET ? fleet : allowed);
    const lane = `${new URL(url).origin} ${Number.parseInt(sha256(url).slice(0, 2), 16) % LANES_PER_SERVER}`;
    const call = async (): Promise<string | undefined> =>
      callWebhook(before, await this.signingKey(namespace), clock, this.#closing.signal);
    const problem = mayCall
      ? await this.#lanes.take(lane, call)
      : "its address is no longer allowed";
    this.#closing.signal.throwIfAborted();

    const leftMs = mayCall ? before.createdSteadyMs + retryForMs - now().steadyMs : 0;
    const state = problem === undefined ? "Delivered" : leftMs > 0 ? "Pending" : "GivenUp";
    const attempts = before.attempts + 1;
    await writer.write(async (transaction) => {
      const last = (await transaction.get<number>(keys.lastNotification)) ?? 0;
      if (state !== "Pending" && number <= last - NOTIFICATIONS_MAX) remove(transaction, number);
      else if (await transaction.get(keys.notification(number)))
        put(transaction, { ...before, state, attempts, problem });
    });
    if (state === "GivenUp")
      logger.warn(
        { id: before.id, server: new URL(url).host, problem },
        "Gave up on a notification",
      );
    return state === "Pending"
      ? Math.min(jitteredMs(BACKOFF, attempts, random), leftMs)
      : undefined;
  }
}

type Pending = Pick<Notification, "number" | "jobId">;

function remove(transaction: Transaction, number: number): void {
  transaction.deleteAll([keys.notification(number), keys.pendingNotification(number)]);
}

function put(transaction: Transaction, notification: Notification): void {
  const { number, jobId, state } = notification;
  transaction.put(keys.notification(number), notification);
  const pending: Pending | undefined = state === "Pending" ? { number, jobId } : undefined;
  transaction.put(keys.pendingNotification(number), pending);
}
