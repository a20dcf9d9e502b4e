import type { JSX } from "preact";
import type { ExecutionView, JobView, Listing } from "../../../../core/api/replies/index.ts";
import { plural } from "../../../../core/base/messages.ts";
import { JOB_STATES } from "../../../../core/model/job.ts";
import { JOB_TYPES } from "../../../../core/model/job-spec.ts";
import { Badge } from "../parts/badge.tsx";
import { jobTitle } from "../parts/job-title.ts";
import { Empty, Heading, note, Select, Table } from "../parts/layout.tsx";
import { Notice, Pending, Problem } from "../parts/notice.tsx";
import { Search } from "../parts/search.tsx";
import { NS_PER_MS, When } from "../parts/time.tsx";
import { call } from "../state/api.ts";
import { jobPath, useQuery } from "../state/location.ts";
import { useLive } from "../state/use-live.ts";

const PAGE_SIZE = 50;
const HELD_JOBS_NAMED_MAX = 5;

export function JobsPage(): JSX.Element {
  const [query, setQuery] = useQuery();
  const [search = "", state = "", type = "", page = ""] = ["q", "state", "type", "page"].map(
    (name) => query.get(name) ?? "",
  );
  const filter = (changes: Record<string, string>): void => setQuery({ ...changes, page: "" });
  const turnTo = (token: string): void => {
    setQuery({ page: token }, "push");
    scrollTo(0, 0);
  };
  const { value, problem } = useLive(
    String(query),
    (signal) =>
      Promise.all([
        call<Listing<JobView>>("jobs", {
          signal,
          query: {
            q: search,
            state,
            type,
            next_token: page,
            order_by: "modified_at",
            reverse: true,
            limit: PAGE_SIZE,
          },
        }),
        call<Listing<ExecutionView>>("bids", { signal }),
      ]),
    ({ Kind, State }) => Kind === "job" || State.startsWith("Bid") || State === "Assigned",
  );
  const [jobs, bids] = value ?? [];
  const held = [...new Set(bids?.Items.map(({ JobID }) => JobID))];

  return (
    <>
      <Heading title="Jobs" below="The latest change first">
        <Search
          label="Name, ID or label, such as team=red"
          value={search}
          onChange={(q) => filter({ q })}
        />
        <Select label="State" value={state} onChange={(state) => filter({ state })}>
          <option value="">Any state</option>
          {optionsOf(JOB_STATES)}
        </Select>
        <Select label="Type" value={type} onChange={(type) => filter({ type })}>
          <option value="">Any type</option>
          {optionsOf(JOB_TYPES)}
        </Select>
      </Heading>
      <Problem of={problem} />
      {!value && !problem && <Pending />}
      {held.length > 0 && (
        <Notice
          tone="warn"
          title={`Bids on ${bids?.NextToken ? "at least " : ""}${plural(held.length, "job")} wait for approval`}
        >
          {held.slice(0, HELD_JOBS_NAMED_MAX).map((id) => (
            <a key={id} href={jobPath(id)}>
              Review {jobTitle(id, jobs?.Items.find(({ ID }) => ID === id)?.Name)}
            </a>
          ))}
        </Notice>
      )}
      {jobs && (
        <div class="card">
          {jobs.Items.length > 0 ? (
            <JobTable jobs={jobs.Items} />
          ) : query.size > 0 ? (
            <Empty title={jobs.NextToken ? "No recent job matches" : "No job matches"}>
              <p>
                <a href="/jobs">Show all</a>
              </p>
            </Empty>
          ) : (
            <Empty title="No jobs yet">
              <p>
                <a href="/submit">Submit one</a>, or run a module from a terminal.
              </p>
              <pre>dunlin run script.js --all</pre>
            </Empty>
          )}
        </div>
      )}
      <div class="row end">
        {page && (
          <button type="button" onClick={() => turnTo("")}>
            Newest
          </button>
        )}
        {jobs?.NextToken && (
          <button type="button" onClick={() => turnTo(jobs.NextToken)}>
            Older
          </button>
        )}
      </div>
    </>
  );
}

function JobTable({ jobs }: { jobs: JobView[] }): JSX.Element {
  return (
    <Table
      rows={jobs}
      keyOf={({ ID }) => ID}
      columns={{
        Name: ({ ID, Name, Namespace }) => (
          <a class="strong" href={jobPath(ID)}>
            {Namespace !== "default" && <span class="muted">{Namespace} / </span>}
            {jobTitle(ID, Name)}
          </a>
        ),
        State: ({ State }) => <Badge state={State.StateType} />,
        "-Type": ({ Type, Tasks, Steps }) => (
          <span class="unbroken">
            {Type}{" "}
            <span class="muted">
              · {Steps ? plural(Steps.length, "step") : Tasks[0].Engine.Type}
            </span>
          </span>
        ),
        "+Status": (job) =>
          note(statusOf(job), job.Warnings ? "clipped warn toned" : "clipped muted"),
        "-Changed": ({ ModifyTime }) => <When at={ModifyTime / NS_PER_MS} />,
      }}
    />
  );
}

function statusOf({ Warnings, Rollout, Version, State }: JobView): string {
  if (Warnings?.[0]) return Warnings[0];
  if (Rollout?.Phase === "Monitoring") return `Version ${Version} is being monitored`;
  if (Rollout) return `Version ${Version} is ${Rollout.PausedBecause ? "paused" : "rolling out"}`;
  return State.Message === State.StateType ? "" : State.Message;
}

function optionsOf(values: readonly string[]): JSX.Element[] {
  return values.map((each) => <option key={each}>{each}</option>);
}
