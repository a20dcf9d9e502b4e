import type { ENDINGS } from "../../core/api/disconnections.ts";
import type { Presence, Vitals } from "../../core/model/node.ts";
import type { Protocols } from "../../core/model/upgrade.ts";
import type { Store } from "../../core/platform/store.ts";
import type { Life } from "../../core/protocol/messages.ts";
import { keys } from "../state/layout.ts";
import type { Transaction } from "../state/transaction.ts";

/** How a connection ended, and what had last been heard on it. */
export interface Ending {
  how: (typeof ENDINGS)[number];
  atMs?: number;
  heardAtMs?: number;
  vitals?: Vitals;
  /** Once it is back. `rebooted` is absent where the system can't tell. */
  back?: { atMs: number; restarted: boolean; rebooted?: boolean };
}

export interface Contact {
  life?: Life;
  ending?: Ending;
  /** Present if it was connected when the orchestrator shut down, and has not returned. */
  atShutdown?: Pick<Ending, "atMs" | "heardAtMs" | "vitals">;
  /** Its agent's, while the orchestrator speaks none of them. */
  foreignProtocols?: Protocols;
}

/** What is left to go by when a node is silent. Unlike its presence, this outlasts a restart. */
export class Disconnections {
  /** By key ID. */
  readonly #contacts: Map<string, Contact>;

  private constructor(disconnections: Map<string, Contact>) {
    this.#contacts = disconnections;
  }

  static async load(store: Store): Promise<Disconnections> {
    const prefix = keys.contact();
    const stored = await store.list<Contact>({ prefix });
    return new Disconnections(
      new Map(stored.map(({ key, value }) => [key.slice(prefix.length), value])),
    );
  }

  of(keyId: string): Contact {
    return this.#contacts.get(keyId) ?? {};
  }

  /** An agent that only dials again, as after a crash of the orchestrator, costs no write. */
  connected(transaction: Transaction, keyId: string, life: Life | undefined): void {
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

  ended(transaction: Transaction, keyId: string, how: Ending["how"], presence: Presence): void {
    if (!transaction.state.nodeWithKey(keyId)) return;
    const { sinceMs: atMs, heardAtMs, vitals } = presence;
    const ending = { how, atMs, heardAtMs, vitals };
    this.#put(transaction, keyId, { ...this.of(keyId), ending });
  }

  /** A node that never returns would otherwise leave no trace of when it was last connected. */
  shuttingDown(transaction: Transaction): void {
    const { state, now } = transaction;
    for (const { id, keyId } of state.nodes()) {
      const { connected, heardAtMs, vitals } = state.presence(id);
      const atShutdown = { atMs: now().wallMs, heardAtMs, vitals };
      if (connected) this.#put(transaction, keyId, { ...this.of(keyId), atShutdown });
    }
  }

  turnedAway(transaction: Transaction, keyId: string, { min, max }: Protocols): void {
    const before = this.of(keyId);
    if (before.foreignProtocols?.min === min && before.foreignProtocols.max === max) return;
    this.#put(transaction, keyId, { ...before, foreignProtocols: { min, max } });
  }

  forget(transaction: Transaction, keyId: string): void {
    this.#contacts.delete(keyId);
    transaction.put(keys.contact(keyId), undefined);
  }

  #put(transaction: Transaction, keyId: string, contact: Contact): void {
    this.#contacts.set(keyId, contact);
    transaction.put(keys.contact(keyId), contact);
  }
}
