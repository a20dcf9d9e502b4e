import type { JSX } from "preact";
import { Action } from "../parts/action.tsx";
import { Card } from "../parts/layout.tsx";
import { Summary } from "../parts/summary.tsx";
import { clockTime } from "../parts/time.tsx";
import { changeJob } from "./change-job.ts";
import type { JobDetails } from "./job-details.ts";

export function Rollout({ job, rollout: progress }: JobDetails): JSX.Element | null {
  if (!progress?.Rollout) return null;
  const { Phase, StableVersion, PausedBecause, WaitsBecause, MonitoredUntil } = progress.Rollout;
  const sendAction = (Action: string): Promise<unknown> => changeJob(job, "/rollout", { Action });
  return (
    <Card
      title="Rollout"
      aside={
        <>
          <Action
            label={PausedBecause ? "Resume" : "Pause"}
            needs="submit"
            run={() => sendAction(PausedBecause ? "resume" : "pause")}
          />
          {Phase === "Canary" && (
            <Action
              label="Promote"
              needs="submit"
              question="Go on to the waves without waiting for the canary?"
              run={() => sendAction("promote")}
            />
          )}
          <Action
            label="Abort"
            needs="submit"
            variant="danger"
            question={`Go back to version ${StableVersion}?`}
            run={() => sendAction("abort")}
          />
        </>
      }
    >
      <p class="lead">
        Version {StableVersion} to {job.Version},{" "}
        {MonitoredUntil
          ? `monitored for failures until ${clockTime(MonitoredUntil)}`
          : Phase === "Canary"
            ? "on the canary"
            : "in waves"}
        .{WaitsBecause && !PausedBecause && ` It waits, because ${WaitsBecause}.`}
        {PausedBecause && <span class="warn toned"> Paused: {PausedBecause}</span>}
      </p>
      <Summary groups={progress.Summary.toReversed()} />
    </Card>
  );
}
