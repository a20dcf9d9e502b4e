import { whyUnfit, whyUnschedulable } from "../../../core/model/fit.ts";
import { roleAt } from "../../../core/model/gang.ts";
import type { Node } from "../../../core/model/node.ts";
import {
  addResources,
  multiplyResources,
  NO_RESOURCES,
  type Resources,
} from "../../../core/model/resources.ts";
import type { Snapshot } from "../plan/snapshot.ts";
import type { Lane } from "../plan/waiting-queue.ts";

export interface Backlog {
  count: number;
  resources: Resources;
}

/** The work that has not started, and that is offered to the node or that no other node could run. */
export function backlogOn(snapshot: Snapshot, node: Node): Backlog {
  const backlog = { count: 0, resources: NO_RESOURCES };
  const add = (resources: Resources, count: number): void => {
    backlog.count += count;
    backlog.resources = addResources(backlog.resources, multiplyResources(resources, count));
  };
  for (const { run, resources } of snapshot.executionsOn(node.id)) if (run === 0) add(resources, 1);
  for (const lane of snapshot.waiting.lanes())
    for (const [role, needs] of lane.needs.entries()) {
      const fits = (each: Node | undefined): boolean =>
        each?.membership === "APPROVED" &&
        lane.notOn?.[each.id] !== each.infoRevision &&
        !whyUnschedulable(needs, each.arrangement)?.final &&
        !whyUnfit(needs, each.info);
      if (lane.onlyOn) add(needs.resources, lane.onlyOn.includes(node.id) ? lane.jobs.length : 0);
      else if (
        fits(node) &&
        !snapshot.nodeIds().some((id) => id !== node.id && fits(snapshot.node(id)))
      )
        add(needs.resources, unplacedIn(snapshot, lane, role));
    }
  return backlog;
}

function unplacedIn(snapshot: Snapshot, lane: Lane, role: number): number {
  return unplacedByJob(snapshot, lane, role).reduce((sum, count) => sum + count, 0);
}

/** For each of the lane's jobs, how many partitions of this role wait for a node. */
export function unplacedByJob(snapshot: Snapshot, { jobs }: Lane, role: number): number[] {
  return jobs.map(
    ({ id, spec }) =>
      (snapshot.waiting.unplacedOf(id) ?? []).filter(
        (partition) => roleAt(spec, partition).task === spec.Tasks[role],
      ).length,
  );
}
