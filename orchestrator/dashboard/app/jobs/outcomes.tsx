import type { JSX } from "preact";
import { describeGang, membersOf } from "../../../../core/api/gang-members.ts";
import { hasEnded } from "../../../../core/model/job.ts";
import { Badge, ExecutionBadge, executionDetail } from "../parts/badge.tsx";
import { Card, Empty, note, Table } from "../parts/layout.tsx";
import { NodeLink, Summary } from "../parts/summary.tsx";
import { useQuery } from "../state/location.ts";
import type { JobDetails } from "./job-details.ts";

const ROWS_AT_FIRST_MAX = 8;

/** Lists a few nodes row by row. More nodes are grouped by outcome until the user asks for the rows. */
export function Outcomes({ job, outcomes }: JobDetails): JSX.Element {
  const { Summary: groups, Items, NextToken } = outcomes;
  const [query, setQuery] = useQuery();
  const wantsRows = query.has("each") || query.has("nodes");
  const isMany = groups.reduce((sum, { Count }) => sum + Count, 0) > ROWS_AT_FIRST_MAX;
  const turnTo = (nodes: string): void => setQuery({ each: "1", nodes }, "push");

  return (
    <Card
      title="Nodes"
      aside={
        isMany && (
          <>
            {wantsRows && (NextToken || query.has("nodes")) && (
              <>
                <button type="button" disabled={!query.has("nodes")} onClick={() => turnTo("")}>
                  First page
                </button>
                <button type="button" disabled={!NextToken} onClick={() => turnTo(NextToken)}>
                  Next page
                </button>
              </>
            )}
            <button
              type="button"
              onClick={() => setQuery({ each: wantsRows ? "" : "1", nodes: "" }, "push")}
            >
              {wantsRows ? "Group" : "List each"}
            </button>
          </>
        )
      }
    >
      {groups.length === 0 ? (
        <Empty title={hasEnded(job.State.StateType) ? "No node ran it" : "No node has it yet"} />
      ) : isMany && !wantsRows ? (
        <Summary groups={groups} />
      ) : (
        <Table
          rows={Items}
          columns={{
            Node: ({ NodeID }) => (
              <span class="name">
                <NodeLink name={NodeID} />
              </span>
            ),
            State: ({ State }) => <Badge state={State} />,
            "-Exit": ({ ExitCode }) => ExitCode ?? undefined,
            "+Detail": ({ Reason, Addresses }) => Reason || Addresses?.join(", ") || undefined,
          }}
        />
      )}
    </Card>
  );
}

/** Lists a gang's members, each with its node. */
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
