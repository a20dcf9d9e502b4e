import type { JSX } from "preact";
import type { ExecutionView, JobView } from "../../../api/replies/index.ts";
import { Action } from "../parts/action.tsx";
import { Card, remark, Table } from "../parts/layout.tsx";
import { NodeLink } from "../parts/summary.tsx";
import { put } from "../state/api.ts";

export function HeldBids({
  job,
  bids,
}: {
  job: JobView;
  bids: ExecutionView[];
}): JSX.Element | null {
  if (bids.length === 0) return null;
  const decide = (Action: string, ExecutionID?: string): Promise<unknown> =>
    put(`jobs/${job.ID}/bids`, { Action, ExecutionID });
  return (
    <Card
      title="Bids that wait for approval"
      aside={
        bids.length > 1 && (
          <Action
            label="Approve all"
            needs="admin"
            look="primary"
            question="Approve every bid on this job?"
            run={() => decide("approve")}
          />
        )
      }
    >
      <Table
        rows={bids}
        columns={{
          Node: ({ NodeID }) => <NodeLink name={NodeID} />,
          "+Why": ({ ComputeState }) => remark(ComputeState.Message),
          Decision: ({ ID }) => (
            <div key={ID} class="row end">
              <Action label="Reject" needs="admin" run={() => decide("reject", ID)} />
              <Action
                label="Approve"
                needs="admin"
                look="primary"
                run={() => decide("approve", ID)}
              />
            </div>
          ),
        }}
      />
    </Card>
  );
}
