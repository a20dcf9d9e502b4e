import { type Backoff, backoffMs } from "../../../core/base/backoff.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import { listSome } from "../../../core/base/messages.ts";
import { type Execution, isLive, type Refusal } from "../../../core/model/execution.ts";
import { type Needs, whyClosed, whyUnfit } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning } from "../../../core/model/job-spec.ts";
import { addUsage } from "../../../core/model/node.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { isUpToDate } from "../../../core/model/rollout.ts";
import { matches, preferencesOf } from "../../../core/model/selectors.ts";
import { NEVER } from "../job/deadlines.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { whyNoCapacity } from "./capacity.ts";
import { learnedFrom } from "./missing-features.ts";
import { whyOverQuota } from "./quota.ts";

const ASK_AGAIN: Backoff = { firstMs: 1000, maxMs: 300_000 };

/** When a refusal that may pass is taken as final. An ops job does not keep its user waiting. */
function roundsOfAskingMax({ spec }: Job): number {
  if (isLongRunning(spec) || spec.Tasks[0].Timeouts.QueueTimeout > 0)
    return Number.POSITIVE_INFINITY;
  return traitsOf(spec).skipsNodes ? 2 : 20;
}

export interface Obstacle {
  nodeId: string;
  reason: string;
  /** Waiting won't help. */
  final: boolean;
  /** When it passes by itself. */
  untilSteadyMs: number;
  /** The node said so itself, so it knows more than a mismatch does. */
  refusal?: Refusal;
  /** Nothing but a lack of room, on the node or under a quota. */
  lacksOnlyCapacity?: boolean;
}

export interface NodeRanking {
  /** The nodes that can take a partition now, best first. */
  ranked: NodeView[];
  /** Those, and after them the nodes that could if they had the room. */
  usable: NodeView[];
  /** Why each other node can't. */
  obstacles: Obstacle[];
}

/** Filters and ranks nodes for a job, or for one role of a gang. */
export function rankNodes(
  draft: Draft,
  job: Job,
  needs: Needs,
  views: NodeView[] = draft.nodes(),
  role?: string,
): NodeRanking {
  const executions = draft
    .executionsOf(job.id)
    .filter(({ taskName }) => role === undefined || taskName === role);
  const pastByNode = groupBy(executions, ({ nodeId }) => nodeId);
  const whyUnable = learnedFrom(
    executions.filter((each) => isUpToDate(job, each)),
    needs,
  );
  const full: NodeView[] = [];
  const scored: { view: NodeView; penalties: number[] }[] = [];
  const obstacles: Obstacle[] = [];
  for (const view of views) {
    const all = pastByNode.get(view.node.id) ?? [];
    const past = all.filter((each) => isUpToDate(job, each));
    const known = replicaOn(view, job, all) ?? obstacleOn(draft, view, job, needs, past);
    const reason = known?.final ? undefined : whyUnable(view.node.info);
    const obstacle: Obstacle | undefined = reason
      ? { nodeId: view.node.id, reason, final: true, untilSteadyMs: NEVER }
      : known;
    if (obstacle?.lacksOnlyCapacity) full.push(view);
    if (obstacle) obstacles.push(obstacle);
    else
      scored.push({ view, penalties: PENALTIES.map((penalty) => penalty(view, job, past, needs)) });
  }
  scored.sort((a, b) => compareInOrder(a.penalties, b.penalties));
  const ranked = scored.map(({ view }) => view);
  return { ranked, usable: [...ranked, ...full], obstacles };
}

function replicaOn({ node }: NodeView, { spec }: Job, past: Execution[]): Obstacle | undefined {
  if (!traitsOf(spec).hasReplicas || !past.some(isLive)) return undefined;
  return { nodeId: node.id, reason: "already has a replica", final: false, untilSteadyMs: NEVER };
}

