import { Cleanup } from "../core/platform/cleanup.ts";
import type { Platform } from "../core/platform/platform.ts";
import { ensureFormat, type Store } from "../core/platform/store.ts";
import type { Dial } from "../core/protocol/transport.ts";
import { BlobOwners } from "./blobs/owners.ts";
import { Feed } from "./feed/feed.ts";
import { Disconnections } from "./fleet/disconnections.ts";
import { Fleet } from "./fleet/fleet.ts";
import { Liveness } from "./fleet/liveness.ts";
import type { NodeQueries } from "./fleet/node-queries.ts";
import { NodeRegistry } from "./fleet/node-registry.ts";
import type { ResultRequests } from "./fleet/result-requests.ts";
import type { TriggerActivity } from "./fleet/trigger-activity.ts";
import type { VitalsHistory } from "./fleet/vitals-history.ts";
import { AppliedJobs } from "./jobs/applied-jobs.ts";
import { Jobs } from "./jobs/jobs.ts";
import { Queues } from "./jobs/queues.ts";
import { Notifier, type WebhookSettings } from "./notifications/notifier.ts";
import { Outages } from "./notifications/outages.ts";
import { Secrets } from "./secrets/secrets.ts";
import { DeadlineTimers } from "./state/deadline-timers.ts";
import { FORMAT_VERSION, keys, type Watermark } from "./state/layout.ts";
import { LiveState } from "./state/live-state.ts";
import { loadState } from "./state/load-state.ts";
import type { Parts } from "./state/parts.ts";
import { Records } from "./state/records.ts";
import { steadyClock } from "./state/steady-clock.ts";
import { Watchers } from "./state/watchers.ts";
import { evaluateEveryJob, Writer } from "./state/writer.ts";
import { Upgrades } from "./upgrades/upgrades.ts";

export interface OrchestratorOptions extends Platform {
  store: Store;
  dial: Dial;
  /** Closes every connection that uses a node's key. */
  evict?(keyId: string): void;
  /** The URLs at which agents reach each orchestrator, if there are several. This one's is first. */
  httpsUrls?(): string[];
  eventsKept?: number;
  /** The secret from which keys are derived. It is not kept in the store. */
  rootSecret: string;
  offlineAfterMs?: number;
  webhooks?: WebhookSettings;
}

/** The orchestrator's logic. It listens on no port and opens no file, so it also runs in a simulation. */
export interface Orchestrator extends Omit<Parts, "store"> {
  blobOwners: BlobOwners;
  /** Notified with the ID of each job that changes. */
  watchers: Watchers;
  jobs: Jobs;
  appliedJobs: AppliedJobs;
  queues: Queues;
  nodeRegistry: NodeRegistry;
  disconnections: Disconnections;
  upgrades: Upgrades;
  vitals: VitalsHistory;
  triggerActivity: TriggerActivity;
  resultRequests: ResultRequests;
  nodeQueries: NodeQueries;
  secrets: Secrets;
  feed: Feed;
  notifier: Notifier;
  hasBroker(): boolean;
  /** Sends every node the current `httpsUrls`. An idle node would not otherwise learn of a change. */
  announceUrls(): void;
  close(): Promise<void>;
}

export function startOrchestrator(options: OrchestratorOptions): Promise<Orchestrator> {
  const { store, rootSecret, dial, evict, httpsUrls, clock, random, logger } = options;
  const { webhooks, eventsKept, offlineAfterMs } = options;
  const platform: Platform = { clock, random, logger };
  return Cleanup.build(async (cleanup) => {
    await ensureFormat(store, FORMAT_VERSION);
    const now = steadyClock(clock, await store.get<Watermark>(keys.watermark));
    const records = new Records(store);
    const liveness = new Liveness(clock, now);

    const load = (): Promise<LiveState> =>
      loadState(new LiveState((nodeId) => liveness.of(nodeId), now().steadyMs), store);
    const writer = cleanup.add(new Writer(await load(), { ...platform, store, now, load }));
    const parts: Parts = { ...platform, now, store, records, writer };

    const disconnections = new Disconnections();
    await disconnections.load(store);
    const upgrades = new Upgrades({ ...parts, refresh: (nodeId) => fleet.refresh(nodeId) });
    const fleet: Fleet = cleanup.add(
      new Fleet({ ...parts, liveness, disconnections, upgrades, dial, evict, httpsUrls }),
    );
    cleanup.add(upgrades);
    const nodeRegistry = new NodeRegistry(writer, fleet);
    cleanup.add(new DeadlineTimers(parts));
    const watchers = new Watchers(clock);
    writer.onCommit(({ plans, isReload }) => {
      if (isReload) watchers.notifyAll();
      for (const { jobs, executions } of plans) {
        for (const { after } of jobs) watchers.notify(after.id);
        for (const { jobId } of executions) watchers.notify(jobId);
      }
    });
    const feed = new Feed({ ...parts, eventsKept });
    const notifier = cleanup.add(new Notifier({ ...parts, ...webhooks, rootSecret }));
    cleanup.add(new Outages({ ...parts, feed, notifier, offlineAfterMs }));

    await notifier.resume();
    await nodeRegistry.dropRevoked();
    await writer.write(evaluateEveryJob);
    await upgrades.resume();
    fleet.connect();

    const jobs = new Jobs({ ...parts, watchers });
    return {
      ...platform,
      now,
      writer,
      records,
      blobOwners: new BlobOwners(store),
      watchers,
      jobs,
      appliedJobs: new AppliedJobs(parts, jobs),
      queues: new Queues(writer),
      nodeRegistry,
      disconnections,
      upgrades,
      vitals: liveness.vitals,
      triggerActivity: fleet.triggerActivity,
      secrets: new Secrets(writer, store, rootSecret),
      feed,
      notifier,
      resultRequests: fleet.resultRequests,
      nodeQueries: fleet.nodeQueries,
      hasBroker: () => fleet.hasBroker,
      announceUrls: () => fleet.refreshAll(),
    };
  });
}
