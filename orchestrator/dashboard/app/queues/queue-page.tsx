import type { JSX } from "preact";
import { isActive, waitingIn } from "../../../../core/api/queue-usage.ts";
import type { JobView, QueueReply } from "../../../../core/api/replies/index.ts";
import { plural } from "../../../../core/base/messages.ts";
import { DEFAULT_POOL } from "../../../../core/model/queue.ts";
import { formatResources } from "../../../../core/model/resources.ts";
import { jobTitle } from "../parts/job-title.ts";
import { Card, Empty, Facts, Heading, note, Table } from "../parts/layout.tsx";
import { Pending, Problem } from "../parts/notice.tsx";
import { NS_PER_MS, When } from "../parts/time.tsx";
import { call } from "../state/api.ts";
import { jobPath } from "../state/location.ts";
import { useLive } from "../state/use-live.ts";
import { MoveJob } from "./move-job.tsx";
import { Shares, SharesKey } from "./shares.tsx";

export function QueuePage({ reference }: { reference: string }): JSX.Element {
  const { value, problem } = useLive(reference, (signal) =>
    call<QueueReply>(`queues/${reference}`, { signal }),
  );
  if (!value) return <Pending problem={problem} />;
  const { Queue, Waiting } = value;
  const active = Queue.Pools.filter(isActive);
  const poolOf = ({ Pool = DEFAULT_POOL }: JobView): string => Pool;
  const pools = Queue.Pools.filter(({ WaitingJobs }) => WaitingJobs > 0);

  return (
    <>
      <Heading
        title={Queue.Name}
        below={
          <>
            <a href="/queues">Queue</a> · {plural(waitingIn(Queue), "job")} waiting
          </>
        }
      />
      <Problem of={problem} />
      <div class="columns">
        <div class="stack">
          {pools.map(({ Pool: pool, WaitingJobs }) => (
            <WaitingJobsCard
              key={pool}
              title={Queue.Pools.length > 1 ? `Waiting for the pool ${pool}` : "Waiting jobs"}
              jobs={Waiting.filter((job) => poolOf(job) === pool)}
              total={WaitingJobs}
            />
          ))}
          {pools.length === 0 && (
            <Card title="Waiting jobs">
              <Empty title="No job waits" />
            </Card>
          )}
        </div>
        <div class="stack">
          {active.length > 0 && (
            <Card title="By pool" aside={<SharesKey />}>
              <Shares rows={active.map((usage) => ({ ...usage, name: usage.Pool }))} />
            </Card>
          )}
          <Card title="Settings">
            <Facts
              of={{
                Weight: Queue.Weight,
                Quota: Queue.Quota ? formatResources(Queue.Quota) : "None",
                Admits: Queue.Namespaces?.join(", ") ?? "Every namespace",
              }}
            />
          </Card>
        </div>
      </div>
    </>
  );
}

type WaitingJobsProps = { title: string; jobs: JobView[]; total: number };

function WaitingJobsCard({ title, jobs, total }: WaitingJobsProps): JSX.Element {
  if (jobs.length === 0)
    return (
      <Card title={title}>
        <Empty title={`${plural(total, "job")} in namespaces that you may not see`} />
      </Card>
    );
  return (
    <Card
      title={title}
      aside={total > jobs.length && note(`${jobs.length} of ${total.toLocaleString()}`)}
    >
      <Table
        rows={jobs}
        keyOf={({ ID }) => ID}
        columns={{
          Job: ({ ID, Name, Position }) => (
            <span class="row">
              <span class="position">{Position}</span>
              <a href={jobPath(ID)}>{jobTitle(ID, Name)}</a>
            </span>
          ),
          "-Namespace": ({ Namespace }) => Namespace,
          Priority: ({ Priority }) => Priority,
          "-Created": ({ CreateTime }) => <When at={CreateTime / NS_PER_MS} />,
          Place: (job) => (
            <div class="row end">
              <MoveJob job={job} others={jobs.filter(({ ID }) => ID !== job.ID)} />
            </div>
          ),
        }}
      />
    </Card>
  );
}
