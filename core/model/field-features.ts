import type { JobSpec } from "./job-spec.ts";
import { descriptorOf, isContainer } from "./task/engines/engines.ts";
import type { Task } from "./task/task.ts";
import { hasRemoteBroker, isStream } from "./trigger.ts";

/** The agent features that these fields of a job need. An older agent would ignore the fields. */
export const FIELD_FEATURES = {
  GracePeriod: "grace-period",
  ShmSize: "shm-size",
  "batching for s3": "s3-batches",
  ProgramName: "program-name",
  Stdin: "stdin",
  Broker: "remote-broker",
  Lifecycle: "task-lifecycle",
  "Trigger.Every": "trigger-every",
  "Trigger.File": "trigger-file",
} as const;

/** The job's fields that only an agent with the matching feature applies. */
export function newerFieldsOf(
  { GracePeriod, Preemptible, Trigger }: JobSpec,
  { Engine, Stdin, Lifecycle, Publisher }: Task,
): (keyof typeof FIELD_FEATURES)[] {
  // Every preemptible job has a GracePeriod, and older agents apply it when they preempt.
  const needsGrace = isContainer(Engine) && GracePeriod !== undefined && !Preemptible;
  return [
    ...(isStream(Trigger) && Publisher.Type === "s3" ? (["batching for s3"] as const) : []),
    ...(needsGrace ? (["GracePeriod"] as const) : []),
    ...(Lifecycle ? (["Lifecycle"] as const) : []),
    ...(hasRemoteBroker(Publisher) ? (["Broker"] as const) : []),
    ...(Stdin ? (["Stdin"] as const) : []),
    ...(isStream(Trigger) && Trigger.Every ? (["Trigger.Every"] as const) : []),
    ...(isStream(Trigger) && Trigger.File ? (["Trigger.File"] as const) : []),
    ...(descriptorOf(Engine).newerParams?.(Engine.Params) ?? []),
  ];
}
