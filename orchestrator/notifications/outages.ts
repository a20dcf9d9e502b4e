import { formatDuration } from "../../core/base/duration.ts";
import type { Job } from "../../core/model/job.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { nodeEvent } from "../feed/events.ts";
import type { Feed } from "../feed/feed.ts";
import type { Cause, Plan } from "../scheduler/plan/evaluation.ts";
import { keys } from "../state/layout.ts";
import type { Parts } from "../state/parts.ts";
import type { Transaction } from "../state/transaction.ts";
import { notificationEventsOfOutage, outageFor } from "./events.ts";
import type { Notifier } from "./notifier.ts";

const DEFAULT_OFFLINE_AFTER_MS = 120_000;
const CHECK_INTERVAL_MS = 10_000;
const NODES_PER_STEP = 256;

interface OutagesOptions extends Parts {
  feed: Feed;
  notifier: Notifier;
  offlineAfterMs?: number;
}

/** Reports each node that stays disconnected, once for each outage. A brief disconnection is not reported. */
export class Outages {
  readonly #options: OutagesOptions;
  readonly #afterMs: number;
  readonly #next: Alarm;
  /** The key IDs whose outage has been reported. This saves a read of the store at each check. */
  readonly #reported = new Set<string>();
  /** When each node that has not connected yet was admitted, in steady time. Time before that is no outage. */
  readonly #admittedAtMs = new Map<string, number>();
  #checking: Promise<void> | undefined;

  constructor(options: OutagesOptions) {
    this.#options = options;
    this.#afterMs = options.offlineAfterMs ?? DEFAULT_OFFLINE_AFTER_MS;
    this.#next = new Alarm(options.clock);
    options.writer.beforeCommit((transaction) => this.#beforeCommit(transaction));
    this.#checkLater();
  }

  close(): void {
    this.#next.clear();
  }

  #checkLater(): void {
    this.#next.set(Math.min(CHECK_INTERVAL_MS, this.#afterMs), () => {
      this.#checkLater();
      // If a write fails, the next check finds the same outages.
      this.#checking ??= this.#checkAll()
        .catch(() => {})
        .finally(() => {
          this.#checking = undefined;
        });
    });
  }

  /** Each step has a commit of its own, so that a large fleet's check holds up no other work. */
  async #checkAll(): Promise<void> {
    const { writer } = this.#options;
    for (const keyId of this.#reported)
      if (!writer.state.nodeWithKey(keyId)) this.#reported.delete(keyId);
    const away = writer.state.nodeIds().filter((id) => !writer.state.presence(id).connected);
    for (let at = 0; at < away.length; at += NODES_PER_STEP)
      await writer.write((transaction) =>
        this.#check(transaction, away.slice(at, at + NODES_PER_STEP)),
      );
  }

  async #check(transaction: Transaction, nodeIds: string[]): Promise<void> {
    const { state } = transaction;
    const { wallMs, steadyMs } = transaction.now();
    for (const node of nodeIds.flatMap((id) => state.node(id) ?? [])) {
      const { connected, sinceSteadyMs } = state.presence(node.id);
      const offlineMs = steadyMs - Math.max(sinceSteadyMs, this.#admittedAtMs.get(node.id) ?? 0);
      const isOffline = !connected && offlineMs >= this.#afterMs && node.membership === "APPROVED";
      if (!isOffline || this.#reported.has(node.keyId)) continue;
      transaction.afterCommit(() => this.#reported.add(node.keyId));
      if (await transaction.get(keys.offline(node.keyId))) continue;
      transaction.put(keys.offline(node.keyId), true);
      const what = `has been disconnected for ${formatDuration(this.#afterMs)}`;
      const event = nodeEvent(wallMs, node.id, "Offline", what);
      await this.#options.feed.add(transaction, [event]);
      await this.#options.notifier.add(transaction, notificationEventsOfOutage(state, node, event));
    }
  }

  async #beforeCommit(transaction: Transaction): Promise<void> {
    const { state } = transaction;
    for (const { evaluation, plan } of transaction.decisions) {
      const { cause } = evaluation;
      this.#trackAdmission(cause, transaction.now().steadyMs);
      const keyId = cause.type === "node-connected" && state.node(cause.nodeId)?.keyId;
      if (keyId) {
        transaction.put(keys.offline(keyId), undefined);
        transaction.afterCommit(() => this.#reported.delete(keyId));
      }
      await this.#reportLostNodes(transaction, plan);
    }
  }

  #trackAdmission(cause: Cause, nowMs: number): void {
    if (cause.type === "node-enrolled") this.#admittedAtMs.set(cause.node.id, nowMs);
    else if (
      cause.type === "node-membership-set" ||
      (cause.type === "node-removed" && cause.successor)
    )
      this.#admittedAtMs.set(cause.nodeId, nowMs);
    else if (cause.type === "node-connected" || cause.type === "node-removed")
      this.#admittedAtMs.delete(cause.nodeId);
  }

  /** Notifies a job that loses a node before the outage is reported, because it would never be notified later. */
  async #reportLostNodes(transaction: Transaction, { executions, events }: Plan): Promise<void> {
    const { state } = transaction;
    const lost = new Set(
      events
        .filter(({ failure }) => failure?.code === "NodeLost")
        .map(({ executionId }) => executionId),
    );
    // A job may have several partitions on one node.
    const losses = new Map(
      executions
        .filter(({ id }) => lost.has(id))
        .map((each) => [`${each.jobId} ${each.nodeId}`, each]),
    );
    for (const { jobId, nodeId } of losses.values()) {
      if (state.presence(nodeId).connected) continue;
      const node = state.member(state.node(nodeId)?.keyId);
      const job = await transaction.get<Job>(keys.job(jobId));
      if (!node || !job || (await transaction.get(keys.offline(node.keyId)))) continue;
      const what = "stayed disconnected for longer than the job waits";
      const event = nodeEvent(transaction.now().wallMs, nodeId, "Offline", what);
      await this.#options.notifier.add(transaction, [outageFor(job, event)]);
    }
  }
}
