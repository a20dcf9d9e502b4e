import { KiB } from "../../core/base/units.ts";
import { isBidding, isPlaced, refOf } from "../../core/model/execution.ts";
import { memberSpec } from "../../core/model/gang-member.ts";
import { traitsOf } from "../../core/model/job-kinds.ts";
import { type JobSpec, selectsNode } from "../../core/model/job-spec.ts";
import { isSharedSubscription } from "../../core/model/net/topic-filters.ts";
import { releaseOf } from "../../core/model/rollout.ts";
import { untolerated } from "../../core/model/taints.ts";
import { mqttSourceOf } from "../../core/model/trigger.ts";
import type { Assignment, Desired } from "../../core/protocol/messages.ts";
import { imageFor } from "../scheduler/events/resolved-tags.ts";
import type { Snapshot } from "../scheduler/plan/snapshot.ts";

/** The node asks for the remaining specs later, so no message is too large for a broker or a slow link. */
const ASSIGNMENT_BYTES_MAX = 256 * KiB;

/** A node's desired set, with the specs of the executions that are not in `holding`. */
export function desiredSetOf(
  state: Snapshot,
  nodeId: string,
  holding: ReadonlySet<string>,
): Omit<Desired, "revision" | "recalled" | "wallMs"> {
  const executions = [...state.executionsOn(nodeId)];
  let bytes = 0;
  const assignments = executions.flatMap((execution): Assignment[] => {
    const { id, jobId, jobVersion, taskName, partition, update } = execution;
    const job = holding.has(id) ? undefined : state.job(jobId);
    const release = job && releaseOf(job, jobVersion);
    if (!release || bytes > ASSIGNMENT_BYTES_MAX) return [];
    const { Gang } = release.spec;
    const members = job.gang?.formation?.members;
    const work =
      Gang && members ? memberSpec(job, Gang, members, partition) : { spec: release.spec };
    bytes += Buffer.byteLength(JSON.stringify(work));
    const revertsTo = job.version === jobVersion ? job.revert?.to : undefined;
    const pastReverts = job.pastReverts?.filter(({ version }) => version <= jobVersion);
    const reverts = { revertsTo, ...(pastReverts && { pastReverts }) };
    const image = imageFor(job, release.generation, work.spec.Tasks[0]);
    const others = work.spec.Tasks.filter(({ Lifecycle }) => Lifecycle).flatMap((task) => {
      const wanted = imageFor(job, release.generation, task);
      return wanted ? [{ ...wanted, taskName: task.Name }] : [];
    });
    const images = { image, ...(others.length > 0 && { otherImages: others }) };
    return [
      { execution: refOf(execution), taskName, partition, ...work, update, ...reverts, ...images },
    ];
  });
  const evicted = executions.filter(({ eviction }) => eviction).map(({ id }) => id);
  const switching = executions.filter(({ update }) => update?.maySwitch).map(({ id }) => id);
  const stoppedJobs = stoppedJobsOn(state, nodeId);
  return {
    type: "desired",
    name: nodeId,
    labels: state.node(nodeId)?.arrangement?.labels,
    bid: executions.filter(isBidding).map(({ id }) => id),
    run: executions.filter(isPlaced).map(({ id }) => id),
    approved: executions.filter(({ isApproved }) => isApproved).map(({ id }) => id),
    evicted: evicted.length > 0 ? evicted : undefined,
    maySwitch: switching.length > 0 ? switching : undefined,
    stoppedJobs: stoppedJobs.length > 0 ? stoppedJobs : undefined,
    assignments,
    acked: state.node(nodeId)?.reportsAcked ?? 0,
  };
}

/**
 * The jobs whose triggers the node still keeps state for, although they have ended or no longer
 * match it. A job that is only between two executions keeps its queue and its session.
 */
export function stoppedJobsOn(state: Snapshot, nodeId: string): string[] {
  const node = state.node(nodeId);
  const isDrained = node?.arrangement?.drainBySteadyMs !== undefined;
  const isWanted = (spec: JobSpec): boolean => {
    const { Trigger } = spec;
    if (!Trigger || !traitsOf(spec).firesOnNodes) return false;
    // A session that stayed in a shared subscription would take messages from the nodes that still run.
    const isShared = isSharedSubscription(mqttSourceOf(Trigger)?.Topic ?? "");
    const isEvicted = untolerated(node?.arrangement, spec.Tolerations, "NoExecute") !== undefined;
    return !((isDrained || isEvicted) && isShared) && selectsNode(spec, nodeId, node?.info.labels);
  };
  return Object.keys(state.presence(nodeId).vitals?.tallies ?? {}).filter((jobId) => {
    const job = state.job(jobId);
    return !job || ![job, ...(job.carried ?? [])].some(({ spec }) => isWanted(spec));
  });
}
