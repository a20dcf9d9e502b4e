import { type Needs, needsOf } from "../../../core/model/fit.ts";
import type { JobSpec } from "../../../core/model/job-spec.ts";

const known = new WeakMap<JobSpec, Needs>();

/** The needs of a job's first task. A submitted spec never changes, so they are worked out once. */
export function needsOfJob({ spec }: { spec: JobSpec }): Needs {
  let needs = known.get(spec);
  if (!needs) {
    needs = needsOf(spec, spec.Tasks[0]);
    known.set(spec, needs);
  }
  return needs;
}
