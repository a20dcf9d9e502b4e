import type { JSX } from "preact";
import type { ExecutionView, JobView, Listing } from "../../../../core/api/replies/index.ts";
import { Action } from "../parts/action.tsx";
import { Card, note, Table } from "../parts/layout.tsx";
import { NodeLink } from "../parts/summary.tsx";
import { changeJob } from "./change-job.ts";

export function HeldBids({
  job,
  bids: { Items: bids, NextToken },
}: {
  job: JobView;
  bids: Listing<ExecutionView>;
}): JSX.Element | null {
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
