import { DunlinError, messageOf } from "../../core/base/errors.ts";
import { plural } from "../../core/base/messages.ts";
import type { Node } from "../../core/model/node.ts";
import type { Order, OrderProgress } from "../../core/model/upgrade.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { newTag } from "../../core/platform/ids.ts";
import { KeyedMutex } from "../../core/platform/turns.ts";
import { audit } from "../state/audit.ts";
import { keys } from "../state/layout.ts";
import { valuesUnder } from "../state/pages.ts";
import type { Parts } from "../state/parts.ts";
import type { Transaction } from "../state/transaction.ts";
import { advance, type StatusLookup } from "./advance.ts";
import {
  type AgentChange,
  hasOrder,
  isOpen,
  orderFor,
  type Pace,
  supersedes,
  type Target,
  type Upgrade,
  type UpgradeWithTargets,
} from "./upgrade.ts";

const OPEN_MAX = 32;
const KEPT_MAX = 100;
/** Progress that arrives together shares a commit. A silent node sends nothing, so there is also a timer. */
const CHECK = { afterProgressMs: 50, everyMs: 2000 };

export const UPGRADE_ACTIONS = ["pause", "resume", "abort"] as const;
type Action = (typeof UPGRADE_ACTIONS)[number];
const ACTION_RESULTS = {
  pause: ["Paused", "Paused"],
  resume: ["Running", "Resumed"],
  abort: ["Aborted", "Aborted"],
} as const;

interface UpgradesOptions extends Parts {
  /** Sends a node its desired set. */
  refresh(nodeId: string): void;
}

/** Rolls out agent upgrades and settings. A node takes one upgrade at a time, oldest first. */
export class Upgrades {
  readonly #options: UpgradesOptions;
  readonly #turns = new KeyedMutex();
  readonly #next: Alarm;
  /** Progress since the last check, by key ID. A node repeats its progress with each heartbeat. */
  #progress = new Map<string, OrderProgress>();
  /** The upgrades that have unfinished targets, oldest first, as they are stored. */
  #open: UpgradeWithTargets[] = [];
  #isStale = false;
  #isCheckDue = false;
  #isClosed = false;

  constructor(options: UpgradesOptions) {
    this.#options = options;
    this.#next = new Alarm(options.clock);
  }

  async resume(): Promise<void> {
    await this.#load();
    this.#checkLater();
  }

  close(): void {
    this.#isClosed = true;
    this.#next.clear();
  }

  orderFor({ keyId, info }: Node): Order | undefined {
    for (const { upgrade, targets } of this.#open) {
      const target = targets.get(keyId);
      if (target && hasOrder(target)) return orderFor(upgrade, target, info.platform);
    }
    return undefined;
  }

  onProgress(keyId: string, progress: OrderProgress): void {
    if (this.#open.length === 0 || this.#isClosed) return;
    this.#progress.set(keyId, progress);
    if (!this.#isCheckDue) this.#next.set(CHECK.afterProgressMs, () => this.#check());
    this.#isCheckDue = true;
  }

  /** The upgrade that the node must finish before any other. */
  firstFor(keyId: string): number | undefined {
    return this.#open.find(({ targets }) => {
      const target = targets.get(keyId);
      return target && isOpen(target);
    })?.upgrade.number;
  }

