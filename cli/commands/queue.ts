import { isActive, type QueuePoolUsage, waitingIn } from "../../core/api/queue-usage.ts";
import type { PoolView, QueueView } from "../../core/api/replies/index.ts";
import { codeOf } from "../../core/base/errors.ts";
import { formatPercent } from "../../core/base/units.ts";
import { shortId } from "../../core/model/job.ts";
import { DEFAULT_POOL, DEFAULT_QUEUE } from "../../core/model/queue.ts";
import { formatCompute, formatResources } from "../../core/model/resources.ts";
import type { DunlinClient } from "../client/client.ts";
import type { QueueFields } from "../client/inputs.ts";
import { parseQuota } from "../settings/flag-values.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printOutput } from "../terminal/output.ts";
import { formatTime, type Line } from "../terminal/print.ts";
import { fieldTable, section, sparseTable } from "../terminal/table.ts";
import { clientFor } from "./connect.ts";

interface SetFlags extends ClientFlags {
  weight?: string;
  quota: string[];
  admit: string[];
  admitAll?: boolean;
}

const USAGE_HEADER = ["USED", "FAIR SHARE", "WAITING"];

export async function listQueues(flags: ClientFlags): Promise<void> {
  const listing = await clientFor(flags).queues();
  const rows = listing.Items.flatMap((queue) => {
    const active = queue.Pools.filter(isActive);
    return (active.length > 0 ? active : [undefined]).map((usage) => [
      queue.Name,
      String(queue.Weight),
      listing.Pools.length > 1 ? usage?.Pool : undefined,
      ...usageCells(usage),
      queue.Quota && formatResources(queue.Quota),
      queue.Namespaces?.join(", "),
    ]);
  });
  printOutput(
    flags,
    listing,
    ...sparseTable(["QUEUE", "WEIGHT", "POOL", ...USAGE_HEADER, "QUOTA", "ADMITS"], rows),
    "",
    ...sparseTable(
      ["POOL", "NODES", "CAPACITY", "RESERVED", "OUTSIDE DUNLIN"],
      listing.Pools.map(poolRow),
    ),
  );
}

export async function describeQueue(name: string, flags: ClientFlags): Promise<void> {
  const reply = await clientFor(flags).queue(name);
  const { Queue, Waiting } = reply;
  const total = waitingIn(Queue);
  const hasPools = Waiting.some(({ Pool }) => Pool);
  printOutput(
    flags,
    reply,
    ...settingsOf(Queue),
    ...section(
      "Pools",
      ["POOL", ...USAGE_HEADER, "RESERVED", "WAITS FOR"],
      Queue.Pools.filter(isActive).map((usage) => [
        usage.Pool,
        ...usageCells(usage),
        formatCompute(usage.Used),
        formatCompute(usage.Waiting),
      ]),
    ),
    ...section(
      total > Waiting.length ? `${Waiting.length} of its ${total} waiting jobs` : "Waiting jobs",
      ["POSITION", "POOL", "ID", "NAME", "NAMESPACE", "PRIORITY", "CREATED"],
      Waiting.toSorted((a, b) =>
        (a.Pool ?? DEFAULT_POOL).localeCompare(b.Pool ?? DEFAULT_POOL),
      ).map((job) => [
        job.Position?.toString(),
        hasPools ? (job.Pool ?? DEFAULT_POOL) : undefined,
        shortId(job.ID),
        job.Name === job.ID ? undefined : job.Name,
        job.Namespace,
        String(job.Priority),
        formatTime(job.CreateTime / 1e6),
      ]),
    ),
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
  return Object.assign({}, before?.Queue.Quota, ...changes.map(parseQuota));
}

function settingsOf({ Name, Weight, Quota, Namespaces }: QueueView): Line[] {
  return fieldTable([
    ["Name", Name],
    ["Weight", String(Weight)],
    ["Quota", Quota ? formatResources(Quota) : "none"],
    ["Admits", Namespaces?.join(", ") ?? "every namespace"],
  ]);
}

function usageCells(usage: QueuePoolUsage | undefined): string[] {
  const { UsedShare = 0, FairShare = 0, WaitingJobs = 0 } = usage ?? {};
  return [formatPercent(UsedShare), formatPercent(FairShare), String(WaitingJobs)];
}

function poolRow({ Name, Nodes, Capacity, Used, Outside }: PoolView): string[] {
  return [Name, String(Nodes), ...[Capacity, Used, Outside].map(formatCompute)];
}
