import { childNamePrefix, type Job } from "../../../core/model/job.ts";
import type { JobSpec } from "../../../core/model/job-spec.ts";
import type { Draft } from "../plan/draft.ts";
import { submitJob } from "./lifecycle.ts";

/** Each child job has this label, with its parent's ID, so that users can list a job's children. */
const PARENT_LABEL = "fired-by";

/** Submits a child job. Stopping `parent` stops its live children. */
export function submitChild(
  draft: Draft,
  parent: Job,
  nameSuffix: string,
  given: JobSpec,
  { inputs = parent.inputs, targets }: Pick<Job, "inputs" | "targets"> = {},
): Job {
  const jobId = draft.newJobId();
  const spec = {
    ...given,
    Name: childNamePrefix(parent) + nameSuffix,
    Labels: { ...given.Labels, [PARENT_LABEL]: parent.id },
  };
  const child = submitJob(draft, { type: "job-submitted", jobId, spec, inputs, targets });
  return draft.amendJob(child, { firedBy: parent.id });
}
