import { isDeepStrictEqual } from "node:util";
import type { Trigger } from "../../core/model/evaluation.ts";
import { isPlaced } from "../../core/model/execution.ts";
import { failure } from "../../core/model/failure.ts";
import { whyUnfit } from "../../core/model/fit.ts";
import type { NodeInfo } from "../../core/model/node.ts";
import type { Draft } from "./draft.ts";

/** The jobs to look at when a node comes, goes or changes. */
export function jobsAffectedBy({ snapshot }: Draft, nodeId: string): string[] {
  return [
    ...[...snapshot.executionsOn(nodeId)].map(({ jobId }) => jobId),
    ...snapshot.perNodeJobIds(),
  ];
}

/** Takes in a node's hello, and names the jobs that it touches. */
export function connectNode(
  draft: Draft,
  { nodeId, incarnation, info }: Extract<Trigger, { type: "node-connected" }>,
): string[] {
  const before = draft.node(nodeId)?.node;
  if (!before) return [];
  const touched = jobsAffectedBy(draft, nodeId);
  let node = before;

  if (!isDeepStrictEqual(info, before.info)) {
    node = { ...node, info, infoRevision: before.infoRevision + 1 };
    touched.push(...jobsLeftBehind(draft, before.info, info));
  }
  if (incarnation !== before.incarnation) {
    node = { ...node, incarnation, previousIncarnation: before.incarnation, reportsAcked: 0 };
    failForgottenWork(draft, nodeId);
  }
  if (node !== before) draft.putNode(node);
  draft.markOpening(nodeId);
  return touched;
}

/** Waiting jobs that the node could once have run. They may now have nothing to wait for. */
function jobsLeftBehind(draft: Draft, before: NodeInfo, after: NodeInfo): string[] {
  const jobs = draft.snapshot.waiting.inOrder(
    ({ needs }) => !whyUnfit(needs, before) && whyUnfit(needs, after) !== undefined,
  );
  return [...jobs].map(({ id }) => id);
}

/** A node with a new store can't know what it had started, so it must not be told to again. */
function failForgottenWork(draft: Draft, nodeId: string): void {
  const lost = failure(
    "Interrupted",
    `${nodeId} came back without its record of this execution`,
    "Its store was deleted or replaced.",
  );
  for (const execution of [...draft.snapshot.executionsOn(nodeId)].filter(isPlaced)) {
    draft.updateExecution(execution, { state: "Failed", message: lost.message, failure: lost });
  }
}
