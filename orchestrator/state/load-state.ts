import { awaitsWindow, type Execution, isLive } from "../../core/model/execution.ts";
import { reservationOf } from "../../core/model/fit.ts";
import { roleAt } from "../../core/model/gang.ts";
import type { Job } from "../../core/model/job.ts";
import type { Node } from "../../core/model/node.ts";
import { poolOf, type Queue } from "../../core/model/queue.ts";
import type { Reservation } from "../../core/model/resources.ts";
import { releaseOf } from "../../core/model/rollout.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys, type Watermark } from "./layout.ts";
import type { LiveState } from "./live-state.ts";
import { pagesUnder, valuesUnder } from "./pages.ts";
import { Records } from "./records.ts";

/** Fills an empty state with the store's queues, nodes and live jobs. */
export async function loadState(state: LiveState, store: Store): Promise<LiveState> {
  const records = new Records(store);
  const watermark = await store.get<Watermark>(keys.watermark);
  state.sequence = watermark?.sequence ?? 0;
  state.endedCount = watermark?.endedCount ?? 0;
  state.commits = watermark?.commits ?? 0;
  for (const queue of await valuesUnder<Queue>(store, keys.queue())) state.putQueue(queue);
  for await (const page of pagesUnder<Node>(store, keys.node()))
    for (const { value } of page) state.putNode(value);
  const prefix = keys.reportsAcked();
  for (const { key, value } of await store.list<number>({ prefix }))
    state.acknowledge(key.slice(prefix.length), value);
  for (const job of await records.liveJobs()) {
    state.putJob(job);
    for (const execution of await records.executionsOf(job)) {
      // Older releases left an execution in its first pool when its node changed pools.
      const info = isLive(execution) && state.node(execution.nodeId)?.info;
      const pool = info ? poolOf(info) : execution.pool;
      state.putExecution({ ...withRunners(execution, job), pool });
    }
  }
  return state;
}

/** Older releases stored executions without their runner count, although the agent reserves for runners. */
function withRunners(execution: Execution, job: Job): Execution {
  const spec = releaseOf(job, execution.jobVersion)?.spec;
  if (!spec || !isLive(execution) || execution.firedBy || awaitsWindow(execution)) return execution;
  const { runners } = reservationOf(spec, roleAt(spec, execution.partition).task);
  const resources: Reservation = { ...execution.resources, runners };
  return runners ? { ...execution, resources } : execution;
}
