import type { ComponentChildren, JSX } from "preact";
import { useRef } from "preact/hooks";
import type { JobView } from "../../../../core/api/replies/index.ts";
import { describeTaskEnds } from "../../../../core/api/task-ends.ts";
import { reservationOf } from "../../../../core/model/fit.ts";
import { hasEnded, shortId } from "../../../../core/model/job.ts";
import { runKindOf, traitsOf } from "../../../../core/model/job-kinds.ts";
import { queueOf } from "../../../../core/model/queue.ts";
import { formatCompute } from "../../../../core/model/resources.ts";
import { repeatsRevert } from "../../../../core/model/status-messages.ts";
import { imageOf } from "../../../../core/model/task/engines/engines.ts";
import { hasLifecycleTasks, stagesOf } from "../../../../core/model/task/lifecycle.ts";
import { Badge, toneOf } from "../parts/badge.tsx";
import { jobTitle } from "../parts/job-title.ts";
import { Card, Facts, Heading, Labels, Select } from "../parts/layout.tsx";
import { Notice, Pending, Problem, Warnings } from "../parts/notice.tsx";
import { NS_PER_MS, When } from "../parts/time.tsx";
import { jobPath, queuePath, useQuery } from "../state/location.ts";
import { useLive } from "../state/use-live.ts";
import { Changes } from "./changes.tsx";
import { Definition } from "./definition.tsx";
import { Egress } from "./egress.tsx";
import { HeldBids } from "./held-bids.tsx";
import { JobActions } from "./job-actions.tsx";
import { type JobDetails, loadJobDetails } from "./job-details.ts";
import { Logs } from "./logs.tsx";
import { Members, Outcomes } from "./outcomes.tsx";
import { Results } from "./results.tsx";
import { Rollout } from "./rollout.tsx";
import { Steps } from "./steps.tsx";
import { Timeline } from "./timeline.tsx";
import { FIRED_BY, Trigger } from "./trigger.tsx";
import { TriggerPlots } from "./trigger-plots.tsx";

export function JobPage({ reference }: { reference: string }): JSX.Element {
  const [query, setQuery] = useQuery();
  // A name, or the start of an ID, may later find another job. The page keeps the first that it found.
  const idByNamespace = useRef(new Map<string | null, string>()).current;
  const namespace = query.get("namespace");
  const { value: details, problem } = useLive(
    String(query),
    async (signal) => {
      const loaded = await loadJobDetails(idByNamespace.get(namespace) ?? reference, query, signal);
      idByNamespace.set(namespace, loaded.job.ID);
      return loaded;
    },
    // A node that comes or goes changes why a job waits, and other jobs change its position.
    ({ Kind, JobID }, known) =>
      !known ||
      JobID === known.job.ID ||
      known.job.StepRuns?.some((run) => run.JobID !== undefined && run.JobID === JobID) ||
      known.job.Position !== undefined ||
      (Kind === "node" && !hasEnded(known.job.State.StateType)),
  );
  if (!details) return <Pending problem={problem} />;
  const { job, isLatest, versions } = details;
  const { StateType, Message, Details } = job.State;
  const reverted = versions.find(({ Version }) => Version === job.Version)?.Reverted;
  // A gang's member list shows where it runs, but not which nodes declined it.
  const hasRefusals = details.outcomes.Summary.some(
    ({ State }) => State === "Skipped" || State === "Waiting",
  );
  const runsItself = !traitsOf(job).hasChildren;
  // The message is hidden if the rollout card, the trigger card or the revert notice repeats it.
  const isShownBelow =
    StateType === "Running" && (job.Rollout || !runsItself || repeatsRevert(Message, reverted));

  return (
    <>
      <Heading
        title={jobTitle(job.ID, job.Name)}
        badge={<Badge state={StateType} />}
        below={
          <>
            {job.Type} job · version {job.Version} · changed{" "}
            <When at={job.ModifyTime / NS_PER_MS} />
          </>
        }
      >
        {versions.length > 1 && (
          <Select
            label="Version"
            value={isLatest ? "" : job.Version}
            onChange={(version) => setQuery({ version, nodes: "" }, "push")}
          >
            {versions.map(({ Version }, index) => (
              <option key={Version} value={index === 0 ? "" : Version}>
                Version {Version}
              </option>
            ))}
            {!versions.some(({ Version }) => Version === job.Version) && (
              <option value={job.Version}>Version {job.Version}</option>
            )}
            {details.hasOlderVersions && <option disabled>Older: dunlin job versions</option>}
          </Select>
        )}
        <JobActions {...details} />
      </Heading>
      <Problem of={problem} />
      {!isLatest && (
        <Notice tone="quiet" title="There is a newer version">
          <a href={jobPath(job.ID)}>See the latest</a>
        </Notice>
      )}
      {Message !== StateType && StateType !== "Completed" && !isShownBelow && (
        <Notice tone={toneOf(StateType)} title={Message} hint={Details?.Hint} />
      )}
      {reverted && <Notice tone="warn" title={reverted} />}
      <Warnings of={job.Warnings} />
      <div class="columns">
        <div class="stack">
          <HeldBids {...details} />
          <Rollout {...details} />
          <Steps job={job} />
          {runsItself && <Members {...details} />}
          {runsItself && (!traitsOf(job).isAllOrNothing || hasRefusals) && (
            <Outcomes {...details} />
          )}
          <Trigger {...details} />
          <TriggerPlots {...details} />
          {(runsItself || job.StepRuns) && <Logs key={job.Version} {...details} />}
          <Results {...details} />
          <Egress {...details} />
          <Changes {...details} />
          <Definition job={job} />
        </div>
        <div class="stack">
          <About {...details} />
          <Timeline {...details} />
        </div>
      </div>
    </>
  );
}

