import type { QueueListing } from "../../../../core/api/replies/index.ts";
import { DEFAULT_POOL, DEFAULT_QUEUE } from "../../../../core/model/queue.ts";
import { call } from "../state/api.ts";
import { useLive } from "../state/use-live.ts";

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
