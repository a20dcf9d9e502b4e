// The slots of an ops job or a daemon are independent, so an event on one node needs an evaluation of
// only that node's slot. A table keeps each slot's last result, and their sums, for the job's state.
// It is derived from the records, so it is not stored.
import type { Failure } from "../../../core/base/failure.ts";
import { DueQueue } from "./due-queue.ts";
import type { Obstacle } from "./obstacle.ts";

/** Sums over some of a job's slots. */
export interface SlotCounts {
  /** The slots with each status. */
  open: number;
  active: number;
  completed: number;
  skipped: number;
  failed: number;
  /** The open slots that were ready, and found no node. */
  unplaced: number;
  /** The obstacles that waiting may remove. */
  temporary: number;
  /** The live executions, and those of them that are placed, have started, or await approval. */
  live: number;
  placed: number;
  started: number;
  held: number;
  /** The live executions that run an earlier version, or may go back to one. */
  carrying: number;
}

export const NO_SLOTS: SlotCounts = {
  open: 0,
  active: 0,
  completed: 0,
  skipped: 0,
  failed: 0,
  unplaced: 0,
  temporary: 0,
  live: 0,
  placed: 0,
  started: 0,
  held: 0,
  carrying: 0,
};

function changedBy(sum: SlotCounts, before = NO_SLOTS, after = NO_SLOTS): SlotCounts {
  return {
    open: sum.open - before.open + after.open,
    active: sum.active - before.active + after.active,
    completed: sum.completed - before.completed + after.completed,
    skipped: sum.skipped - before.skipped + after.skipped,
    failed: sum.failed - before.failed + after.failed,
    unplaced: sum.unplaced - before.unplaced + after.unplaced,
    temporary: sum.temporary - before.temporary + after.temporary,
    live: sum.live - before.live + after.live,
    placed: sum.placed - before.placed + after.placed,
    started: sum.started - before.started + after.started,
    held: sum.held - before.held + after.held,
    carrying: sum.carrying - before.carrying + after.carrying,
  };
}

/** What the last evaluation of one slot found. */
export interface SlotSummary {
  counts: SlotCounts;
  failure: Failure | undefined;
  obstacle: Obstacle | undefined;
  /** The message of a bid that awaits approval. */
  heldMessage: string | undefined;
  dueSteadyMs: number;
}

/** An evaluation of many slots that is spread over several plans. The nodes from `next` on are still to do. */
export interface Pass {
  nodeIds: readonly string[];
  next: number;
}

/** What one plan changes in a job's table. */
export interface SlotChanges {
  /** The plan starts a new table. */
  isNew: boolean;
  /** A node that is no longer a slot has no summary. */
  summaries: Map<string, SlotSummary | undefined>;
  counts: SlotCounts;
  pass: Pass | undefined;
}

export class SlotTable {
  counts: SlotCounts = NO_SLOTS;
  pass: Pass | undefined;
  readonly summaries: Map<string, SlotSummary> = new Map();
  readonly due: DueQueue = new DueQueue();
  /** The nodes with an obstacle that waiting may remove, with one that it can't, and with a quota in the way. */
  readonly temporary: Set<string> = new Set();
  readonly final: Set<string> = new Set();
  readonly overQuota: Set<string> = new Set();

  apply({ summaries, counts, pass }: SlotChanges): void {
    this.counts = counts;
    this.pass = pass;
    for (const [nodeId, summary] of summaries) {
      if (this.summaries.get(nodeId)?.obstacle)
        for (const nodeIds of [this.temporary, this.final, this.overQuota]) nodeIds.delete(nodeId);
      if (summary) this.summaries.set(nodeId, summary);
      else this.summaries.delete(nodeId);
      this.due.set(nodeId, summary?.dueSteadyMs ?? Number.POSITIVE_INFINITY);
      const obstacle = summary?.obstacle;
      if (obstacle) (obstacle.final ? this.final : this.temporary).add(nodeId);
      if (obstacle?.isOverQuota) this.overQuota.add(nodeId);
    }
  }
}

/** A job's table as a draft sees it: the snapshot's, with the changes so far. */
export class SlotDraft {
  readonly changes: SlotChanges;
  /** The nodes whose slots the current round evaluates. */
  readonly pending: Set<string> = new Set();
  readonly #base: SlotTable | undefined;

  /** Without a base, the table is new. */
  constructor(base: SlotTable | undefined, pass = base?.pass) {
    this.#base = base;
    this.changes = { isNew: !base, summaries: new Map(), counts: base?.counts ?? NO_SLOTS, pass };
  }

  get(nodeId: string): SlotSummary | undefined {
    const { summaries } = this.changes;
    return summaries.has(nodeId) ? summaries.get(nodeId) : this.#base?.summaries.get(nodeId);
  }

  set(nodeId: string, summary: SlotSummary | undefined): void {
    const { changes } = this;
    changes.counts = changedBy(changes.counts, this.get(nodeId)?.counts, summary?.counts);
    changes.summaries.set(nodeId, summary);
  }

  /** Adds the next nodes of the pass to the current round. */
  continuePass(count: number): void {
    const { nodeIds = [], next = 0 } = this.changes.pass ?? {};
    for (const nodeId of nodeIds.slice(next, next + count)) this.pending.add(nodeId);
    const isOver = next + count >= nodeIds.length;
    this.changes.pass = isOver ? undefined : { nodeIds, next: next + count };
  }

  addToPass(nodeIds: string[]): void {
    const { nodeIds: earlier = [], next = 0 } = this.changes.pass ?? {};
    this.changes.pass = { nodeIds: [...new Set([...earlier.slice(next), ...nodeIds])], next: 0 };
  }

  dueBy(nowMs: number, countMax: number): string[] {
    return this.#base?.due.dueBy(nowMs, countMax) ?? [];
  }

  /** The slots' summaries by node. With `group`, only those of that group of the table. */
  *entries(group?: "temporary" | "final" | "overQuota"): Generator<[string, SlotSummary]> {
    const { summaries } = this.changes;
    for (const nodeId of this.#base?.[group ?? "summaries"].keys() ?? [])
      if (!summaries.has(nodeId)) yield [nodeId, this.get(nodeId) as SlotSummary];
    for (const [nodeId, summary] of summaries) {
      const obstacle = summary?.obstacle;
      const isMember =
        group === "overQuota" ? obstacle?.isOverQuota : obstacle?.final === (group === "final");
      if (summary && (!group || isMember)) yield [nodeId, summary];
    }
  }
}
