import { childNamePrefix, type Job } from "../../../core/model/job.ts";
import type { JobSpec } from "../../../core/model/job-spec.ts";
import type { Draft } from "../plan/draft.ts";
import { submitJob } from "./lifecycle.ts";

/** Each child job has this label, with its parent's ID, so that users can list a job's children. */
const PARENT_LABEL = "fired-by";

/** Submits a child job and returns its ID. Stopping `parent` stops its live children. */
export function submitChild(draft: Draft, parent: Job, nameSuffix: string, given: JobSpec): string {
  const jobId = draft.newJobId();
  const spec = {
    ...given,
    Name: childNamePrefix(parent) + nameSuffix,
    Labels: { ...given.Labels, [PARENT_LABEL]: parent.id },
  };
  draft.amendJob(submitJob(draft, { type: "job-submitted", jobId, spec }), { firedBy: parent.id });
  return jobId;
}
