import type { ENDINGS } from "../../core/api/disconnections.ts";
import type { Presence, Vitals } from "../../core/model/node.ts";
import type { Protocols } from "../../core/model/upgrade.ts";
import type { Store } from "../../core/platform/store.ts";
import type { AgentInstance } from "../../core/protocol/messages.ts";
import { keys } from "../state/layout.ts";
import type { Transaction } from "../state/transaction.ts";

/** How a connection ended, and what the node had last reported on it. */
export interface DisconnectionRecord {
  how: (typeof ENDINGS)[number];
  atMs?: number;
  heardAtMs?: number;
  vitals?: Vitals;
  /** Set once the node reconnects. `rebooted` is absent if the system has no boot ID. */
  back?: { atMs: number; restarted: boolean; rebooted?: boolean };
}

export interface ConnectionHistory {
  life?: AgentInstance;
  ending?: DisconnectionRecord;
  /** Set if the node was connected when the orchestrator shut down, and has not reconnected. */
  atShutdown?: Pick<DisconnectionRecord, "atMs" | "heardAtMs" | "vitals">;
  /** The agent's protocols, if the orchestrator supports none of them. */
  foreignProtocols?: Protocols;
}

/** Records how each node last disconnected. Unlike a node's presence, this survives a restart. */
export class Disconnections {
  readonly #byKeyId = new Map<string, ConnectionHistory>();

  async load(store: Store): Promise<void> {
    const prefix = keys.contact();
    for (const { key, value } of await store.list<ConnectionHistory>({ prefix }))
      this.#byKeyId.set(key.slice(prefix.length), value);
  }

  of(keyId: string): ConnectionHistory {
    return this.#byKeyId.get(keyId) ?? {};
  }

  /** An agent that only reconnects, such as after a crash of the orchestrator, costs no write. */
  connected(transaction: Transaction, keyId: string, life: AgentInstance | undefined): void {
    const before = this.of(keyId);
    const isAway = before.ending !== undefined && !before.ending.back;
    const restarted = life?.instance !== before.life?.instance;
    if (!isAway && !restarted && !before.foreignProtocols) {
      if (before.atShutdown) this.#put(transaction, keyId, { ...before, atShutdown: undefined });
      return;
    }
    const [boot, bootBefore] = [life?.bootId, before.life?.bootId];
    const rebooted = boot && bootBefore ? boot !== bootBefore : restarted && undefined;
    const back = { atMs: transaction.now().wallMs, restarted, rebooted };
    const ending = isAway ? before.ending : before.life && { how: "unnoticed" as const };
    this.#put(transaction, keyId, { life, ending: ending && { ...ending, back } });
  }

  ended(
    transaction: Transaction,
    keyId: string,
    how: DisconnectionRecord["how"],
    presence: Presence,
  ): void {
    if (!transaction.state.nodeWithKey(keyId)) return;
    const { sinceMs: atMs, heardAtMs, vitals } = presence;
    const ending = { how, atMs, heardAtMs, vitals };
    this.#put(transaction, keyId, { ...this.of(keyId), ending });
  }

  /** Records which nodes are connected. A node that never returns would otherwise have no last-seen time. */
  shuttingDown(transaction: Transaction): void {
    const { state, now } = transaction;
    for (const { id, keyId } of state.nodes()) {
      const { connected, heardAtMs, vitals } = state.presence(id);
      const atShutdown = { atMs: now().wallMs, heardAtMs, vitals };
      if (connected) this.#put(transaction, keyId, { ...this.of(keyId), atShutdown });
    }
  }

  incompatible(transaction: Transaction, keyId: string, { min, max }: Protocols): void {
    const before = this.of(keyId);
    if (before.foreignProtocols?.min === min && before.foreignProtocols.max === max) return;
    this.#put(transaction, keyId, { ...before, foreignProtocols: { min, max } });
  }

  forget(transaction: Transaction, keyId: string): void {
    this.#byKeyId.delete(keyId);
    transaction.put(keys.contact(keyId), undefined);
  }

  #put(transaction: Transaction, keyId: string, contact: ConnectionHistory): void {
    this.#byKeyId.set(keyId, contact);
    transaction.put(keys.contact(keyId), contact);
  }
}
