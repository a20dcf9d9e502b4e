import type { Refusal } from "../../../core/model/execution.ts";

/** Why a node can't take a job's partition. */
export interface Obstacle {
  nodeId: string;
  reason: string;
  /** True if waiting won't help. */
  final: boolean;
  /** When the obstacle expires by itself. */
  untilSteadyMs: number;
  /** The node's own refusal, which is more informative than a mismatch that the scheduler finds. */
  refusal?: Refusal;
  /** The only obstacle is capacity, on the node or under a quota. */
  lacksOnlyCapacity?: boolean;
  isOverQuota?: boolean;
}
