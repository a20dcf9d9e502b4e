import { isDeepStrictEqual } from "node:util";
import { type Failure, failure } from "../../../core/base/failure.ts";
import { isBidding, isPlaced } from "../../../core/model/execution.ts";
import { type Needs, whyUnfit } from "../../../core/model/fit.ts";
import {
  type Node,
  type NodeInfo,
  type NodeOverrides,
  withLabels,
} from "../../../core/model/node.ts";
import { poolOf } from "../../../core/model/queue.ts";
import { runningOn } from "../../../core/model/status-messages.ts";
import { cancelExecutions, failExecution } from "../job/lifecycle.ts";
import type { Draft } from "../plan/draft.ts";
import type { CauseOf } from "../plan/evaluation.ts";

/** The jobs to evaluate when a node connects, disconnects or changes. */
export function jobsAffectedBy({ snapshot }: Draft, nodeId: string): string[] {
  return [
    ...[...snapshot.executionsOn(nodeId)].map(({ jobId }) => jobId),
    ...snapshot.reservingJobIds(nodeId),
    ...snapshot.perNodeJobIds(),
  ];
}

/** Applies a node's hello, and returns the IDs of the jobs that it affects. */
export function connectNode(
  draft: Draft,
  { nodeId, incarnation, info: own, holding = [], runs = {} }: CauseOf<"node-connected">,
): string[] {
  const before = draft.node(nodeId)?.node;
  if (!before) return [];
  const touched = jobsAffectedBy(draft, nodeId);
  let node = before;
  const info = withLabels(own, before.arrangement?.labels);
  const ownLabels = info === own ? undefined : own.labels;
  if (!isDeepStrictEqual([info, ownLabels], [before.info, before.ownLabels])) {
    node = { ...node, info, ownLabels, infoRevision: before.infoRevision + 1 };
    touched.push(...jobsLosingNode(draft, before.info, info));
  }
  if (incarnation !== before.incarnation) {
    node = { ...node, incarnation, previousIncarnation: before.incarnation, reportsAcked: 0 };
    failPlacedOn(draft, nodeId, forgottenBy(nodeId, "Its store was deleted or replaced."));
  } else if (before.isRestored) {
    const hint = "It ended after the backup that was restored had been made.";
    failPlacedOn(draft, nodeId, forgottenBy(nodeId, hint), holding);
    restoreRunNumbers(draft, nodeId, runs);
  }
  if (before.isRestored) node = { ...node, isRestored: undefined };
  if (node !== before) draft.putNode(node);
  moveUsageToPool(draft, node);
  draft.markCapacityFreed(nodeId);
  return touched;
}

export function updateNodeOverrides(
  draft: Draft,
  { nodeId, arrangement: overrides }: CauseOf<"node-overrides-set">,
): string[] {
  const before = draft.node(nodeId)?.node;
  if (!before) return [];
  const node = { ...withOverrides(before, overrides), infoRevision: before.infoRevision + 1 };
  draft.putNode(node);
  moveUsageToPool(draft, node);
  draft.markCapacityFreed(nodeId);
  return [...jobsAffectedBy(draft, nodeId), ...jobsLosingNode(draft, before.info)];
}

/** A node takes its capacity to its new pool, so the work that uses that capacity must count there too. */
function moveUsageToPool(draft: Draft, { id, info }: Node): void {
  const pool = poolOf(info);
  for (const execution of draft.executionsOn(id))
    if (execution.pool !== pool) draft.updateExecution(execution, { pool });
}

function withOverrides(node: Node, overrides: NodeOverrides | undefined): Node {
  const own = { ...node.info, labels: node.ownLabels ?? node.info.labels };
  return {
    ...node,
    arrangement: overrides,
    info: withLabels(own, overrides?.labels),
    ownLabels: overrides?.labels && own.labels,
  };
}

export function setMembership(
  draft: Draft,
  { nodeId, membership }: CauseOf<"node-membership-set">,
): string[] {
  const node = draft.node(nodeId)?.node;
  if (!node) return [];
  draft.putNode({ ...node, membership, infoRevision: node.infoRevision + 1 });
  return membership === "APPROVED"
    ? jobsAffectedBy(draft, nodeId)
    : endWorkOn(draft, node, "rejected");
}

export function removeNode(
  draft: Draft,
  { nodeId, how, successor }: CauseOf<"node-removed">,
): string[] {
  const node = draft.node(nodeId)?.node;
  if (!node) return [];
  if (successor)
    draft.putNode({
      ...withOverrides(successor, node.arrangement),
      id: nodeId,
      namedSteadyMs: draft.now.steadyMs,
      infoRevision: node.infoRevision + 1,
    });
  else draft.removeNode(nodeId);
  return endWorkOn(draft, node, how);
}

function endWorkOn(draft: Draft, { id, info }: Node, how: string): string[] {
  const message = `${id} was ${how}`;
  failPlacedOn(draft, id, failure("NodeLost", message, "See who did that with `dunlin audit`."));
  cancelExecutions(draft, [...draft.snapshot.executionsOn(id)].filter(isBidding), message);
  return [...jobsAffectedBy(draft, id), ...jobsLosingNode(draft, info)];
}

/** The waiting jobs that the node could run before it changed. They may now have no node to wait for. */
function jobsLosingNode(draft: Draft, before: NodeInfo, after?: NodeInfo): string[] {
  const isLost = (needs: Needs): boolean =>
    !whyUnfit(needs, before) && (!after || whyUnfit(needs, after) !== undefined);
  return [...draft.snapshot.waiting.lanes()].flatMap(({ needs, jobs }) =>
    needs.some(isLost) ? jobs.map(({ id }) => id) : [],
  );
}

/** A node can't tell whether it had started an execution that it has no record of, so the execution fails. */
function forgottenBy(nodeId: string, hint: string): Failure {
  return failure("Interrupted", `${nodeId} came back without its record of this execution`, hint);
}

/** Takes run numbers from the hello, because reports that followed a restored backup are not sent again. */
function restoreRunNumbers(draft: Draft, nodeId: string, runs: Record<string, number>): void {
  for (const execution of [...draft.snapshot.executionsOn(nodeId)].filter(isPlaced)) {
    const run = runs[execution.id] ?? 0;
    if (run > execution.run)
      draft.updateExecution(execution, { state: "Running", run, message: runningOn(nodeId) });
  }
}

function failPlacedOn(
  draft: Draft,
  nodeId: string,
  cause: Failure,
  exceptIds: string[] = [],
): void {
  for (const execution of [...draft.snapshot.executionsOn(nodeId)].filter(isPlaced))
    if (!exceptIds.includes(execution.id)) failExecution(draft, execution, cause);
}
