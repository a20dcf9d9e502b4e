import type { DiffItem, QueueView } from "../../core/api/replies/index.ts";
import { differences } from "../../core/base/diff.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { formatPath } from "../../core/base/problems.ts";
import { formatBytes } from "../../core/base/units.ts";
import type { DunlinClient } from "../client/client.ts";
import type { Definitions } from "./definitions.ts";
import type { PlanItem, PlanStep } from "./plan.ts";

type Settings = Pick<QueueView, "Weight" | "Quota" | "Namespaces">;

export async function planQueues(
  client: DunlinClient,
  queues: Definitions["queues"],
): Promise<PlanStep[]> {
  const stored = queues.length > 0 ? (await client.queues()).Items : [];
  return queues.map(({ queue: { Name, ...settings }, origin }) => {
    const before = stored.find((queue) => queue.Name === Name);
    const Diff = diffOf(before, settings);
    const Action = before ? (Diff.length > 0 ? "update" : "unchanged") : "create";
    const item: PlanItem = {
      Kind: "queue",
      Type: "queue",
      Name,
      ...origin,
      Action,
      Diff,
      Applied: false,
    };
    if (Action === "unchanged") return { item };
    return { item, apply: () => client.setQueue(Name, settings).then(() => ({})) };
  });
}

/** @throws unless the caller may make the queues' changes. */
export async function checkMayChangeQueues(client: DunlinClient, steps: PlanStep[]): Promise<void> {
  const changed = steps.find(({ item, apply }) => item.Kind === "queue" && apply)?.item;
  const role = changed && (await client.caller()).Role;
  if (!changed || role === "admin") return;
  throw new DunlinError(
    "Forbidden",
    `Setting the queue ${changed.Name} needs the role admin, and the token has ${role}`,
    "Nothing was changed. Have an admin apply the queue's file.",
  );
}

function diffOf(before: Settings | undefined, after: Settings): DiffItem[] {
  const comparable = ({ Weight, Quota = {}, Namespaces = [] }: Settings): object => ({
    Weight,
    ...Object.fromEntries(Object.entries(Quota).map(([kind, limit]) => [`Quota.${kind}`, limit])),
    Namespaces: Namespaces.toSorted().join(", ") || undefined,
  });
  return differences(before ? comparable(before) : {}, comparable(after)).map((each) => {
    const Path = formatPath(each.path);
    const sizes = [each.before, each.after].map((size) =>
      typeof size === "number" && /Memory|Disk/.test(Path) ? formatBytes(size) : size,
    );
    // Two sizes may round to the same text.
    const [Before, After] = sizes[0] === sizes[1] ? [each.before, each.after] : sizes;
    return { Path, Before, After };
  });
}
