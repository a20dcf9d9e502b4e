import type { JSX } from "preact";
import type { EventView } from "../../../../core/api/replies/index.ts";
import { shortId } from "../../../../core/model/job.ts";
import { toneOf } from "../parts/badge.tsx";
import { Card } from "../parts/layout.tsx";
import { clockTime, When } from "../parts/time.tsx";
import type { JobDetails } from "./job-details.ts";

interface Entry {
  latest: EventView;
  source: string | undefined;
  count: number;
}

export function Timeline(details: JobDetails): JSX.Element {
  const { job, history } = details;
  return (
    <Card title="Timeline">
      <ol class="timeline">
        {entriesOf(details).map(
          ({ latest: { SeqNum, Time, ExecutionID, Event }, source, count }) => (
            <li
              key={SeqNum}
              class={`${toneOf(Event.Details.NewState ?? "")} ${ExecutionID ? "minor" : ""}`}
            >
              <p>{Event.Message}</p>
              <small class="muted">
                {count > 1 && `${count} times, last `}
                {isToday(Time) ? clockTime(Time) : <When at={Time} />}
                {source && ` · ${source}`}
              </small>
            </li>
          ),
        )}
      </ol>
      {history.NextToken && (
        <p class="lead muted">
          Earlier: <code>dunlin job history {shortId(job.ID)}</code>
        </p>
      )}
    </Card>
  );
}

/** Merges repeated events, because repeated bid requests to one node would hide the other events. */
function entriesOf({ history, executions }: JobDetails): Entry[] {
  const nodeOf = new Map(executions.Items.map(({ ID, NodeID }) => [ID, NodeID]));
  const entries = new Map<string, Entry>();
  for (const event of history.Items) {
    const { By, ExecutionID } = event;
    const { Message } = event.Event;
    // The page may not have loaded an older execution. Its ID still keeps its events apart.
    const node = ExecutionID && (nodeOf.get(ExecutionID) ?? shortId(ExecutionID));
    const source = node && !Message.includes(node) ? node : By && `by ${By}`;
    const key = JSON.stringify([Message, source]);
    const entry = entries.get(key) ?? { latest: event, source, count: 0 };
    entries.set(key, { ...entry, count: entry.count + 1 });
  }
  return [...entries.values()];
}

function isToday(time: string): boolean {
  return new Date(time).toDateString() === new Date().toDateString();
}
