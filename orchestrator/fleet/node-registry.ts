import { DunlinError, invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import type { Node, NodeOverrides } from "../../core/model/node.ts";
import { markExposed } from "../secrets/exposure.ts";
import { audit, isRevoked, revoke } from "../state/audit.ts";
import { keys } from "../state/layout.ts";
import type { StateView } from "../state/live-state.ts";
import type { Transaction } from "../state/transaction.ts";
import type { Writer } from "../state/writer.ts";
import type { Fleet } from "./fleet.ts";

export interface Revoked {
  /** The node before it was revoked. */
  node: Node;
  /** The secrets that the node received, and that have not been changed since. */
  exposed: string[];
}

/** A node's name. With a key ID, it means only that device, and not a later one of the same name. */
export type NodeRef = string | Pick<Node, "id" | "keyId">;

/** What admins do to nodes. Each change is on disk before its promise resolves. */
export class NodeRegistry {
  readonly #writer: Writer;
  readonly #fleet: Pick<Fleet, "dismiss">;

  constructor(writer: Writer, fleet: Pick<Fleet, "dismiss">) {
    this.#writer = writer;
    this.#fleet = fleet;
  }

  approve(ref: NodeRef, by: string): Promise<void> {
    return this.#setMembership(ref, "APPROVED", by);
  }

  /** A rejected node stays listed, and can be approved later. */
  reject(ref: NodeRef, by: string): Promise<void> {
    return this.#setMembership(ref, "REJECTED", by);
  }

  /** Removes a node. If the device connects again, it stops its tasks and waits for approval. */
  forget(ref: NodeRef, by: string): Promise<void> {
    return this.#writer.write((transaction) => {
      const node = nodeNamed(transaction.state, ref);
      this.#remove(transaction, node, "forgotten", by);
      transaction.put(keys.forgotten(node.keyId), true);
      return audit(transaction, by, `Forgot the node ${node.id}`);
    });
  }

  /** Frees a node's name, and bans its key permanently. */
  revoke(ref: NodeRef, by: string): Promise<Revoked> {
    return this.#writer.write(async (transaction) => {
      const node = nodeNamed(transaction.state, ref);
      this.#remove(transaction, node, "revoked", by);
      await revoke(transaction, node.keyId, by, `Revoked the node ${node.id}`);
      return { node, exposed: await markExposed(transaction, node) };
    });
  }

  /** Gives a node's name and identity to another node, and revokes the old one. */
  replace(ref: NodeRef, successorName: string, by: string): Promise<Revoked> {
    return this.#writer.write((transaction) => {
      const old = nodeNamed(transaction.state, ref);
      const successor = nodeNamed(transaction.state, successorName);
      if (old === successor)
        throw invalid("A node can't replace itself", "Name the old node, and then the new one.");
      this.#remove(transaction, successor, `renamed to ${old.id}`, by);
      return this.handOver(transaction, old, successor, by);
    });
  }

  /** `change` may throw. `what` starts the audit message, and is followed by "the node NAME". */
  updateOverrides(
    ref: NodeRef,
    what: string,
    by: string,
    change: (before: NodeOverrides, nowSteadyMs: number) => NodeOverrides,
  ): Promise<void> {
    return this.#writer.write((transaction) => {
      const node = nodeNamed(transaction.state, ref);
      const overrides = change(node.arrangement ?? {}, transaction.now().steadyMs);
      transaction.evaluate(
        { type: "node-overrides-set", nodeId: node.id, arrangement: overrides },
        by,
      );
      return audit(transaction, by, `${what} the node ${node.id}`);
    });
  }

  /** Readmits the built-in node if it looks like a copy, because its directory was moved and not copied. */
  async readmitMoved(name: string): Promise<void> {
    const { membership, origin } = this.#writer.state.node(name) ?? {};
    if (membership !== "PENDING" || origin?.type !== "copy") return;
    const by = "the orchestrator";
    await (this.#writer.state.node(origin.of) && origin.of !== name
      ? this.replace(origin.of, name, by)
      : this.approve(name, by));
  }

  async handOver(
    transaction: Transaction,
    old: Node,
    successor: Node,
    by: string,
  ): Promise<Revoked> {
    this.#remove(transaction, old, "replaced by another device", by, {
      ...successor,
      membership: "APPROVED",
    });
    await revoke(transaction, old.keyId, by, `Replaced the node ${old.id} with another device`);
    return { node: old, exposed: await markExposed(transaction, old) };
  }

  /** After a restore, removes the nodes that were revoked since the backup, and stops rejected nodes' work. */
  dropRevoked(): Promise<void> {
    return this.#writer.write(async (transaction) => {
      for (const node of transaction.state.nodes()) {
        const { id: nodeId, keyId, isRestored, membership } = node;
        if (!isRestored) continue;
        if (await isRevoked(transaction, keyId)) {
          this.#remove(transaction, node, "revoked");
          await markExposed(transaction, node);
        } else if (membership === "REJECTED")
          transaction.evaluate({ type: "node-membership-set", nodeId, membership });
      }
    });
  }

  #setMembership(ref: NodeRef, membership: "APPROVED" | "REJECTED", by: string): Promise<void> {
    return this.#writer.write(async (transaction) => {
      const node = nodeNamed(transaction.state, ref);
      if (node.membership === membership) return;
      if (membership === "REJECTED") this.#fleet.dismiss(transaction, node, { staysListed: true });
      transaction.evaluate({ type: "node-membership-set", nodeId: node.id, membership }, by);
      const verb = membership === "APPROVED" ? "Approved" : "Rejected";
      await audit(transaction, by, `${verb} the node ${node.id}`);
    });
  }

  #remove(transaction: Transaction, node: Node, how: string, by?: string, successor?: Node): void {
    this.#fleet.dismiss(transaction, node);
    transaction.put(keys.offline(node.keyId), undefined);
    transaction.put(keys.formerName(node.id), true);
    transaction.evaluate({ type: "node-removed", nodeId: node.id, how, successor }, by);
  }
}

export function nodeNamed(state: StateView, ref: NodeRef): Node {
  const name = typeof ref === "string" ? ref : ref.id;
  const node = state.node(name);
  if (!node)
    throw new DunlinError(
      "NotFound",
      `No node is named ${quote(name)}`,
      "See them all with `dunlin node list`.",
    );
  if (typeof ref !== "string" && ref.keyId !== node.keyId)
    throw new DunlinError(
      "ResourceInUse",
      `${quote(name)} is now the name of another device`,
      "The earlier device was removed or replaced. See who did that with `dunlin audit`.",
    );
  return node;
}