function taskFacts(job: JobView): Record<string, ComponentChildren> {
  const {
    Tasks: [{ Engine, Resources, Network, Publisher }],
    Count,
  } = job;
  return {
    Engine: [Engine.Type, imageOf(Engine)].filter(Boolean).join(", "),
    Count: Count !== 1 && Count,
    Reserves:
      hasLifecycleTasks(job) || Resources.GPU || Resources.Custom
        ? formatCompute(reservationOf(job))
        : `${Resources.CPU} CPU, ${Resources.Memory}`,
    Network: [Network.Type, ...Network.Domains].join(", "),
    Publisher: Publisher.Type,
  };
}

function roleFacts({ Tasks }: JobView): Record<string, ComponentChildren> {
  return {
    Roles: Tasks.map(({ Name, Count = 1, Resources }) => (
      <p key={Name}>
        {Count} × {Name}{" "}
        <span class="muted unbroken">
          {Resources.CPU} CPU, {Resources.Memory}
        </span>
      </p>
    )),
  };
}

function About({ job, executions }: JobDetails): JSX.Element {
  const parent = job.Labels[FIRED_BY];
  return (
    <Card title="Details">
      <Facts
        of={{
          ID: <code title={job.ID}>{shortId(job.ID)}</code>,
          Namespace: job.Namespace,
          "Fired by": parent && <a href={jobPath(parent)}>{shortId(parent)}</a>,
          "Job set": job.JobSet,
          Queue: job.Queue && <a href={queuePath(job.Queue)}>{job.Queue}</a>,
          Pool: job.Pool,
          Position: job.Position && (
            <a href={queuePath(queueOf(job))}>{job.Position} among those that wait</a>
          ),
          Priority: job.Priority !== 0 && job.Priority,
          Preemptible: job.Preemptible && `With ${job.GracePeriod} to end`,
          ...(runKindOf(job) === "gang" ? roleFacts(job) : !job.Steps && taskFacts(job)),
          Tasks:
            hasLifecycleTasks(job) &&
            stagesOf(job.Tasks)
              .flat()
              .map(({ Name, Lifecycle = "main", Engine }) => (
                <p key={Name}>
                  {Name}{" "}
                  <span class="muted">
                    {[Lifecycle, Engine.Type, describeTaskEnds(Name, executions.Items)]
                      .filter(Boolean)
                      .join(" · ")}
                  </span>
                </p>
              )),
          Created: <When at={job.CreateTime / NS_PER_MS} />,
        }}
      />
      {Object.keys(job.Labels).length > 0 && <Labels of={job.Labels} list="/jobs" />}
    </Card>
  );
}
