import type { Moment } from "../core/model/evaluation.ts";
import type { Platform } from "../core/platform/platform.ts";
import { claimFormat, type Store } from "../core/platform/store.ts";
import type { Dial } from "../core/protocol/transport.ts";
import { Fleet } from "./fleet/fleet.ts";
import type { Inquiries } from "./fleet/inquiries.ts";
import { Liveness } from "./fleet/liveness.ts";
import type { Recalls } from "./fleet/recalls.ts";
import { Jobs } from "./jobs.ts";
import { byPriorityThenAge, type QueueOrder } from "./scheduler/waiting-queue.ts";
import { FollowUps } from "./state/follow-ups.ts";
import { FORMAT_VERSION, keys, type Watermark } from "./state/layout.ts";
import { LiveState } from "./state/live-state.ts";
import { Records } from "./state/records.ts";
import { steadyClock } from "./state/steady-clock.ts";
import { Watchers } from "./state/watchers.ts";
import { Writer } from "./state/writer.ts";

export interface OrchestratorOptions extends Platform {
  store: Store;
  dial: Dial;
  queueOrder?: QueueOrder;
}

/** The orchestrator's logic. It opens no port and no file, so it also runs in a simulation. */
export interface Orchestrator extends Platform {
  now(): Moment;
  writer: Writer;
  records: Records;
  /** Notified with the ID of each job that changes. */
  watchers: Watchers;
  jobs: Jobs;
  recalls: Recalls;
  inquiries: Inquiries;
  close(): Promise<void>;
}

export async function startOrchestrator(options: OrchestratorOptions): Promise<Orchestrator> {
  const { store, dial, clock, random, logger, queueOrder = byPriorityThenAge } = options;
  const platform: Platform = { clock, random, logger };
  await claimFormat(store, FORMAT_VERSION);
  const now = steadyClock(clock, await store.get<Watermark>(keys.watermark));
  const records = new Records(store);
  const liveness = new Liveness(clock, now);

  const load = async (): Promise<LiveState> => {
    const state = new LiveState(queueOrder, (nodeId) => liveness.of(nodeId));
    state.sequence = (await store.get<Watermark>(keys.watermark))?.sequence ?? 0;
    for (const node of await records.nodes()) state.putNode(node);
    for (const job of await records.liveJobs()) {
      state.putJob(job);
      for (const execution of await records.executions(job.id, job.version)) {
        state.putExecution(execution);
      }
    }
    return state;
  };
  const writer = new Writer(await load(), { ...platform, store, now, load });

  const fleet = new Fleet({ ...platform, writer, liveness, dial });
  const followUps = new FollowUps(writer, clock, now);
  const watchers = new Watchers(clock);
  writer.onCommit(({ plans, isReload }) => {
    if (isReload) watchers.notifyAll();
    for (const { jobs, executions } of plans) {
      for (const { after } of jobs) watchers.notify(after.id);
      for (const { jobId } of executions) watchers.notify(jobId);
    }
  });
  await writer.resume();
  fleet.connect();

  return {
    ...platform,
    now,
    writer,
    records,
    watchers,
    jobs: new Jobs({ ...platform, writer, records, watchers }),
    recalls: fleet.recalls,
    inquiries: fleet.inquiries,
    async close() {
      followUps.close();
      await fleet.close();
      await writer.close();
    },
  };
}
