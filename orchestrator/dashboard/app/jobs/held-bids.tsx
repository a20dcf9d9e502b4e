import type { JSX } from "preact";
import { Action } from "../parts/action.tsx";
import { Card, note, Table } from "../parts/layout.tsx";
import { NodeLink } from "../parts/summary.tsx";
import { changeJob } from "./change-job.ts";
import type { JobDetails } from "./job-details.ts";

export function HeldBids({
  job,
  held: { Items: bids, NextToken },
}: JobDetails): JSX.Element | null {
  if (bids.length === 0) return null;
  const decide = (Action: string, ExecutionID?: string): Promise<unknown> =>
    changeJob(job, "/bids", { Action, ExecutionID });
  return (
    <Card
      title="Bids that wait for approval"
      aside={
        bids.length > 1 && (
          <Action
            label="Approve all"
            needs="admin"
            variant="primary"
            question="Approve every bid on this job?"
            run={() => decide("approve")}
          />
        )
      }
    >
      <Table
        rows={bids}
        keyOf={({ ID }) => ID}
        columns={{
          Node: ({ NodeID }) => <NodeLink name={NodeID} />,
          "+Why": ({ ComputeState }) => note(ComputeState.Message),
          Decision: ({ ID }) => (
            <div class="row end">
              <Action label="Reject" needs="admin" run={() => decide("reject", ID)} />
              <Action
                label="Approve"
                needs="admin"
                variant="primary"
                run={() => decide("approve", ID)}
              />
            </div>
          ),
        }}
      />
      {NextToken && (
        <p class="lead muted">
          These are the first {bids.length}. “Approve all” covers the others too.
        </p>
      )}
    </Card>
  );
}
