import { DunlinError } from "../base/errors.ts";
import type { JobSpec } from "./job-spec.ts";
import type { NodeInfo } from "./node.ts";
import { amountOf, kindsOf, type Resources } from "./resources.ts";

/** The defaults for a job that names no queue or pool, and for a node without a pool label. */
export const DEFAULT_QUEUE = "default";
export const DEFAULT_POOL = "default";
export const POOL_LABEL = "Pool";

export const DEFAULT_GRACE_PERIOD = "10s";

/** A team's entitlement to the fleet. */
export interface Queue {
  name: string;
  weight: number;
  /** The most that its jobs may hold, in all pools together. */
  quota?: Partial<Resources>;
  /** The namespaces whose jobs may use the queue. By default, all may. */
  namespaces?: string[];
}

export const DEFAULT_QUEUE_SETTINGS: Queue = { name: DEFAULT_QUEUE, weight: 1 };

export function queueOf({ Queue }: Pick<JobSpec, "Queue">): string {
  return Queue ?? DEFAULT_QUEUE;
}

/** @throws unless the queue takes jobs of the job's namespace. */
export function checkAdmission(
  { name, namespaces }: Pick<Queue, "name" | "namespaces">,
  { Namespace }: Pick<JobSpec, "Namespace">,
): void {
  if (namespaces?.includes(Namespace) === false)
    throw new DunlinError(
      "Forbidden",
      `The queue ${name} takes no jobs of the namespace ${Namespace}`,
      "Set Queue to your team's. See them with `dunlin queue list`.",
    );
}

export function poolOf({ labels }: Pick<NodeInfo, "labels">): string {
  return labels[POOL_LABEL] || DEFAULT_POOL;
}

/** The largest fraction of any one resource that is used. */
export function dominantShare(used: Resources, capacity: Resources): number {
  let share = 0;
  for (const kind of kindsOf(used)) {
    const total = amountOf(capacity, kind);
    if (total > 0) share = Math.max(share, amountOf(used, kind) / total);
  }
  return share;
}
