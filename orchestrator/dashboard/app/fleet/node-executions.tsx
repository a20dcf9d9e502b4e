import type { JSX } from "preact";
import type { NodeExecutionListing } from "../../../../core/api/replies/index.ts";
import { plural } from "../../../../core/base/messages.ts";
import { ExecutionBadge, executionDetail } from "../parts/badge.tsx";
import { jobTitle } from "../parts/job-title.ts";
import { Card, Empty, note, Table } from "../parts/layout.tsx";
import { NS_PER_MS, When } from "../parts/time.tsx";
import { jobPath } from "../state/location.ts";

export function NodeExecutions({ Items, Unlisted }: NodeExecutionListing): JSX.Element {
  const others =
    Unlisted > 0 && `${plural(Unlisted, "execution")} in namespaces that you may not see`;
  return (
    <Card title="Executions">
      {Items.length > 0 ? (
        <Table
          rows={Items}
          columns={{
            Job: ({ JobID, JobName, JobVersion }) => (
              <a href={`${jobPath(JobID)}?version=${JobVersion}`}>{jobTitle(JobID, JobName)}</a>
            ),
            State: (execution) => <ExecutionBadge of={execution} />,
            "-Version": ({ JobVersion }) => JobVersion,
            "+Message": (execution) => note(executionDetail(execution)),
            Changed: ({ ModifyTime }) => <When at={ModifyTime / NS_PER_MS} />,
          }}
        />
      ) : others ? (
        <Empty title={`It has ${others}`} />
      ) : (
        <Empty title="Nothing runs here now">
          <p>
            <a href="/submit">Submit a job</a>
          </p>
        </Empty>
      )}
      {Items.length > 0 && others && <p class="lead muted">It also has {others}.</p>}
    </Card>
  );
}
