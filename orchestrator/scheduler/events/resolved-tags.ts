import type { Execution } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { releaseOf } from "../../../core/model/rollout.ts";
import {
  type ResolvedTag,
  taggedImageOf,
  type UsedImage,
  type WantedImage,
} from "../../../core/model/task/image.ts";
import type { Task } from "../../../core/model/task/task.ts";
import type { Draft } from "../plan/draft.ts";

/** A revert to a generation beyond this limit still finds its image on the nodes that ran it. */
const RESOLVED_TAGS_MAX = 32;

/** The first digest that any node gets from the registry applies to all nodes for that generation. */
export function recordResolvedTag(
  draft: Draft,
  { jobId, jobVersion }: Execution,
  { name, digest, isCurrent }: UsedImage,
): void {
  const job = draft.liveJob(jobId);
  const release = job && releaseOf(job, jobVersion);
  if (!release || !isCurrent || !digest) return;
  const { generation, spec } = release;
  if (!spec.Tasks.some((task) => taggedImageOf(task) === name)) return;
  if (resolvedTagOf(job, generation, name)) return;
  const resolvedTags = [...(job.resolvedTags ?? []), { generation, name, digest }];
  draft.amendJob(job, { resolvedTags: resolvedTags.slice(-RESOLVED_TAGS_MAX) });
}

/** The image that a node should use for the task. */
export function imageFor(job: Job, generation: number, task: Task): WantedImage | undefined {
  const name = taggedImageOf(task);
  if (name === undefined) return undefined;
  return { generation, digest: resolvedTagOf(job, generation, name)?.digest };
}

function resolvedTagOf(job: Job, generation: number, name: string): ResolvedTag | undefined {
  return job.resolvedTags?.find((each) => each.generation === generation && each.name === name);
}
