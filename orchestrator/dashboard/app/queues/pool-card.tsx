import type { JSX } from "preact";
import { isActive } from "../../../../core/api/queue-usage.ts";
import type { PoolView, QueueView, ScalingReply } from "../../../../core/api/replies/index.ts";
import { plural } from "../../../../core/base/messages.ts";
import { formatCompute } from "../../../../core/model/resources.ts";
import { Card, Empty, Facts } from "../parts/layout.tsx";
import { NodeLink } from "../parts/summary.tsx";
import { roughDuration } from "../parts/time.tsx";
import { queuePath } from "../state/location.ts";
import { Shares, SharesKey } from "./shares.tsx";

const NODES_NAMED_MAX = 5;

type Signal = ScalingReply["Items"][number];

interface PoolProps {
  pool: PoolView;
  queues: QueueView[];
  signal: Signal | undefined;
}

export function PoolCard({ pool, queues, signal }: PoolProps): JSX.Element {
  const rows = queues.flatMap(({ Name, Pools }) =>
    Pools.filter((usage) => usage.Pool === pool.Name && isActive(usage)).map((usage) => ({
      ...usage,
      name: Name,
      href: queuePath(Name),
    })),
  );
  return (
    <Card title={`Pool ${pool.Name}`} aside={rows.length > 0 && <SharesKey />}>
      <div class="pool">
        {rows.length > 0 ? <Shares rows={rows} /> : <Empty title="Nothing runs or waits here" />}
        <Facts
          of={{
            Nodes: pool.Nodes,
            Capacity: formatCompute(pool.Capacity),
            Reserved: formatCompute(pool.Used),
            "Outside use": formatCompute(pool.Outside),
            Scaling: signal && <NodesWantedBadge {...signal} />,
            Idle: durationsOf(signal?.Idle),
            Disconnected: durationsOf(signal?.Disconnected),
          }}
        />
      </div>
    </Card>
  );
}

function NodesWantedBadge({ NodesWanted }: Signal): JSX.Element {
  if (NodesWanted === 0) return <span>Wants no more nodes</span>;
  return <span class="badge warn">Wants {plural(NodesWanted, "more node")}</span>;
}

function durationsOf(durations: Signal["Idle"] = []): JSX.Element | undefined {
  if (durations.length === 0) return undefined;
  return (
    <>
      {durations.slice(0, NODES_NAMED_MAX).map(({ NodeID, Seconds }) => (
        <p key={NodeID}>
          <NodeLink name={NodeID} />{" "}
          <span class="muted">for at least {roughDuration(Seconds * 1000)}</span>
        </p>
      ))}
      {durations.length > NODES_NAMED_MAX && (
        <p class="muted">and {(durations.length - NODES_NAMED_MAX).toLocaleString()} more</p>
      )}
    </>
  );
}
