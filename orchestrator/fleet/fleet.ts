import { messageOf } from "../../core/base/errors.ts";
import { memorySqueeze } from "../../core/model/fit.ts";
import type { Node } from "../../core/model/node.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { newTag } from "../../core/platform/ids.ts";
import { jitteredMs } from "../../core/platform/retry.ts";
import {
  type Down,
  type Envelope,
  encodeMessage,
  HEARTBEAT_INTERVAL_MS,
  type Up,
} from "../../core/protocol/messages.ts";
import { downTopic, EVERY_UP_TOPIC, senderOf, upTopic } from "../../core/protocol/topics.ts";
import type { Connection, Delivery, Dial } from "../../core/protocol/transport.ts";
import { decodeUp } from "../../core/protocol/up-schema.ts";
import { PROTOCOL_VERSION, ProtocolMismatch } from "../../core/protocol/versions.ts";
import type { Parts } from "../state/parts.ts";
import type { Transaction } from "../state/transaction.ts";
import { type Commit, evaluateEveryJob, type Step } from "../state/writer.ts";
import type { Upgrades } from "../upgrades/upgrades.ts";
import { desiredSetOf, stoppedJobsOn } from "./desired-set.ts";
import type { DisconnectionRecord, Disconnections } from "./disconnections.ts";
import { takeReports } from "./inbox.ts";
import type { Liveness } from "./liveness.ts";
import { NodeQueries } from "./node-queries.ts";
import { ResultRequests } from "./result-requests.ts";
import { TriggerActivity } from "./trigger-activity.ts";

const REDIAL_BACKOFF = { firstMs: 250, maxMs: 10_000 };
/** Beyond this limit a node's messages are dropped, so that one node can't fill the writer's queue. */
const WRITES_WAITING_PER_NODE_MAX = 128;

type Address = Pick<Envelope, "connection" | "incarnation">;

/** One connection of one node. */
interface Session extends Address {
  keyId: string;
  /** True once the hello is stored. Before that, an agent with a new store could get its old store's work. */
  isOpen: boolean;
  /** The revision of the last desired set that was sent. */
  revision: number;
  /** The executions whose specs the node should have by now. */
  holding: Set<string>;
  /** The orchestrator URLs that were last sent to the node, joined by commas. */
  sentUrls?: string;
}

interface FleetOptions extends Parts {
  liveness: Liveness;
  disconnections: Disconnections;
  upgrades: Pick<Upgrades, "orderFor" | "onProgress">;
  dial: Dial;
  /** Closes every connection that uses the key. */
  evict?(keyId: string): void;
  httpsUrls?(): string[];
}

/** Turns nodes' messages into evaluations, and committed plans into desired sets. */
export class Fleet {
  hasBroker = false;
  readonly resultRequests = new ResultRequests((nodeId) => this.refresh(nodeId));
  readonly nodeQueries: NodeQueries;
  readonly triggerActivity: TriggerActivity;
  readonly #options: FleetOptions;
  readonly #epoch: string;
  readonly #sessions = new Map<string, Session>();
  /** Nodes that get their desired set at the end of this commit. */
  readonly #outdated = new Set<string>();
  readonly #writesWaiting = new Map<string, number>();
  readonly #redial: Alarm;
  #failedDials = 0;
  #broker: Connection | undefined;
  #revision = 0;

  constructor(options: FleetOptions) {
    this.#options = options;
    this.#epoch = newTag(options.random);
    this.#redial = new Alarm(options.clock);
    this.triggerActivity = new TriggerActivity(() => options.writer.state, options.now);
    this.nodeQueries = new NodeQueries(options, (nodeId, question) => {
      const session = this.#sessions.get(nodeId);
      if (session) this.#send(session.keyId, session, question);
      return session !== undefined;
    });
    options.writer.onCommit((commit) => this.#sendDesiredSets(commit));
  }

  connect(): void {
    const { dial, logger, random } = this.#options;
    this.#broker = dial({
      subscription: EVERY_UP_TOPIC,
      onOpen: () => {
        this.hasBroker = true;
        if (this.#failedDials > 0) this.#reset();
        this.#failedDials = 0;
      },
      onMessage: (delivery) => this.#receive(delivery),
      onClose: (reason) => {
        this.hasBroker = false;
        logger.warn({ reason }, "No link to the broker");
        if (++this.#failedDials === 1) this.#reset();
        this.#redial.set(jitteredMs(REDIAL_BACKOFF, this.#failedDials, random), () =>
          this.connect(),
        );
      },
    });
  }

