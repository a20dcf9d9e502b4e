import type { JSX } from "preact";
import { waitingIn } from "../../../../core/api/queue-usage.ts";
import type { QueueListing, ScalingReply } from "../../../../core/api/replies/index.ts";
import { plural } from "../../../../core/base/messages.ts";
import { DEFAULT_POOL, DEFAULT_QUEUE } from "../../../../core/model/queue.ts";
import { formatResources } from "../../../../core/model/resources.ts";
import { Card, Heading, note, Table } from "../parts/layout.tsx";
import { Pending, Problem } from "../parts/notice.tsx";
import { call } from "../state/api.ts";
import { queuePath } from "../state/location.ts";
import { useLive } from "../state/use-live.ts";
import { PoolCard } from "./pool-card.tsx";

export function QueuesPage(): JSX.Element {
  const { value, problem } = useLive("", (signal) =>
    Promise.all([
      call<QueueListing>("queues", { signal }),
      call<ScalingReply>("scaling", { signal }),
    ]),
  );
  if (!value) return <Pending problem={problem} />;
  const [{ Items: queues, Pools }, scaling] = value;
  const waiting = queues.reduce((sum, queue) => sum + waitingIn(queue), 0);

  return (
    <>
      <Heading
        title="Queues"
        below={`${plural(queues.length, "queue")} · ${plural(Pools.length, "pool")} · ${plural(waiting, "job")} waiting`}
      />
      <Problem of={problem} />
      {Pools.map((pool) => (
        <PoolCard
          key={pool.Name}
          pool={pool}
          queues={queues}
          signal={scaling.Items.find(({ Pool }) => Pool === pool.Name)}
        />
      ))}
      <Card
        title="All queues"
        aside={
          <span class="muted">
            Made and changed with <code>dunlin queue set</code>
          </span>
        }
      >
        <Table
          rows={queues}
          columns={{
            Queue: ({ Name }) => <a href={queuePath(Name)}>{Name}</a>,
            Weight: ({ Weight }) => Weight,
            Waiting: (queue) => waitingIn(queue).toLocaleString(),
            "+Quota": ({ Quota }) => note(Quota && `At most ${formatResources(Quota)}`),
            "-Admits": ({ Namespaces }) => note(Namespaces?.join(", ") ?? "Every namespace"),
          }}
        />
      </Card>
    </>
  );
}

/** Whether any queue, quota or pool has been configured. Until then, the Queues tab is hidden. */
export function useHasQueues(): boolean {
  const { value } = useLive(
    "",
    (signal) => call<QueueListing>("queues", { signal }),
    () => false,
  );
  return (
    value !== undefined &&
    (value.Items.some(({ Name, Quota }) => Name !== DEFAULT_QUEUE || Quota) ||
      value.Pools.some(({ Name }) => Name !== DEFAULT_POOL))
  );
}
