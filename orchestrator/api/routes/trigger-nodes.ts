import type { Missing } from "../../../core/api/replies/index.ts";
import { invalid } from "../../../core/base/errors.ts";
import { text } from "../../../core/jobfile/schema/fields.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import type { TriggerStats } from "../../../core/model/trigger.ts";
import { nodeNamed } from "../../fleet/node-registry.ts";
import type { RouteContext, Services } from "../framework/context.ts";
import { latestJobParam } from "../framework/lookups.ts";
import { parameter } from "../framework/parameters.ts";
import { triggerStatsOf } from "../views/trigger-stats.ts";

export const NODE = parameter("node", text(64), "Only this node");
export const NODES_AT_ONCE = 256;

interface TriggerNodes {
  job: Job;
  /** The node that the request names. */
  only: string | undefined;
  /** In the order of their IDs. */
  connected: Map<string, TriggerStats>;
  offline: Missing;
}

/** The nodes that a request about a daemon's trigger is for. */
export async function triggerNodesOf(
  c: RouteContext,
  { records, writer, now }: Services,
): Promise<TriggerNodes> {
  const job = await latestJobParam(c, records);
  const name = NODE.of(c);
  const only = name === undefined ? undefined : nodeNamed(writer.state, name).id;
  if (!job.spec.Trigger || !traitsOf(job.spec).firesOnNodes)
    throw invalid("The job is not a daemon with a Trigger", "See `dunlin job describe`.");
  if (!writer.state.job(job.id))
    throw invalid(
      "The job has stopped",
      "Start it again with `dunlin job rerun`. Its nodes keep its messages and its state for a week.",
    );
  const nodes: TriggerNodes = { job, only, connected: new Map(), offline: [] };
  for (const [NodeID, stats] of triggerStatsOf(writer.state, job, now().wallMs)) {
    if (only !== undefined && NodeID !== only) continue;
    if (writer.state.presence(NodeID).connected) nodes.connected.set(NodeID, stats);
    else nodes.offline.push({ NodeID, Reason: "is not connected" });
  }
  return nodes;
}

export function byNodeId(a: { NodeID: string }, b: { NodeID: string }): number {
  return a.NodeID.localeCompare(b.NodeID);
}
