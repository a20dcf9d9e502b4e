import type { StepRunView } from "../../../core/api/replies/index.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { hasRunEnded, type StepRun } from "../../../core/model/workflow.ts";

/** `liveChild` gives the current state and message of a step's job that has not ended. */
export function stepRunViews(
  job: Job,
  liveChild: (jobId: string) => Pick<Job, "state" | "message"> | undefined,
): StepRunView[] | undefined {
  const statusOf = (run: StepRun): Pick<StepRun, "state" | "message"> => {
    if (hasRunEnded(run)) return run;
    // A workflow that is stopped or replaced does not record the end of its steps.
    if (hasEnded(job.state))
      return { state: run.job ? "Stopped" : "Skipped", message: job.message };
    const child = run.job && liveChild(run.job.jobId);
    return child ? { ...child, state: child.state === "Running" ? "Running" : "Queued" } : run;
  };
  return job.stepRuns?.map((run) => {
    const { state, message = "" } = statusOf(run);
    return {
      Step: run.step,
      Values: run.values,
      State: state,
      Message: message,
      JobID: run.job?.jobId,
    };
  });
}
