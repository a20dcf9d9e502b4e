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
import type { VitalsHistory } from "./fleet/vitals-history.ts";
import { Jobs } from "./jobs/jobs.ts";
import { Queues } from "./jobs/queues.ts";
import { Notifier, type WebhookSettings } from "./notifications/notifier.ts";
import { Outages } from "./notifications/outages.ts";
import type { Moment } from "./scheduler/plan/evaluation.ts";
import { Secrets } from "./secrets/secrets.ts";
import { DeadlineTimers } from "./state/deadline-timers.ts";
import { FORMAT_VERSION, keys, type Watermark } from "./state/layout.ts";
import { LiveState } from "./state/live-state.ts";
import { loadState } from "./state/load-state.ts";
import { Records } from "./state/records.ts";
import { steadyClock } from "./state/steady-clock.ts";
import { Watchers } from "./state/watchers.ts";
import { Writer } from "./state/writer.ts";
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
export interface Orchestrator extends Platform {
  now(): Moment;
  writer: Writer;
  records: Records;
  blobOwners: BlobOwners;
  /** Notified with the ID of each job that changes. */
  watchers: Watchers;
  jobs: Jobs;
  queues: Queues;
  nodeRegistry: NodeRegistry;
  disconnections: Disconnections;
  upgrades: Upgrades;
  vitals: VitalsHistory;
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

export async function startOrchestrator(options: OrchestratorOptions): Promise<Orchestrator> {
  const { store, rootSecret, dial, clock, random, logger } = options;
  const platform: Platform = { clock, random, logger };
  await ensureFormat(store, FORMAT_VERSION);
  const now = steadyClock(clock, await store.get<Watermark>(keys.watermark));
  const records = new Records(store);
  const liveness = new Liveness(clock, now);

  const load = (): Promise<LiveState> =>
    loadState(new LiveState((nodeId) => liveness.of(nodeId), now().steadyMs), store);
  const writer = new Writer(await load(), { ...platform, store, now, load });

  const disconnections = await Disconnections.load(store);
  const refresh = (nodeId: string): void => fleet.refresh(nodeId);
  const upgrades = new Upgrades({ ...platform, writer, store, now, refresh });
  const fleet: Fleet = new Fleet({
    ...platform,
    writer,
    liveness,
    disconnections,
    upgrades,
    dial,
    evict: options.evict,
    httpsUrls: options.httpsUrls,
  });
  const nodeRegistry = new NodeRegistry(writer, fleet);
  const deadlineTimers = new DeadlineTimers(writer, clock, now);
  const watchers = new Watchers(clock);
  writer.onCommit(({ plans, isReload }) => {
    if (isReload) watchers.notifyAll();
    for (const { jobs, executions } of plans) {
      for (const { after } of jobs) watchers.notify(after.id);
      for (const { jobId } of executions) watchers.notify(jobId);
    }
  });
  const feed = new Feed({ ...platform, writer, store, eventsKept: options.eventsKept });
  const notifier = new Notifier({
    ...platform,
    ...options.webhooks,
    now,
    writer,
    store,
    rootSecret,
  });
  const outages = new Outages({
    clock,
    writer,
    feed,
    notifier,
    offlineAfterMs: options.offlineAfterMs,
  });
  const close = async (): Promise<void> => {
    deadlineTimers.close();
    outages.close();
    upgrades.close();
    notifier.close();
    await fleet.close();
    await writer.close();
  };
  try {
    await notifier.resume();
    await nodeRegistry.dropRevoked();
    await writer.resume();
    await upgrades.resume();
  } catch (error) {
    await close();
    throw error;
  }
  fleet.connect();

  return {
    ...platform,
    now,
    writer,
    records,
    blobOwners: new BlobOwners(store),
    watchers,
    jobs: new Jobs({ ...platform, writer, records, watchers }),
    queues: new Queues(writer),
    nodeRegistry,
    disconnections,
    upgrades,
    vitals: liveness.vitals,
    secrets: new Secrets(writer, store, rootSecret),
    feed,
    notifier,
    resultRequests: fleet.resultRequests,
    nodeQueries: fleet.nodeQueries,
    hasBroker: () => fleet.hasBroker,
    announceUrls: () => fleet.refreshAll(),
    close,
  };
}
