// A job's kind follows from its Type, Gang and Trigger. This table holds what all layers need to
// know about each kind. What the scheduler does for it is in orchestrator/scheduler/kinds/.

export type JobType = "batch" | "ops" | "service" | "daemon" | "workflow";
export type JobKind = JobType | "gang" | "cron";

export interface KindTraits {
  /** The job runs once on every matching node, and not `Count` times. */
  isPerNode?: true;
  /** The job's task is kept running until the job is stopped. */
  isLongRunning?: true;
  /** The job has interchangeable replicas: each may go to any node, and a node runs at most one. */
  hasReplicas?: true;
  /** The job's nodes are fixed at submission, and it goes on without those that can't run it. */
  skipsNodes?: true;
  /** The job has `Count` partitions, and each runs to completion. */
  isPartitioned?: true;
  /** The job's trigger, if it has one, fires on its nodes, so that it works while they are offline. */
  firesOnNodes?: true;
  /** The job's executions are placed, preempted and restarted as one group. */
  isAllOrNothing?: true;
  /** The job has no executions of its own. It submits child jobs. */
  hasChildren?: true;
}

const TRAITS: Record<JobKind, KindTraits> = {
  batch: { isPartitioned: true },
  ops: { isPerNode: true, skipsNodes: true },
  service: { isLongRunning: true, hasReplicas: true },
  daemon: { isLongRunning: true, isPerNode: true, firesOnNodes: true },
  gang: { isPartitioned: true, isAllOrNothing: true },
  cron: { hasChildren: true },
  workflow: { hasChildren: true },
};

interface KindFields {
  Type: JobType;
  Gang?: unknown;
  Trigger?: unknown;
}

export function kindOf(spec: KindFields): JobKind {
  return spec.Trigger && !TRAITS[spec.Type].firesOnNodes ? "cron" : runKindOf(spec);
}

export function traitsOf(spec: KindFields): KindTraits {
  return TRAITS[kindOf(spec)];
}

/** The job's kind or, for a cron job, the kind of each of its runs. */
export function runKindOf({ Type, Gang }: KindFields): JobKind {
  return Gang ? "gang" : Type;
}

export function runTraitsOf(spec: KindFields): KindTraits {
  return TRAITS[runKindOf(spec)];
}
