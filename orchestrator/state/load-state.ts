import type { Queue } from "../../core/model/queue.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys, type Watermark } from "./layout.ts";
import type { LiveState } from "./live-state.ts";
import { Records } from "./records.ts";

/** Fills an empty state with the store's queues, nodes and live jobs. */
export async function loadState(state: LiveState, store: Store): Promise<LiveState> {
  const records = new Records(store);
  const watermark = await store.get<Watermark>(keys.watermark);
  state.sequence = watermark?.sequence ?? 0;
  state.endedCount = watermark?.endedCount ?? 0;
  state.commits = watermark?.commits ?? 0;
  for (const { value } of await store.list<Queue>({ prefix: keys.queue() })) state.book.put(value);
  for (const node of await records.nodes()) state.putNode(node);
  for (const job of await records.liveJobs()) {
    state.putJob(job);
    for (const execution of await records.executionsOf(job)) {
      state.putExecution(execution);
    }
  }
  return state;
}
