import { isBidding, isPlaced, refOf } from "../../core/model/execution.ts";
import { memberSpec } from "../../core/model/gang-member.ts";
import { KiB } from "../../core/model/resources.ts";
import { releaseOf } from "../../core/model/rollout.ts";
import type { Assignment, Desired } from "../../core/protocol/messages.ts";
import type { Snapshot } from "../scheduler/snapshot.ts";

/** The node asks for the rest once it has these, so no message outgrows a broker or a slow link. */
const ASSIGNMENT_BYTES_MAX = 256 * KiB;

/** What a node should have, with the specs of whatever it isn't `holding` yet. */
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
    return [{ execution: refOf(execution), taskName, partition, ...work, update }];
  });
  const evicted = executions.filter(({ eviction }) => eviction).map(({ id }) => id);
  return {
    type: "desired",
    name: nodeId,
    labels: state.node(nodeId)?.arrangement?.labels,
    bid: executions.filter(isBidding).map(({ id }) => id),
    run: executions.filter(isPlaced).map(({ id }) => id),
    approved: executions.filter(({ isApproved }) => isApproved).map(({ id }) => id),
    evicted: evicted.length > 0 ? evicted : undefined,
    assignments,
    acked: state.node(nodeId)?.reportsAcked ?? 0,
  };
}
