import type { Execution } from "./execution.ts";
import type { JobSpec } from "./job-spec.ts";
import type { Task } from "./task/task.ts";

/** Each member is told of all the others. */
export const MEMBERS_MAX = 256;

/** The name of the port that each member on a network is given. */
export const GANG_PORT = "gang";

export interface Member {
  partition: number;
  nodeId: string;
  /** Both are absent for a member that the others can't reach. */
  address?: string;
  port?: number;
}

/** One try at running a gang. */
export interface Formation {
  /** In the order of their partitions. */
  members: Member[];
  /** Earlier executions belong to earlier tries. */
  sinceSequence: number;
  /** When every member had bid, and all were told to start. */
  startedSteadyMs?: number;
}

export interface GangState {
  formation?: Formation;
  /** How many formations have failed, by who was to blame. */
  failures: { task: number; system: number; request: number };
  /** Since when it has wanted its next formation. */
  readySteadyMs: number;
}

/** A place in a job. Partitions are numbered through its roles, in order. */
export interface Role {
  task: Task;
  /** Among the members of the role. */
  index: number;
}

export function rolesOf({ Tasks }: Pick<JobSpec, "Tasks">): Role[] {
  return Tasks.flatMap((task) =>
    Array.from({ length: task.Count ?? 1 }, (_, index) => ({ task, index })),
  );
}

export function roleAt(spec: Pick<JobSpec, "Tasks">, partition: number): Role {
  let index = partition;
  for (const task of spec.Tasks) {
    if (index < (task.Count ?? 1)) return { task, index };
    index -= task.Count ?? 1;
  }
  return { task: spec.Tasks[0], index: partition };
}

export function memberName({ task, index }: Role): string {
  return `${task.Name}-${index}`;
}

/** The job with the one task that the execution runs. */
export function specFor<Spec extends JobSpec>(
  spec: Spec,
  { partition }: Pick<Execution, "partition">,
): Spec {
  return spec.Gang ? { ...spec, Tasks: [roleAt(spec, partition).task] } : spec;
}

/** Whether other members can reach it. */
export function isReachable({ Network }: Task): boolean {
  return Network.Type === "Full" || Network.Type === "Host" || Network.Type === "Bridge";
}