  /** Sends a node its desired set, after the commits that are under way. */
  refresh(nodeId: string): void {
    this.#writeAndAnswer(nodeId, () => {});
  }

  refreshAll(): void {
    for (const nodeId of this.#sessions.keys()) this.refresh(nodeId);
  }

  /** Ends a node's session before its membership changes, and disconnects it once the change is stored. */
  dismiss(transaction: Transaction, { id, keyId }: Node, { staysListed = false } = {}): void {
    const { liveness, disconnections, evict } = this.#options;
    const presence = { ...liveness.of(id), sinceMs: transaction.now().wallMs };
    if (!staysListed) disconnections.forget(transaction, keyId);
    else if (presence.connected) disconnections.ended(transaction, keyId, "rejected", presence);
    const session = this.#sessions.get(id);
    this.#sessions.delete(id);
    liveness.forget(id);
    transaction.afterCommit(() => {
      if (session) this.#send(keyId, session, { type: "dismissed" });
      this.#broker?.publish(upTopic(keyId, "info"), "", { retain: true });
      evict?.(keyId);
    });
  }

  async close(): Promise<void> {
    this.#redial.clear();
    await this.#broker?.close();
    this.#options.liveness.close();
  }

  #reset(): void {
    this.#sessions.clear();
    this.#options.liveness.reset({ hasBroker: this.hasBroker });
    this.#options.writer.writeWithRetry(evaluateEveryJob);
  }

