import type { Execution } from "./execution.ts";
import { isEndless, isPerNode, type JobSpec } from "./job.ts";

/** One partition among a job's. */
export interface Share {
  index: number;
  count: number;
}

/** Which share of its job's work an execution does: a partition, or for ops and daemon a node. */
export function shareOf(spec: JobSpec, { partition, nodeId, firedBy }: Execution): string | number {
  if (firedBy) return `${nodeId}/fired`;
  return isPerNode(spec) ? nodeId : partition;
}

/** For each share in order, the run that counts: the one with its result, or else the latest. */
export function countedRuns(spec: JobSpec, executions: readonly Execution[]): Execution[] {
  const started = executions.filter(({ run }) => run > 0).sort((a, b) => a.sequence - b.sequence);
  const isResult = ({ state }: Execution): boolean =>
    state === "Completed" && !isEndless(spec) && !spec.Gang;
  return [...groupBy(started, (execution) => shareOf(spec, execution)).values()]
    .flatMap((runs) => runs.find(isResult) ?? runs.slice(-1))
    .sort((a, b) => a.partition - b.partition || (a.nodeId < b.nodeId ? -1 : 1));
}

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Item, Key>(
  items: Iterable<Item>,
  keyOf: (item: Item) => Key,
): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