  usesVersion(version: string): number | undefined {
    return this.#open.find(
      ({ upgrade: { change } }) => "version" in change && change.version === version,
    )?.upgrade.number;
  }

  /** The oldest first. */
  list(): Promise<Upgrade[]> {
    return valuesUnder(this.#options.store, keys.upgrade());
  }

  async read(number: number): Promise<UpgradeWithTargets> {
    const open = this.#open.find(({ upgrade }) => upgrade.number === number);
    return open ?? this.#readStored(number);
  }

  begin(change: AgentChange, pace: Pace, nodes: Node[], by: string): Promise<UpgradeWithTargets> {
    const { random, now } = this.#options;
    return this.#change(async (transaction, open) => {
      if (open.length >= OPEN_MAX)
        throw new DunlinError(
          "ResourceInUse",
          `${OPEN_MAX} upgrades are under way already`,
          "Abort those that wait for nodes that are gone.",
        );
      const earlier = await this.list();
      const number = (earlier.at(-1)?.number ?? 0) + 1;
      const upgrade: Upgrade = {
        ...pace,
        number,
        orderId: `${number}-${newTag(random)}`,
        change,
        state: "Running",
        createdBy: by,
        createdAtMs: now().wallMs,
      };
      const targets = new Map<string, Target>();
      for (const { keyId, id } of nodes) targets.set(keyId, { keyId, name: id, state: "Waiting" });
      for (const older of open.filter((each) => supersedes(change, each.upgrade.change)))
        for (const target of older.targets.values()) {
          const hasNotBegun = target.state === "Waiting" || target.state === "Fetching";
          if (!hasNotBegun || !targets.has(target.keyId)) continue;
          const reason = `takes upgrade ${number} instead`;
          older.targets.set(target.keyId, { ...target, state: "Skipped", reason });
        }
      const campaign = { upgrade, targets };
      open.push(campaign);
      for (const old of earlier.slice(0, 1 - KEPT_MAX))
        if (!open.some((each) => each.upgrade.number === old.number)) await drop(transaction, old);
      const what =
        "version" in change
          ? `to ${change.version}`
          : `of ${Object.keys(change.settings).join(", ")}`;
      const count = plural(nodes.length, "node");
      await audit(transaction, by, `Began upgrade ${number} ${what} on ${count}`);
      return campaign;
    });
  }

  async applyAction(number: number, action: Action, by: string): Promise<UpgradeWithTargets> {
    await this.read(number);
    return this.#change(async (transaction, open) => {
      const campaign = open.find(({ upgrade }) => upgrade.number === number);
      if (!campaign || campaign.upgrade.state === "Aborted")
        throw new DunlinError("BadRequest", `Upgrade ${number} has ended`, "Begin another.");
      const [state, verb] = ACTION_RESULTS[action];
      const pausedBecause = action === "pause" ? `${by} paused it` : undefined;
      campaign.upgrade = { ...campaign.upgrade, state, pausedBecause };
      await audit(transaction, by, `${verb} upgrade ${number}`);
      return campaign;
    });
  }

  #check(): void {
    this.#isCheckDue = false;
    this.#change(async () => {}).catch((error: unknown) =>
      this.#options.logger.warn({ error: messageOf(error) }, "Could not advance the upgrades"),
    );
  }

  #checkLater(): void {
    const isNeeded = this.#open.length > 0 || this.#isStale;
    if (isNeeded && !this.#isClosed && !this.#isCheckDue)
      this.#next.set(CHECK.everyMs, () => this.#check());
  }

  /** Edits and advances a copy of the open upgrades. Nodes receive their orders only after the commit. */
  #change<T>(
    edit: (transaction: Transaction, open: UpgradeWithTargets[]) => Promise<T>,
  ): Promise<T> {
    const { writer } = this.#options;
    const step = async (transaction: Transaction): Promise<T> => {
      const open = this.#open.map(({ upgrade, targets }) => ({
        upgrade,
        targets: new Map(targets),
      }));
      const result = await edit(transaction, open);
      this.#advanceAll(transaction, open);
      const touched = open.flatMap((campaign, index) =>
        save(transaction, campaign, this.#open[index]),
      );
      // A refused commit may still have been stored.
      this.#isStale = true;
      transaction.afterCommit(() => {
        this.#isStale = false;
        this.#open = open.filter(({ targets }) => [...targets.values()].some(isOpen));
        this.#refresh(touched);
      });
      return result;
    };
    return this.#turns
      .take("upgrades", async () => {
        if (this.#isStale) await this.#catchUp();
        return writer.write(step);
      })
      .finally(() => this.#checkLater());
  }

  #advanceAll({ state, now }: Transaction, open: UpgradeWithTargets[]): void {
    const busy = new Set<string>();
    const { steadyMs } = now();
    for (const campaign of open) {
      const statusOf: StatusLookup = (keyId) => {
        const node = state.member(keyId);
        if (!node) return undefined;
        const { connected, sinceSteadyMs } = state.presence(node.id);
        const progress = this.#progress.get(keyId);
        return {
          version: node.info.version,
          platform: node.info.platform,
          offlineMs: connected ? undefined : steadyMs - sinceSteadyMs,
          isBusy: busy.has(keyId),
          progress: progress?.id === campaign.upgrade.orderId ? progress : undefined,
        };
      };
      const { upgrade, changed } = advance(campaign, statusOf);
      campaign.upgrade = upgrade;
      for (const target of changed) campaign.targets.set(target.keyId, target);
      for (const target of campaign.targets.values()) if (isOpen(target)) busy.add(target.keyId);
    }
    // A node stays ready through a pause, and need not report that again.
    this.#progress = new Map(
      [...this.#progress].filter(([keyId, { stage }]) => {
        const node = state.member(keyId);
        return stage === "ready" && busy.has(keyId) && node && state.presence(node.id).connected;
      }),
    );
  }

  /** Reloads after a refused commit, and resends the orders, because the store may be ahead of memory. */
  async #catchUp(): Promise<void> {
    const before = this.#open;
    await this.#load();
    const targets = [...before, ...this.#open].flatMap(({ targets }) => [...targets.values()]);
    this.#refresh(targets.filter(hasOrder).map(({ keyId }) => keyId));
  }

  #refresh(keyIds: string[]): void {
    const { writer, refresh } = this.#options;
    for (const keyId of new Set(keyIds)) {
      const node = writer.state.member(keyId);
      if (node) refresh(node.id);
    }
  }

  async #load(): Promise<void> {
    const numbers = await valuesUnder<number>(this.#options.store, keys.openUpgrade());
    this.#open = await Promise.all(numbers.map((number) => this.#readStored(number)));
    this.#isStale = false;
  }

  async #readStored(number: number): Promise<UpgradeWithTargets> {
    const { store } = this.#options;
    const upgrade = await store.get<Upgrade>(keys.upgrade(number));
    if (!upgrade)
      throw new DunlinError(
        "NotFound",
        `There is no upgrade ${number}`,
        "See them all with `dunlin upgrade list`.",
      );
    const stored = await valuesUnder<Target>(store, keys.upgradeTarget(number));
    const byName = stored.sort((a, b) => (a.name < b.name ? -1 : 1));
    return { upgrade, targets: new Map(byName.map((target) => [target.keyId, target])) };
  }
}

/** Stores what has changed, and returns the key IDs of the nodes whose order has changed. */
function save(
  transaction: Transaction,
  { upgrade, targets }: UpgradeWithTargets,
  before?: UpgradeWithTargets,
): string[] {
  const { number } = upgrade;
  const changed = [...targets.values()].filter((each) => each !== before?.targets.get(each.keyId));
  if (upgrade !== before?.upgrade) transaction.put(keys.upgrade(number), upgrade);
  for (const target of changed) transaction.put(keys.upgradeTarget(number, target.keyId), target);
  if (changed.length > 0)
    transaction.put(
      keys.openUpgrade(number),
      [...targets.values()].some(isOpen) ? number : undefined,
    );
  return changed.flatMap((target) => {
    const earlier = before?.targets.get(target.keyId);
    return hasOrder(target) || (earlier && hasOrder(earlier)) ? [target.keyId] : [];
  });
}

async function drop(transaction: Transaction, { number }: Upgrade): Promise<void> {
  transaction.put(keys.upgrade(number), undefined);
  for (const { key } of await transaction.list(keys.upgradeTarget(number)))
    transaction.put(key, undefined);
}
