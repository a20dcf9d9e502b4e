import { isActive, type QueuePoolUsage, waitingIn } from "../../core/api/queue-usage.ts";
import type { QueueView } from "../../core/api/replies/index.ts";
import { formatDuration } from "../../core/base/duration.ts";
import { codeOf } from "../../core/base/errors.ts";
import { listSome } from "../../core/base/messages.ts";
import { formatPercent } from "../../core/base/units.ts";
import { shortId } from "../../core/model/job.ts";
import { DEFAULT_POOL, DEFAULT_QUEUE } from "../../core/model/queue.ts";
import { formatCompute, formatResources } from "../../core/model/resources.ts";
import type { DunlinClient } from "../client/client.ts";
import type { QueueFields } from "../client/inputs.ts";
import type { ClientFlags } from "../settings/options.ts";
import { withLimits } from "../settings/resource-flags.ts";
import { printList, printOutput } from "../terminal/output.ts";
import { formatTime, type Line } from "../terminal/print.ts";
import { fieldTable, type Row, section, sparseTable } from "../terminal/table.ts";
import { clientFor } from "./connect.ts";

interface SetFlags extends ClientFlags {
  weight?: string;
  quota: string[];
  admit: string[];
  admitAll?: boolean;
}

export async function listQueues(flags: ClientFlags): Promise<void> {
  const listing = await clientFor(flags).queues();
  const rows = listing.Items.flatMap((queue) => {
    const active = queue.Pools.filter(isActive);
    return (active.length > 0 ? active : [undefined]).map((usage) => ({
      QUEUE: queue.Name,
      WEIGHT: queue.Weight,
      POOL: listing.Pools.length > 1 ? usage?.Pool : undefined,
      ...usageCells(usage),
      QUOTA: queue.Quota && formatResources(queue.Quota),
      ADMITS: queue.Namespaces?.join(", "),
    }));
  });
  const pools = listing.Pools.map((pool) => ({
    POOL: pool.Name,
    NODES: pool.Nodes,
    CAPACITY: formatCompute(pool.Capacity),
    RESERVED: formatCompute(pool.Used),
    "OUTSIDE DUNLIN": formatCompute(pool.Outside),
  }));
  printOutput(flags, listing, ...sparseTable(rows), "", ...sparseTable(pools));
}

export async function describeQueue(name: string, flags: ClientFlags): Promise<void> {
  const reply = await clientFor(flags).queue(name);
  const { Queue, Waiting } = reply;
  const total = waitingIn(Queue);
  const hasPools = Waiting.some(({ Pool }) => Pool);
  const pools = Queue.Pools.filter(isActive).map((usage) => ({
    POOL: usage.Pool,
    ...usageCells(usage),
    RESERVED: formatCompute(usage.Used),
    "WAITS FOR": formatCompute(usage.Waiting),
  }));
  const jobs = Waiting.toSorted((a, b) =>
    (a.Pool ?? DEFAULT_POOL).localeCompare(b.Pool ?? DEFAULT_POOL),
  ).map((job) => ({
    POSITION: job.Position,
    POOL: hasPools ? (job.Pool ?? DEFAULT_POOL) : undefined,
    ID: shortId(job.ID),
    NAME: job.Name === job.ID ? undefined : job.Name,
    NAMESPACE: job.Namespace,
    PRIORITY: job.Priority,
    CREATED: formatTime(job.CreateTime / 1e6),
  }));
  const title =
    total > jobs.length ? `${jobs.length} of its ${total} waiting jobs` : "Waiting jobs";
  printOutput(
    flags,
    reply,
    ...settingsOf(Queue),
    ...section("Pools", pools),
    ...section(title, jobs),
    ...(total === 0 ? ["", "No job waits in it."] : []),
  );
}

export async function setQueue(name: string, flags: SetFlags): Promise<void> {
  const client = clientFor(flags);
  const { Queue } = await client.setQueue(name, {
    Weight: flags.weight,
    Quota: flags.quota.length > 0 ? await changedQuota(client, name, flags.quota) : undefined,
    Namespaces:
      flags.admitAll || flags.admit.length > 0
        ? flags.admit.flatMap((each) => each.split(","))
        : undefined,
  });
  printOutput(flags, Queue, ...settingsOf(Queue));
}

export async function deleteQueue(name: string, flags: ClientFlags): Promise<void> {
  await clientFor(flags).deleteQueue(name);
  const message =
    name === DEFAULT_QUEUE
      ? `The queue ${name} always exists, and has its default settings again.`
      : `Deleted the queue ${name}.`;
  printOutput(flags, { Name: name }, message);
}

/** The API replaces a whole quota, but capping memory must not lift the cap on CPU. */
async function changedQuota(
  client: DunlinClient,
  name: string,
  changes: string[],
): Promise<QueueFields["Quota"]> {
  const before = await client.queue(name).catch((error: unknown) => {
    if (codeOf(error) !== "NotFound") throw error;
  });
  return withLimits(before?.Queue.Quota ?? {}, changes);
}

function settingsOf({ Name, Weight, Quota, Namespaces }: QueueView): Line[] {
  return fieldTable([
    ["Name", Name],
    ["Weight", String(Weight)],
    ["Quota", Quota ? formatResources(Quota) : "none"],
    ["Admits", Namespaces?.join(", ") ?? "every namespace"],
  ]);
}

function usageCells(usage: QueuePoolUsage | undefined): Row {
  const { UsedShare = 0, FairShare = 0, WaitingJobs = 0 } = usage ?? {};
  return {
    USED: formatPercent(UsedShare),
    "FAIR SHARE": formatPercent(FairShare),
    WAITING: WaitingJobs,
  };
}

const NODES_NAMED_MAX = 3;

export async function showScaling(
  flags: ClientFlags & { idleFor?: string; disconnectedFor?: string },
): Promise<void> {
  const query = { idle_for: flags.idleFor, disconnected_for: flags.disconnectedFor };
  printList(flags, await clientFor(flags).scaling(query), "No pools.", (pool) => ({
    POOL: pool.Pool,
    NODES: pool.Nodes,
    "MORE WANTED": pool.NodesWanted,
    "WAITING WORK": formatCompute(pool.Waiting),
    IDLE: listNodeDurations(pool.Idle),
    DISCONNECTED: listNodeDurations(pool.Disconnected),
  }));
}

function listNodeDurations(nodes: { NodeID: string; Seconds: number }[]): string {
  const each = nodes.map(({ NodeID, Seconds }) => `${NodeID} (${formatDuration(Seconds * 1000)})`);
  return listSome(each, NODES_NAMED_MAX) || "none";
}
