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

/** A revert to a generation beyond this limit finds its digests in that version's own record. */
const GENERATIONS_MAX = 32;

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
  draft.amendJob(job, { resolvedTags: tagsWith(job, { generation, name, digest }) });
}

export function recordArtifactTag(draft: Draft, jobId: string, tag: ResolvedTag): void {
  const job = draft.liveJob(jobId);
  const message = `${tag.name} is ${tag.digest}`;
  if (job) draft.amendJob(job, { resolvedTags: tagsWith(job, tag) }, message, "Scheduling");
}

/** Keeps the tags of the latest generations, and of those that the job may still run. */
function tagsWith({ resolvedTags = [], carried = [] }: Job, tag: ResolvedTag): ResolvedTag[] {
  const all = [...resolvedTags, tag];
  const latest = [...new Set(all.map(({ generation }) => generation))].slice(-GENERATIONS_MAX);
  const kept = [tag.generation, ...latest, ...carried.map(({ generation }) => generation)];
  return all.filter(({ generation }) => kept.includes(generation));
}

/** The image that a node should use for the task. */
export function imageFor(job: Job, generation: number, task: Task): WantedImage | undefined {
  const name = taggedImageOf(task);
  if (name === undefined) return undefined;
  return { generation, digest: resolvedTagOf(job, generation, name)?.digest };
}

export function resolvedTagOf(job: Job, generation: number, name: string): ResolvedTag | undefined {
  return job.resolvedTags?.find((each) => each.generation === generation && each.name === name);
}