/** `replaced` is a copy on the node, whose room the job will have. */
export function obstacleOn(
  draft: Draft,
  view: NodeView,
  job: Job,
  needs: Needs,
  past: Execution[],
  replaced?: Execution,
): Obstacle | undefined {
  const { node, presence } = view;
  const nodeId = node.id;
  const unfit = node.membership === "APPROVED" ? whyUnfit(needs, node.info) : "is not approved";
  if (unfit) return { nodeId, reason: unfit, final: true, untilSteadyMs: NEVER };

  const closed = whyClosed(needs, node.arrangement);
  if (closed) return { nodeId, ...closed, untilSteadyMs: NEVER };

  const refused = past.filter((each) => each.refusal && each.nodeRevision === node.infoRevision);
  const rounds = new Set(refused.map(({ evaluationId }) => evaluationId)).size;
  const lasting = refused.find(
    ({ refusal }) => !refusal?.temporary || rounds > roundsOfAskingMax(job),
  );
  if (lasting?.refusal) {
    return {
      nodeId,
      reason: lasting.refusal.reason,
      refusal: lasting.refusal,
      final: true,
      untilSteadyMs: NEVER,
    };
  }

  const freed = replaced?.queue === queueOf(job.spec) ? replaced.resources : undefined;
  const overQuota = whyOverQuota(draft, job, needs.resources, freed);
  if (overQuota?.final) return { nodeId, ...overQuota, untilSteadyMs: NEVER };
  if (!presence.connected)
    return { nodeId, reason: "is disconnected", final: false, untilSteadyMs: NEVER };

  const latest = refused.sort((a, b) => a.changedSteadyMs - b.changedSteadyMs).at(-1);
  const untilSteadyMs = latest ? latest.changedSteadyMs + backoffMs(ASK_AGAIN, rounds) : 0;
  const refusal = untilSteadyMs > draft.now.steadyMs ? latest?.refusal : undefined;
  const usage = replaced ? addUsage(view.usage, replaced.resources, -1) : view.usage;
  const full = overQuota?.reason ?? whyNoCapacity(draft, job, needs.resources, { ...view, usage });
  if (full)
    return {
      nodeId,
      reason: full,
      final: false,
      untilSteadyMs: NEVER,
      lacksOnlyCapacity: !refusal,
    };
  return refusal && { nodeId, reason: refusal.reason, final: false, untilSteadyMs };
}

/** Lower is better. Each rule only breaks the ties of the rules before it. */
type Penalty = (view: NodeView, job: Job, past: Execution[], needs: Needs) => number;

const mayLackFeatures: Penalty = ({ node }, _job, _past, { wasmFeatures }) =>
  Number(wasmFeatures.length > 0 && !node.info.wasm);

const letDownBefore: Penalty = (_view, _job, past) =>
  past.filter(({ failure, refusal }) => failure ?? refusal).length;

const unmetPreferences: Penalty = ({ node }, { spec }) =>
  preferencesOf(spec.Constraints).filter((request) => !matches(node.info.labels, request)).length;

const ownPartitions: Penalty = (_view, { spec }, past) =>
  spec.Placement === "pack" ? 0 : past.filter(isLive).length;

const ratioInUse: Penalty = ({ node: { info }, usage: { resources } }, { spec }) =>
  (spec.Placement === "pack" ? -1 : 1) *
  Math.max(resources.CPU / info.capacity.CPU, resources.Memory / info.capacity.Memory);

const PENALTIES: readonly Penalty[] = [
  mayLackFeatures,
  letDownBefore,
  unmetPreferences,
  ownPartitions,
  ratioInUse,
];

function compareInOrder(a: number[], b: number[]): number {
  const at = a.findIndex((penalty, index) => penalty !== b[index]);
  return (a[at] ?? 0) - (b[at] ?? 0);
}

/** Each reason once, with the nodes that gave it. Reasons that may pass come first, then the nodes' own. */
export function describeObstacles(obstacles: readonly Obstacle[]): string {
  if (obstacles.length === 0) return "no node has joined yet";
  const sorted = obstacles.toSorted(
    (a, b) => Number(a.final) - Number(b.final) || Number(!a.refusal) - Number(!b.refusal),
  );
  const lines = [...groupBy(sorted, ({ reason }) => reason)].map(([reason, group]) => {
    const nodeIds = [...new Set(group.map(({ nodeId }) => nodeId))].sort();
    return `${nodeIds.length > 1 ? "each of " : ""}${listSome(nodeIds, 3)} ${reason}`;
  });
  return listSome(lines, 8, "; ");
}
