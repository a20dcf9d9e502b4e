import type { JSX } from "preact";
import type { EgressView } from "../../../../core/api/replies/index.ts";
import { formatBytes } from "../../../../core/base/units.ts";
import { Card, Empty, note, Table } from "../parts/layout.tsx";
import { EXECUTIONS_SHOWN_MAX, type JobDetails } from "./job-details.ts";

type Line = EgressView["Hosts"][number];

const COUNTS = ["Connections", "Denials", "SentBytes", "ReceivedBytes"] as const;

export function Egress({ executions }: JobDetails): JSX.Element | null {
  const receipts = executions.Items.flatMap(({ Egress }) => Egress ?? []);
  if (receipts.length === 0) return null;
  const lines = byHost(receipts);
  return (
    <Card
      title="Egress receipt"
      aside={executions.NextToken && note(`Of the latest ${EXECUTIONS_SHOWN_MAX} executions`)}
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
            "-Sent": ({ SentBytes }) => note(formatBytes(SentBytes), "unbroken"),
            "-Received": ({ ReceivedBytes }) => note(formatBytes(ReceivedBytes), "unbroken"),
          }}
        />
      )}
    </Card>
  );
}

function byHost(receipts: EgressView[]): Line[] {
  const sums = new Map<string, Line>();
  for (const { Hosts, Unlisted } of receipts) {
    const others = { Host: "Other hosts", SentBytes: 0, ReceivedBytes: 0, ...Unlisted };
    for (const line of [...Hosts, others]) {
      const sum = sums.get(line.Host);
      if (sum) for (const count of COUNTS) sum[count] += line[count];
      else sums.set(line.Host, { ...line });
    }
  }
  return [...sums.values()].filter(({ Connections, Denials }) => Connections + Denials > 0);
}
