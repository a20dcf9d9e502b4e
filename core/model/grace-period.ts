import { parseDuration } from "../base/duration.ts";
import type { JobSpec } from "./job-spec.ts";
import { DEFAULT_GRACE_PERIOD } from "./queue.ts";

/** How long a job's task has to end, once it is told to stop. */
export function graceMsOf({
  GracePeriod = DEFAULT_GRACE_PERIOD,
}: Pick<JobSpec, "GracePeriod"> = {}): number {
  return parseDuration(GracePeriod);
}
