import type { Execution } from "./execution.ts";
import type { JobSpec } from "./job-spec.ts";
import { mainTasksOf } from "./task/lifecycle.ts";
import type { Task } from "./task/task.ts";

/** Each member's environment lists all the others, so a gang's size is limited. */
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

/** One attempt to run a gang. */
export interface Formation {
  /** The members, in the order of their partitions. */
  members: Member[];
  /** Executions before this sequence number belong to earlier attempts. */
  sinceSequence: number;
  /** When every member had bid, and all were told to start. */
  startedSteadyMs?: number;
}

export interface GangState {
  formation?: Formation;
  /** How many formations have failed, by who was to blame. */
  failures: { task: number; system: number; request: number };
  /** When the gang began to wait for its next formation. */
  readySteadyMs: number;
}

/** A member's role. Partitions are numbered through the job's roles, in order. */
export interface Role {
  task: Task;
  /** The member's index within the role. */
  index: number;
}

export function rolesOf(spec: Pick<JobSpec, "Tasks">): Role[] {
  return mainTasksOf(spec).flatMap((task) =>
    Array.from({ length: task.Count ?? 1 }, (_, index) => ({ task, index })),
  );
}

export function roleAt(spec: Pick<JobSpec, "Tasks">, partition: number): Role {
  let index = partition;
  for (const task of mainTasksOf(spec)) {
    if (index < (task.Count ?? 1)) return { task, index };
    index -= task.Count ?? 1;
  }
  return { task: spec.Tasks[0], index: partition };
}

export function memberName({ task, index }: Role): string {
  return `${task.Name}-${index}`;
}

/** The job with only the tasks that the execution runs. */
export function specFor<Spec extends JobSpec>(
  spec: Spec,
  { partition }: Pick<Execution, "partition">,
): Spec {
  return spec.Gang ? { ...spec, Tasks: [roleAt(spec, partition).task] } : spec;
}

/** Whether other members can reach the task. */
export function isReachable({ Network }: Task): boolean {
  return Network.Type === "Full" || Network.Type === "Host" || Network.Type === "Bridge";
}

/** The name of the member in that partition, or undefined if the job has no members. */
export function memberNameAt(
  spec: Pick<JobSpec, "Tasks" | "Gang">,
  partition: number,
): string | undefined {
  return spec.Gang && memberName(roleAt(spec, partition));
}
