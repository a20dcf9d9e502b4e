import type { S3Location } from "./storage.ts";
import { type Spec, sourcesOf, type Task } from "./task.ts";

/** The results of another job, as an input. */
export interface JobSourceParams extends Pick<S3Location, "Credentials"> {
  /** A job's name or ID, or a step of the same workflow. Submission replaces a job's name with its ID. */
  Job: string;
  /** Filled in at submission. It stays absent for a step of the same workflow. */
  Version?: number;
  /** One step, if the job is a workflow. */
  Step?: string;
  /** The job may have failed or been stopped. The input then has the results of the runs that completed. */
  AllowPartial?: true;
}

export function isJobSource(source: Spec): source is Spec<JobSourceParams> {
  return source.Type === "job";
}

export function jobSourcesOf(task: Task): JobSourceParams[] {
  return sourcesOf(task)
    .filter(isJobSource)
    .map(({ Params }) => Params);
}

/** Names a pinned source among a job's `inputs`. */
export function inputKeyOf({ Job, Version, Step = "" }: JobSourceParams): string {
  return `${Job}/${Version}/${Step}`;
}

/** Whether the task's publisher keeps a result that can be read back. */
export function storesResults({ Publisher }: Task): boolean {
  return !["noop", "mqtt", "http"].includes(Publisher.Type);
}
