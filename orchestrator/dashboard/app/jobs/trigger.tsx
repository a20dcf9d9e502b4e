import type { JSX } from "preact";
import { formatRate } from "../../../../core/base/units.ts";
import { shortId } from "../../../../core/model/job.ts";
import { traitsOf } from "../../../../core/model/job-kinds.ts";
import { causesOf, isCron, type TriggerSpec } from "../../../../core/model/trigger.ts";
import { Card, note, Table } from "../parts/layout.tsx";
import { NodeLink } from "../parts/summary.tsx";
import { roughDuration, When } from "../parts/time.tsx";
import type { JobDetails } from "./job-details.ts";

/** The label on each job that a trigger creates. Its value is the ID of the job with the trigger. */
export const FIRED_BY = "fired-by";

export function Trigger({ job, trigger }: JobDetails): JSX.Element | null {
  if (!trigger) return null;
  const { Totals, Items, NextToken } = trigger;
  const totals = Object.entries(Totals).map(([name, count]) => `${name} ${count.toLocaleString()}`);
  return (
    <Card title="Trigger" aside={<span class="muted">{totals.join(" · ")}</span>}>
      <p class="lead">
        {job.Trigger && <Cause trigger={job.Trigger} />}{" "}
        {traitsOf(job).hasChildren && (
          <>
            Each run is a job of its own.{" "}
            <a href={`/jobs?${new URLSearchParams({ q: `${FIRED_BY}=${job.ID}` })}`}>
              See the runs
            </a>
          </>
        )}
      </p>
      <Table
        rows={Items}
        columns={{
          "Fired by": ({ NodeID }) => (NodeID ? <NodeLink name={NodeID} /> : "The orchestrator"),
          Runs: ({ Runs }) => <span class="unbroken">{Runs.toLocaleString()}</span>,
          Rate: ({ RunsPerSecond: rate }) =>
            isCron(job.Trigger) || rate === undefined ? undefined : (
              <span class="unbroken">{formatRate(rate)}</span>
            ),
          Failed: ({ Failed }) => <span class="unbroken">{Failed.toLocaleString()}</span>,
          "-Dropped": ({ Dropped }) => <span class="unbroken">{Dropped.toLocaleString()}</span>,
          Queued: ({ Queue }) => Queue && (Queue.Waiting + Queue.Unsent).toLocaleString(),
          "-Oldest": ({ Queue }) =>
            Queue?.OldestAgeSeconds ? (
              <span class="unbroken">{roughDuration(Queue.OldestAgeSeconds * 1000)}</span>
            ) : undefined,
          "-Last": ({ LastRun }) => LastRun && <When at={LastRun} />,
          "-Next": ({ NextRun }) => NextRun && <When at={NextRun} near="within a minute" />,
          "+Trouble": ({ WaitsBecause, Failures }) =>
            note(WaitsBecause ?? Failures.at(-1)?.Message),
        }}
      />
      {NextToken && (
        <p class="lead muted">
          These are the {Items.length} nodes with the most failures and drops, or the longest
          queues. For all: <code>dunlin job trigger {shortId(job.ID)}</code>
        </p>
      )}
    </Card>
  );
}

function Cause({ trigger }: { trigger: TriggerSpec }): JSX.Element {
  return isCron(trigger) ? (
    <>
      At <code>{trigger.Cron}</code>, {trigger.TimeZone}.
    </>
  ) : (
    <>
      {causesOf(trigger).map(([words, value], index) => (
        <span key={words}>
          {index === 0 ? "On" : ", and"} {words} <code>{value}</code>
        </span>
      ))}
      .
    </>
  );
}
