import type { JSX } from "preact";
import { hasEnded, shortId } from "../../../../core/model/job.ts";
import { runTraitsOf } from "../../../../core/model/job-kinds.ts";
import { goesOnUntilStopped } from "../../../../core/model/job-spec.ts";
import { Action } from "../parts/action.tsx";
import { goTo, jobPath } from "../state/location.ts";
import { changeJob } from "./change-job.ts";
import type { JobDetails } from "./job-details.ts";

export function JobActions(details: JobDetails): JSX.Element {
  const { job, isLatest, versions, hasOlderVersions, outcomes } = details;
  const isOver = hasEnded(job.State.StateType);
  const earlier = versions.filter(({ Version }) => Version !== versions[0]?.Version);
  const reverted = new Set(versions.map(({ RevertedFrom }) => RevertedFrom));
  const [previous] = earlier;
  // Right after a revert, the version before is the bad one, so none is suggested.
  const suggested = isLatest
    ? (job.Rollout?.StableVersion ??
      (reverted.has(previous?.Version) ? undefined : previous?.Version))
    : job.Version;
  const hasIncompleteNodes =
    runTraitsOf(job).skipsNodes &&
    isOver &&
    outcomes.Summary.some(({ State }) => State !== "Completed");
  const hasIncompleteSteps = isOver && job.StepRuns?.some(({ State }) => State !== "Completed");
  const makeVersion = async (how: string, fields: object): Promise<void> => {
    await changeJob(job, `/${how}`, fields, { latest: versions[0]?.Version });
    goTo(jobPath(job.ID));
  };

  return (
    <>
      {earlier.length > 0 && (
        <Action
          label="Revert"
          needs="submit"
          question="Go back to an earlier version?"
          run={(fields) => makeVersion("revert", { JobVersion: fields.get("version") })}
        >
          <p>
            It becomes the newest version. A service or a daemon goes back to it without a canary.
          </p>
          <label class="field">
            Version
            <select name="version" required>
              {suggested === undefined && <option value="">Choose one</option>}
              {earlier.map(({ Version, Changes }) => (
                <option key={Version} value={Version} selected={Version === suggested}>
                  {Version}
                  {reverted.has(Version) && " (reverted)"}
                  {Changes?.length ? `, which changed ${Changes.join(", ")}` : ""}
                </option>
              ))}
            </select>
          </label>
          {hasOlderVersions && (
            <p class="muted">
              <code>dunlin job versions {shortId(job.ID)}</code> lists the older ones.
            </p>
          )}
        </Action>
      )}
      {(isOver || goesOnUntilStopped(job)) && (
        <Action
          label="Rerun"
          needs="submit"
          question={`Run version ${job.Version} again?`}
          run={(fields) =>
            makeVersion("rerun", { JobVersion: job.Version, OnlyFailed: fields.has("failed") })
          }
        >
          <p>
            {isOver
              ? "It runs as a new version of this job."
              : "Its copies are restarted, as a new version of this job."}
          </p>
          {(hasIncompleteNodes || hasIncompleteSteps) && (
            <label class="row">
              <input type="checkbox" name="failed" defaultChecked />
              Only {hasIncompleteSteps ? "the steps" : "on the nodes"} that did not complete
            </label>
          )}
        </Action>
      )}
      {job.Preemptible && job.State.StateType === "Running" && (
        <Action
          label="Preempt"
          needs="submit"
          question="Preempt this job?"
          run={(fields) => changeJob(job, "/preempt", { Reason: fields.get("reason") })}
        >
          <p>
            Its tasks have {job.GracePeriod} to end. It then waits again, behind the others of its
            priority.
          </p>
          <label class="field">
            Reason, for its history
            <input name="reason" />
          </label>
        </Action>
      )}
      {!isOver && (
        <Action
          label="Stop"
          needs="submit"
          variant="danger"
          question="Stop this job?"
          run={(fields) =>
            changeJob(job, "", { Reason: fields.get("reason") }, { method: "DELETE" })
          }
        >
          <p>Its tasks end on every node. One that is offline stops them when it returns.</p>
          <label class="field">
            Reason, for its history
            <input name="reason" />
          </label>
        </Action>
      )}
    </>
  );
}
