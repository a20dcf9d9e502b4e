import { groupBy } from "../base/group-by.ts";
import type { Execution } from "./execution.ts";
import { memberNameAt } from "./gang.ts";
import { traitsOf } from "./job-kinds.ts";
import type { JobSpec } from "./job-spec.ts";
import { isPerNode } from "./job-spec.ts";

/** One partition among a job's. */
export interface PartitionInfo {
  index: number;
  count: number;
}

/** The slot that an execution fills: a partition, or a node for an ops job or a daemon. */
export function slotOf(spec: JobSpec, { partition, nodeId, firedBy }: Execution): string | number {
  if (firedBy) return `${nodeId}/fired`;
  return isPerNode(spec) ? nodeId : partition;
}

/** The slot as a directory's name: a node, a gang's member or a partition's index. */
export function slotNameOf(spec: JobSpec, { partition, nodeId }: Execution): string {
  return memberNameAt(spec, partition) ?? (isPerNode(spec) ? nodeId : String(partition));
}

/** For each slot in order, the run that counts: the one with its result, or else the latest. */
export function countedRuns(spec: JobSpec, executions: readonly Execution[]): Execution[] {
  const started = executions.filter(({ run }) => run > 0).sort((a, b) => a.sequence - b.sequence);
  const { isLongRunning, isAllOrNothing } = traitsOf(spec);
  const isResult = ({ state }: Execution): boolean =>
    state === "Completed" && !isLongRunning && !isAllOrNothing;
  return [...groupBy(started, (execution) => slotOf(spec, execution)).values()]
    .flatMap((runs) => runs.find(isResult) ?? runs.slice(-1))
    .sort((a, b) => a.partition - b.partition || (a.nodeId < b.nodeId ? -1 : 1));
}
