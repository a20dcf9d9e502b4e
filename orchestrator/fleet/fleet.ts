import { messageOf } from "../../core/model/errors.ts";
import type { Plan } from "../../core/model/evaluation.ts";
import type { Node } from "../../core/model/node.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { newTag } from "../../core/platform/ids.ts";
import type { Platform } from "../../core/platform/platform.ts";
import {
  type Down,
  type Envelope,
  encodeMessage,
  PROTOCOL_VERSION,
  type Up,
} from "../../core/protocol/messages.ts";
import { downTopic, EVERY_UP_TOPIC, senderOf } from "../../core/protocol/topics.ts";
import type { Connection, Delivery, Dial } from "../../core/protocol/transport.ts";
import { decodeUp } from "../../core/protocol/up-schema.ts";
import type { Snapshot } from "../scheduler/snapshot.ts";
import type { Step, Writer } from "../state/writer.ts";
import { desiredSetOf } from "./desired-set.ts";
import { takeReports } from "./inbox.ts";
import type { Liveness } from "./liveness.ts";

const REDIAL_MS = 1000;

type Address = Pick<Envelope, "connection" | "incarnation">;

/** One connection of one node. */
interface Session extends Address {
  keyId: string;
  /** Of the last desired set sent. */
  revision: number;
  /** The executions whose specs the node should have by now. */
  holding: Set<string>;
}

interface FleetOptions extends Platform {
  writer: Writer;
  liveness: Liveness;
  dial: Dial;
}

/** Turns nodes' messages into evaluations, and committed plans into desired sets. */
export class Fleet {
  readonly #options: FleetOptions;
  readonly #epoch: string;
  readonly #sessions = new Map<string, Session>();
  /** Nodes that get their desired set at the end of this commit. */
  readonly #owed = new Set<string>();
  readonly #redial: Alarm;
  #broker: Connection | undefined;
  #revision = 0;
  #stateLastSent: Snapshot | undefined;

  constructor(options: FleetOptions) {
    this.#options = options;
    this.#epoch = newTag(options.random);
    this.#redial = new Alarm(options.clock);
    options.writer.onCommit((plans) => this.#sendDesiredSets(plans));
  }

  connect(): void {
    const { dial, logger } = this.#options;
    this.#broker = dial({
      subscription: EVERY_UP_TOPIC,
      onOpen: () => {},
      onMessage: (delivery) => this.#receive(delivery),
      onClose: (reason) => {
        logger.warn({ reason }, "Lost the broker");
        this.#redial.set(REDIAL_MS, () => this.connect());
      },
    });
  }

  async close(): Promise<void> {
    this.#redial.clear();
    await this.#broker?.close();
    this.#options.liveness.close();
  }

  #receive({ topic, payload, retained }: Delivery): void {
    const { writer, logger } = this.#options;
    const node = writer.state.member(senderOf(topic));
    if (!node) return;
    try {
      this.#handle(node, decodeUp(payload), retained);
    } catch (error) {
      logger.warn({ node: node.id, error: messageOf(error) }, "Ignored a message");
    }
  }

  #handle(node: Node, message: Envelope & Up, retained: boolean): void {
    if (message.incarnation === node.previousIncarnation) return;
    if (message.type === "hello" && !retained) {
      this.#open(node, message);
      return;
    }
    const session = this.#sessions.get(node.id);
    if (session?.connection !== message.connection) {
      // A late last will says nothing about the node's current connection.
      if (message.type !== "offline") this.#send(node.keyId, message, { type: "resync" });
      return;
    }

    const { liveness } = this.#options;
    switch (message.type) {
      case "offline":
        this.#end(node.id, "its connection closed");
        break;
      case "heartbeat":
        liveness.heard(node.id, message.vitals);
        if (message.revision === session.revision) break;
        session.holding = new Set(message.holding);
        this.#writeAndAnswer(node.id, () => {});
        break;
      case "reports":
        liveness.heard(node.id);
        this.#writeAndAnswer(node.id, (transaction) => takeReports(transaction, node.id, message));
        break;
    }
  }

  #open({ id: nodeId, keyId }: Node, hello: Envelope & Extract<Up, { type: "hello" }>): void {
    const { liveness, logger } = this.#options;
    const { connection, incarnation, info, holding } = hello;
    this.#writeAndAnswer(nodeId, (transaction) => {
      if (incarnation === transaction.state.node(nodeId)?.previousIncarnation) return;
      liveness.connect(nodeId, () => this.#end(nodeId, "it fell silent"));
      transaction.evaluate({ type: "node-connected", nodeId, incarnation, info });
      // Only once a new incarnation is stored: the node must not be handed its old store's work.
      transaction.afterCommit(() => {
        const session = { keyId, connection, incarnation, revision: 0, holding: new Set(holding) };
        if (liveness.of(nodeId).connected) this.#sessions.set(nodeId, session);
        logger.info({ node: nodeId }, "Node connected");
      });
    });
  }

  #end(nodeId: string, reason: string): void {
    const { liveness, logger } = this.#options;
    this.#sessions.delete(nodeId);
    liveness.disconnect(nodeId);
    logger.info({ node: nodeId, reason }, "Node disconnected");
    this.#write((transaction) => transaction.evaluate({ type: "node-disconnected", nodeId }));
  }

  #writeAndAnswer(nodeId: string, step: Step<unknown>): void {
    this.#write((transaction) => {
      this.#owed.add(nodeId);
      return step(transaction);
    });
  }

  /** Nodes repeat whatever goes unanswered, so a refused write needs no retry here. */
  #write(step: Step<unknown>): void {
    const { writer, logger } = this.#options;
    writer.write(step).catch((error: unknown) => {
      logger.warn({ error: messageOf(error) }, "Could not store a node's news");
    });
  }

  #sendDesiredSets(plans: readonly Plan[]): void {
    const { state } = this.#options.writer;
    // After a refused commit the state is read anew, and may differ from it for any node.
    if (state !== this.#stateLastSent)
      for (const nodeId of this.#sessions.keys()) this.#owed.add(nodeId);
    this.#stateLastSent = state;

    for (const plan of plans) for (const { nodeId } of plan.executions) this.#owed.add(nodeId);
    for (const nodeId of this.#owed) {
      const session = this.#sessions.get(nodeId);
      if (!session) continue;
      const desired = desiredSetOf(state, nodeId, session.holding);
      session.revision = ++this.#revision;
      session.holding = new Set([...desired.bid, ...desired.run]);
      this.#send(session.keyId, session, { ...desired, revision: session.revision });
    }
    this.#owed.clear();
  }

  #send(keyId: string, { connection, incarnation }: Address, message: Down): void {
    const envelope = { v: PROTOCOL_VERSION, epoch: this.#epoch, connection, incarnation };
    this.#broker?.publish(downTopic(keyId), encodeMessage(envelope, message));
  }
}
