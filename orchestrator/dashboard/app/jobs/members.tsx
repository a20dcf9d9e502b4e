import type { JSX } from "preact";
import { describeGang, membersOf } from "../../../../core/api/gang-members.ts";
import { hasEnded } from "../../../../core/model/job.ts";
import { Badge, ExecutionBadge, executionDetail } from "../parts/badge.tsx";
import { Card, note, Table } from "../parts/layout.tsx";
import { NodeLink } from "../parts/summary.tsx";
import type { JobDetails } from "./job-details.ts";

export function Members({ job, executions }: JobDetails): JSX.Element | null {
  if (!job.Gang) return null;
  const unplaced = hasEnded(job.State.StateType) ? "Unplaced" : "Waiting";
  return (
    <Card title="Members" aside={note(describeGang(job.Gang, job.Count))}>
      <Table
        rows={membersOf(job, executions.Items.toReversed())}
        columns={{
          Member: ({ name }) => name,
          Node: ({ latest }) => latest && <NodeLink name={latest.NodeID} />,
          State: ({ latest }) =>
            latest ? <ExecutionBadge of={latest} /> : <Badge state={unplaced} />,
          "-Restarts": ({ runs }) => (runs > 1 ? runs - 1 : undefined),
          "+Detail": ({ latest }) => note(latest && executionDetail(latest)),
        }}
      />
    </Card>
  );
}
