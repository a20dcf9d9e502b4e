import type { JobSpec } from "./job-spec.ts";
import { descriptorOf, isContainer } from "./task/engines/engines.ts";
import type { UrlParams } from "./task/storage.ts";
import { sourcesOf, type Task } from "./task/task.ts";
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
  ChecksumSHA256: "url-checksum",
  "the kind of GPU": "gpu-filter",
} as const;

/** The job's fields that only an agent with the matching feature applies. */
export function newerFieldsOf(
  { GracePeriod, Preemptible, Trigger }: JobSpec,
  task: Task,
): (keyof typeof FIELD_FEATURES)[] {
  const { Engine, Stdin, Lifecycle, Publisher } = task;
  const { GPUVendor, GPUModel, GPUMemory } = task.Resources;
  const checksDownload = sourcesOf(task).some(
    ({ Type, Params }) => Type === "urlDownload" && (Params as UrlParams).ChecksumSHA256,
  );
  // Every preemptible job has a GracePeriod, and older agents apply it when they preempt.
  const needsGrace = isContainer(Engine) && GracePeriod !== undefined && !Preemptible;
  return [
    ...(isStream(Trigger) && Publisher.Type === "s3" ? (["batching for s3"] as const) : []),
    ...(needsGrace ? (["GracePeriod"] as const) : []),
    ...(Lifecycle ? (["Lifecycle"] as const) : []),
    ...(hasRemoteBroker(Publisher) ? (["Broker"] as const) : []),
    ...(checksDownload ? (["ChecksumSHA256"] as const) : []),
    ...(GPUVendor || GPUModel || GPUMemory ? (["the kind of GPU"] as const) : []),
    ...(Stdin ? (["Stdin"] as const) : []),
    ...(isStream(Trigger) && Trigger.Every ? (["Trigger.Every"] as const) : []),
    ...(isStream(Trigger) && Trigger.File ? (["Trigger.File"] as const) : []),
    ...(descriptorOf(Engine).newerParams?.(Engine.Params) ?? []),
  ];
}