  #receive({ topic, payload, retained }: Delivery): void {
    const { writer, logger } = this.#options;
    const keyId = senderOf(topic);
    if (keyId === undefined || payload === "") return;
    const node = writer.state.member(keyId);
    try {
      const message = decodeUp(payload);
      if (node) this.#handle(node, message, retained);
      // An external broker admits any client with a certificate, including a former member.
      else if (message.type !== "offline") this.#send(keyId, message, { type: "dismissed" });
    } catch (error) {
      if (error instanceof ProtocolMismatch && !retained) {
        const { connection, incarnation } = JSON.parse(payload) as Address;
        this.#send(keyId, { connection, incarnation }, { type: "dismissed" });
      }
      if (node) logger.warn({ node: node.id, error: messageOf(error) }, "Ignored a message");
    }
  }

  #handle(node: Node, message: Envelope & Up, retained: boolean): void {
    const session = this.#sessions.get(node.id);
    const isCurrent = session?.connection === message.connection;
    if (message.type === "offline") {
      // A late last will says nothing about the node's current connection.
      if (isCurrent) this.#end(node, message.farewell ?? this.#causeOfWill(node));
    } else if (message.incarnation === node.previousIncarnation) {
      this.#send(node.keyId, message, { type: "superseded" });
    } else if (message.type === "hello" && !retained) {
      this.#open(node, message, isCurrent && session.isOpen);
    } else if (message.type === "hello" || !isCurrent || !session.isOpen) {
      this.#send(node.keyId, message, { type: "resync" });
    } else if (message.type === "reports") {
      this.#options.liveness.recordMessage(node.id);
      this.#writeAndAnswer(node.id, (transaction) => takeReports(transaction, node.id, message));
    } else if ("inquiryId" in message) {
      this.nodeQueries.onReply(node.id, message);
    } else {
      const { liveness, writer, upgrades } = this.#options;
      if (message.progress) upgrades.onProgress(node.keyId, message.progress);
      const squeezeBefore = memorySqueeze(node.info, liveness.of(node.id).vitals);
      liveness.recordMessage(node.id, message.vitals);
      this.triggerActivity.add(node.id, message.vitals);
      if (memorySqueeze(node.info, message.vitals) < squeezeBefore)
        writer.writeWithRetry((transaction) =>
          transaction.evaluate({ type: "node-memory-freed", nodeId: node.id }),
        );
      const isUpToDate = message.revision === session.revision;
      if (isUpToDate && stoppedJobsOn(writer.state, node.id).length === 0) return;
      session.holding = new Set(message.holding);
      session.sentUrls = undefined;
      this.refresh(node.id);
    }
  }

  #open(node: Node, hello: Envelope & Extract<Up, { type: "hello" }>, isOpen: boolean): void {
    const { liveness, disconnections, logger } = this.#options;
    const { id: nodeId, keyId } = node;
    const { connection, incarnation, info, holding, runs, life } = hello;
    const address = { keyId, connection, incarnation };
    const session: Session = { ...address, isOpen, revision: 0, holding: new Set(holding) };
    this.#sessions.set(nodeId, session);
    this.#writeAndAnswer(nodeId, (transaction) => {
      const isSuperseded = incarnation === transaction.state.node(nodeId)?.previousIncarnation;
      if (isSuperseded || this.#sessions.get(nodeId) !== session) return;
      liveness.connect(nodeId, this.#onSilent);
      disconnections.connected(transaction, keyId, life);
      transaction.evaluate({ type: "node-connected", nodeId, incarnation, info, holding, runs });
      transaction.afterCommit(() => {
        session.isOpen = true;
        logger.info({ node: nodeId }, "Node connected");
      });
    });
  }

  /** One function serves all nodes, because a closure for each would keep its hello in memory. */
  readonly #onSilent = (nodeId: string): void => {
    const node = this.#options.writer.state.node(nodeId);
    if (node) this.#end(node, "silent");
  };

  /** The broker drops a silent connection shortly before the orchestrator would, and sends its last will. */
  #causeOfWill({ id }: Node): DisconnectionRecord["how"] {
    return this.#options.liveness.silentMs(id) >= 2 * HEARTBEAT_INTERVAL_MS ? "silent" : "dropped";
  }

  #end({ id: nodeId, keyId }: Node, how: DisconnectionRecord["how"]): void {
    const { liveness, disconnections, logger, writer } = this.#options;
    this.#sessions.delete(nodeId);
    const wasConnected = liveness.of(nodeId).connected;
    liveness.disconnect(nodeId);
    const presence = liveness.of(nodeId);
    logger.info({ node: nodeId, how }, "Node disconnected");
    writer.writeWithRetry((transaction) => {
      if (wasConnected) disconnections.ended(transaction, keyId, how, presence);
      transaction.evaluate({ type: "node-disconnected", nodeId });
    });
  }

  /** A node repeats whatever goes unanswered, so a refused write needs no retry here. */
  #writeAndAnswer(nodeId: string, step: Step<unknown>): void {
    const { writer, logger } = this.#options;
    const count = (change: number): void => {
      const waiting = (this.#writesWaiting.get(nodeId) ?? 0) + change;
      if (waiting > 0) this.#writesWaiting.set(nodeId, waiting);
      else this.#writesWaiting.delete(nodeId);
    };
    if (this.#writesWaiting.get(nodeId) === WRITES_WAITING_PER_NODE_MAX) return;
    count(1);
    writer
      .write((transaction) => {
        this.#outdated.add(nodeId);
        return step(transaction);
      })
      .catch((error: unknown) => {
        logger.warn({ node: nodeId, error: messageOf(error) }, "Could not store a node's update");
      })
      .finally(() => count(-1));
  }

  #sendDesiredSets({ plans, isReload }: Commit): void {
    for (const nodeId of isReload ? this.#sessions.keys() : []) this.#outdated.add(nodeId);
    for (const plan of plans) for (const { nodeId } of plan.executions) this.#outdated.add(nodeId);
    for (const plan of plans) for (const { id } of plan.nodes) this.#outdated.add(id);
    for (const plan of plans) for (const { nodeId } of plan.acks) this.#outdated.add(nodeId);
    for (const nodeId of this.#outdated) {
      const session = this.#sessions.get(nodeId);
      if (!session?.isOpen) continue;
      const { state } = this.#options.writer;
      const node = state.node(nodeId);
      const desired = desiredSetOf(state, nodeId, session.holding);
      const recalled = this.resultRequests.of(nodeId);
      const urls = this.#options.httpsUrls?.() ?? [];
      const httpsUrls = urls.join() === (session.sentUrls ?? "") ? undefined : urls;
      session.sentUrls = urls.join();
      session.revision = ++this.#revision;
      session.holding = new Set([...desired.bid, ...desired.run]);
      this.#send(session.keyId, session, {
        ...desired,
        recalled,
        order: node && this.#options.upgrades.orderFor(node),
        httpsUrls,
        revision: session.revision,
        wallMs: this.#options.clock.wallMs(),
      });
    }
    this.#outdated.clear();
  }

  #send(keyId: string, { connection, incarnation }: Address, message: Down): void {
    const envelope = { v: PROTOCOL_VERSION, epoch: this.#epoch, connection, incarnation };
    this.#broker?.publish(downTopic(keyId), encodeMessage(envelope, message));
  }
}
