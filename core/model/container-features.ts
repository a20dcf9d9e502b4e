import type { JobSpec } from "./job-spec.ts";
import { descriptorOf, isContainer } from "./task/engines/engines.ts";
import type { Task } from "./task/task.ts";

/** The agent features that these fields of a container job need. An older agent would ignore the fields. */
export const CONTAINER_FEATURES = { GracePeriod: "grace-period", ShmSize: "shm-size" } as const;

/** The job's fields that only an agent with the matching feature applies. */
export function newerFieldsOf(
  { GracePeriod, Preemptible }: JobSpec,
  { Engine }: Task,
): (keyof typeof CONTAINER_FEATURES)[] {
  // Every preemptible job has a GracePeriod, and older agents apply it when they preempt.
  const needsGrace = isContainer(Engine) && GracePeriod !== undefined && !Preemptible;
  return [
    ...(needsGrace ? (["GracePeriod"] as const) : []),
    ...(descriptorOf(Engine).newerParams?.(Engine.Params) ?? []),
  ];
}
