import type { Execution } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import { isPerNode } from "../../core/model/job-spec.ts";
import type { SlotTable } from "../scheduler/plan/slot-table.ts";

const NONE: readonly Execution[] = [];

/** One version of a job that has not ended, with the executions that still matter to it. */
export class LiveJob {
  job: Job;
  slotTable: SlotTable | undefined;
  readonly executions: Map<string, Execution> = new Map();
  /** Only an ops job or a daemon has this. */
  readonly #byNode: Map<string, readonly Execution[]> | undefined;

  constructor(job: Job, carried: Execution[]) {
    this.job = job;
    this.#byNode = isPerNode(job.spec) ? new Map() : undefined;
    for (const execution of carried) this.put(execution);
  }

  inSlot(nodeId: string): readonly Execution[] {
    return this.#byNode?.get(nodeId) ?? NONE;
  }

  put(execution: Execution): void {
    const { id, nodeId } = execution;
    this.executions.set(id, execution);
    if (!this.#byNode) return;
    const others = this.inSlot(nodeId);
    const at = others.findIndex((each) => each.id === id);
    this.#byNode.set(nodeId, at < 0 ? others.concat(execution) : others.with(at, execution));
  }

  delete(executionId: string): void {
    const nodeId = this.executions.get(executionId)?.nodeId;
    if (nodeId === undefined) return;
    this.executions.delete(executionId);
    const rest = this.inSlot(nodeId).filter(({ id }) => id !== executionId);
    if (rest.length > 0) this.#byNode?.set(nodeId, rest);
    else this.#byNode?.delete(nodeId);
  }
}
