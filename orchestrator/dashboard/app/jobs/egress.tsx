import type { JSX } from "preact";
import type { EgressView, ExecutionView, Listing } from "../../../../core/api/replies/index.ts";
import { formatBytes } from "../../../../core/base/units.ts";
import { Card, Empty, Table } from "../parts/layout.tsx";
import { EXECUTIONS_SHOWN_MAX } from "./job-details.ts";

type Line = EgressView["Hosts"][number];

const COUNTS = ["Connections", "Denials", "SentBytes", "ReceivedBytes"] as const;

export function Egress({ executions }: { executions: Listing<ExecutionView> }): JSX.Element | null {
  const receipts = executions.Items.flatMap(({ Egress }) => Egress ?? []);
  if (receipts.length === 0) return null;
  const lines = byHost(receipts);
  return (
    <Card
      title="Egress receipt"
      aside={
        executions.NextToken && (
          <span class="muted">Of the latest {EXECUTIONS_SHOWN_MAX} executions</span>
        )
      }
    >
      {lines.length === 0 ? (
        <Empty title="It called no host" />
      ) : (
        <Table
          rows={lines}
          columns={{
            Host: ({ Host, Remedy }) => (
              <>
                {Host}
                {Remedy && <p class="muted">{Remedy}</p>}
              </>
            ),
            Allowed: ({ Connections }) => Connections,
            Denied: ({ Denials }) => (
              <span class={Denials > 0 ? "bad toned" : undefined}>{Denials}</span>
            ),
            "-Sent": ({ SentBytes }) => <span class="unbroken">{formatBytes(SentBytes)}</span>,
            "-Received": ({ ReceivedBytes }) => (
              <span class="unbroken">{formatBytes(ReceivedBytes)}</span>
            ),
          }}
        />
      )}
    </Card>
  );
}

function byHost(receipts: EgressView[]): Line[] {
  const sums = new Map<string, Line>();
  for (const { Hosts, Unlisted } of receipts) {
    for (const line of [
      ...Hosts,
      { Host: "Other hosts", SentBytes: 0, ReceivedBytes: 0, ...Unlisted },
    ]) {
      const sum = sums.get(line.Host);
      if (sum) for (const count of COUNTS) sum[count] += line[count];
      else sums.set(line.Host, { ...line });
    }
  }
  return [...sums.values()].filter(({ Connections, Denials }) => Connections + Denials > 0);
}
