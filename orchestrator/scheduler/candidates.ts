import { type Backoff, backoffMs } from "../../core/model/duration.ts";
import { type Execution, isLive, type Refusal } from "../../core/model/execution.ts";
import { type Needs, whyFull, whyUnfit } from "../../core/model/fit.ts";
import { isEndless, type Job } from "../../core/model/job.ts";
import { matches, preferencesOf } from "../../core/model/selectors.ts";
import { groupBy } from "../../core/model/shares.ts";
import { listSome } from "../../core/model/wording.ts";
import { NEVER } from "./deadlines.ts";
import type { Draft, NodeView } from "./draft.ts";

const ASK_AGAIN: Backoff = { firstMs: 1000, maxMs: 300_000 };

/** When a refusal that may pass is taken as final. An ops job does not keep its user waiting. */
function roundsOfAskingMax({ spec }: Job): number {
  if (isEndless(spec) || spec.Tasks[0].Timeouts.QueueTimeout > 0) return Number.POSITIVE_INFINITY;
  return spec.Type === "ops" ? 2 : 20;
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
}

export interface Survey {
  /** The nodes that can take a partition now, best first. */
  ranked: NodeView[];
  /** Why each other node can't. */
  obstacles: Obstacle[];
}

/** Filters and ranks nodes for a job. */
export function surveyNodes(
  draft: Draft,
  job: Job,
  needs: Needs,
  views: NodeView[] = draft.nodes(),
): Survey {
  const pastByNode = groupBy(draft.executionsOf(job.id), ({ nodeId }) => nodeId);
  const scored: { view: NodeView; penalties: number[] }[] = [];
  const obstacles: Obstacle[] = [];
  for (const view of views) {
    const past = pastByNode.get(view.node.id) ?? [];
    const obstacle =
      replicaOn(view, job, past) ?? obstacleOn(view, job, needs, past, draft.now.steadyMs);
    if (obstacle) obstacles.push(obstacle);
    else scored.push({ view, penalties: PENALTIES.map((penalty) => penalty(view, job, past)) });
  }
  scored.sort((a, b) => compareInOrder(a.penalties, b.penalties));
  return { ranked: scored.map(({ view }) => view), obstacles };
}

function replicaOn({ node }: NodeView, { spec }: Job, past: Execution[]): Obstacle | undefined {
  if (spec.Type !== "service" || !past.some(isLive)) return undefined;
  return { nodeId: node.id, reason: "already has a replica", final: false, untilSteadyMs: NEVER };
}

function obstacleOn(
  { node, presence, usage }: NodeView,
  job: Job,
  needs: Needs,
  past: Execution[],
  nowMs: number,
): Obstacle | undefined {
  const nodeId = node.id;
  const unfit = node.membership === "APPROVED" ? whyUnfit(needs, node.info) : "is not approved";
  if (unfit) return { nodeId, reason: unfit, final: true, untilSteadyMs: NEVER };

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

  const busy = presence.connected ? whyFull(needs.resources, node.info, usage) : "is disconnected";
  if (busy) return { nodeId, reason: busy, final: false, untilSteadyMs: NEVER };

  const latest = refused.sort((a, b) => a.changedSteadyMs - b.changedSteadyMs).at(-1);
  if (!latest?.refusal) return undefined;
  const untilSteadyMs = latest.changedSteadyMs + backoffMs(ASK_AGAIN, rounds);
  if (untilSteadyMs <= nowMs) return undefined;
  return { nodeId, reason: latest.refusal.reason, final: false, untilSteadyMs };
}

/** Lower is better. Each rule only breaks the ties of the rules before it. */
type Penalty = (view: NodeView, job: Job, past: Execution[]) => number;

const letDownBefore: Penalty = (_view, _job, past) =>
  past.filter(({ failure, refusal }) => failure ?? refusal).length;

const unmetPreferences: Penalty = ({ node }, { spec }) =>
  preferencesOf(spec.Constraints).filter((wish) => !matches(node.info.labels, wish)).length;

const ownPartitions: Penalty = (_view, _job, past) => past.filter(isLive).length;

const shareInUse: Penalty = ({ node: { info }, usage: { resources } }) =>
  Math.max(resources.CPU / info.capacity.CPU, resources.Memory / info.capacity.Memory);

const PENALTIES: readonly Penalty[] = [letDownBefore, unmetPreferences, ownPartitions, shareInUse];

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
    const nodeIds = group.map(({ nodeId }) => nodeId);
    return `${nodeIds.length > 1 ? "each of " : ""}${listSome(nodeIds, 3)} ${reason}`;
  });
  return listSome(lines, 8, "; ");
}
