import type { Execution } from "../../core/model/execution.ts";
import type { Node } from "../../core/model/node.ts";
import type { Plan } from "../scheduler/plan/evaluation.ts";
import { LiveState } from "./live-state.ts";

/**
 * The live state as of the last synced commit. Steps change the working state before their commit is
 * synced, and this copy repeats those changes afterwards. The two share their immutable records.
 */
export class CommittedState extends LiveState {
  readonly #working: LiveState;
  readonly #unsynced: (Plan | Execution)[] = [];

  /** `working` must be newly loaded, because only stored records are copied. */
  constructor(working: LiveState) {
    super(working.presence, working.steadyMs, working);
    this.#working = working;
    for (const queue of working.queues()) this.putQueue(queue);
    for (const node of working.nodes()) this.putNode(node);
    for (const job of working.jobs()) {
      this.putJob(job);
      for (const execution of working.executionsOf(job.id)) this.putExecution(execution);
    }
    this.catchUp();
    working.onChange = (change) => this.#unsynced.push(change);
  }

  /** A node loses access as soon as a step removes, renames or rejects it, so that it can't open a session before the sync. */
  override member(keyId: string | undefined): Node | undefined {
    const node = super.member(keyId);
    return node?.id === this.#working.member(keyId)?.id ? node : undefined;
  }

  /** Must be called only when all changes to the working state are synced. */
  catchUp(): void {
    for (const change of this.#unsynced.splice(0)) {
      if ("followUps" in change) this.apply(change);
      else this.putExecution(change);
    }
    this.sequence = this.#working.sequence;
    this.endedCount = this.#working.endedCount;
    this.commits = this.#working.commits;
  }
}
