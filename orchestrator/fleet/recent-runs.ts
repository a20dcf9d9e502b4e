import { type Execution, type ExecutionRef, isLive, refOf } from "../../core/model/execution.ts";
import type { Writer } from "../state/writer.ts";

const RUNS_PER_NODE_MAX = 10;

/** The last runs that ended on each node. They are kept in memory, since an index would cost each run a write. */
export class RecentRuns {
  readonly #byNode = new Map<string, ExecutionRef[]>();

  constructor(writer: Writer) {
    writer.onCommit(({ plans }) => {
      for (const { executions, removedNodeIds } of plans) {
        for (const each of executions) if (each.run > 0 && !isLive(each)) this.#add(each);
        for (const nodeId of removedNodeIds) this.#byNode.delete(nodeId);
      }
    });
  }

  /** The latest first. */
  on(nodeId: string): ExecutionRef[] {
    return this.#byNode.get(nodeId) ?? [];
  }

  #add(ended: Execution): void {
    const others = this.on(ended.nodeId).filter(({ executionId }) => executionId !== ended.id);
    this.#byNode.set(ended.nodeId, [refOf(ended), ...others].slice(0, RUNS_PER_NODE_MAX));
  }
}
