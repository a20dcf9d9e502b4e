import { type Backoff, backoffMs } from "../../../core/base/backoff.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import { listSome } from "../../../core/base/messages.ts";
import { type Execution, isLive } from "../../../core/model/execution.ts";
import { type Needs, whyUnfit, whyUnschedulable } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning } from "../../../core/model/job-spec.ts";
import { addUsage } from "../../../core/model/node.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { isUpToDate } from "../../../core/model/rollout.ts";
import { matches, preferencesOf } from "../../../core/model/selectors.ts";
import { untolerated } from "../../../core/model/taints.ts";
import { NEVER } from "../job/deadlines.ts";
import type { Draft, NodeView } from "../plan/draft.ts";
import { needsOfJob } from "../plan/job-needs.ts";
import { pathConditionsOf, seemsToAllow } from "../plan/node-index.ts";
import type { Obstacle } from "../plan/obstacle.ts";
import { whyNoCapacity } from "./capacity.ts";
import { learnedFeatureCheck } from "./missing-features.ts";
import { whyOverQuota } from "./quota.ts";

/** A node that has been quiet for longer may have lost its link without anyone noticing yet. */
const FRESH_CONTACT_MS = 5000;

const ASK_AGAIN: Backoff = { firstMs: 1000, maxMs: 300_000 };

/** After this many rounds a temporary refusal is final. An ops job gives up early, as its user waits. */
function roundsOfAskingMax({ spec }: Job): number {
  if (isLongRunning(spec) || spec.Tasks[0].Timeouts.QueueTimeout > 0)
    return Number.POSITIVE_INFINITY;
  return traitsOf(spec).skipsNodes ? 2 : 20;
}

/** An obstacle that does not expire by itself. */
export function blocked(nodeId: string, reason: string, final: boolean): Obstacle {
  return { nodeId, reason, final, untilSteadyMs: NEVER };
}

export interface NodeRanking {
  /** The nodes that can take a partition now, best first. */
  ranked: NodeView[];
  /** The ranked nodes, followed by the nodes that lack only capacity. */
  usable: NodeView[];
  /** Why each node that is not ranked can't take a partition. */
  obstacles: Obstacle[];
}

/** Filters and ranks nodes for a job, or for one role of a gang. */
export function rankNodes(
  draft: Draft,
  job: Job,
  views: NodeView[] = draft.nodes(),
  needs: Needs = needsOfJob(job),
  role?: string,
): NodeRanking {
  const executions = draft.executionsOf(job.id).filter((each) => !role || each.taskName === role);
  const pastByNode = groupBy(executions, ({ nodeId }) => nodeId);
  const whyUnable = learnedFeatureCheck(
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
    const obstacle = reason ? blocked(view.node.id, reason, true) : known;
    if (obstacle?.lacksOnlyCapacity) full.push(view);
    if (obstacle) obstacles.push(obstacle);
    else {
      const penalties = PENALTIES.map((penalty) => penalty(view, job, past, needs));
      // Among equal nodes of a sample, one that needs no bid starts the job a round trip sooner.
      if (views.length < draft.snapshot.nodeCount) penalties.push(Number(isQuiet(draft, view)));
      scored.push({ view, penalties });
    }
  }
  scored.sort((a, b) => compareInOrder(a.penalties, b.penalties));
  const ranked = scored.map(({ view }) => view);
  return { ranked, usable: [...ranked, ...full], obstacles };
}

function replicaOn({ node }: NodeView, { spec }: Job, past: Execution[]): Obstacle | undefined {
  if (!traitsOf(spec).hasReplicas || !past.some(isLive)) return undefined;
  return blocked(node.id, "already has a replica", false);
}

/** `replaced` is a copy on the node whose capacity the job will take over. */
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
  if (job.spec.Nodes?.includes(nodeId) === false)
    return blocked(nodeId, "is not among the job's Nodes", true);
  const unfit = node.membership === "APPROVED" ? whyUnfit(needs, node.info) : "is not approved";
  if (unfit) return blocked(nodeId, unfit, true);

  const closed = whyUnschedulable(needs, node.arrangement);
  if (closed) return blocked(nodeId, closed.reason, closed.final);

  const refused = past.filter((each) => each.refusal && each.nodeRevision === node.infoRevision);
  const rounds =
    refused.length > 0 ? new Set(refused.map(({ evaluationId }) => evaluationId)).size : 0;
  const permanent = refused.find(
    ({ refusal }) => !refusal?.temporary || rounds > roundsOfAskingMax(job),
  )?.refusal;
  if (permanent) return { ...blocked(nodeId, permanent.reason, true), refusal: permanent };

  const freed = replaced?.queue === queueOf(job.spec) ? replaced.resources : undefined;
  const overQuota = whyOverQuota(draft, job, needs.resources, freed);
  if (overQuota?.final) return blocked(nodeId, overQuota.reason, true);
  if (!presence.connected) return blocked(nodeId, "is disconnected", false);

  const latest = refused.sort((a, b) => a.changedSteadyMs - b.changedSteadyMs).at(-1);
  const untilSteadyMs = latest ? latest.changedSteadyMs + backoffMs(ASK_AGAIN, rounds) : 0;
  const refusal = untilSteadyMs > draft.now.steadyMs ? latest?.refusal : undefined;
  const usage = replaced ? addUsage(view.usage, replaced.resources, -1) : view.usage;
  const full = overQuota?.reason ?? whyNoCapacity(draft, job, needs.resources, { ...view, usage });
  if (full)
    return {
      ...blocked(nodeId, full, false),
      lacksOnlyCapacity: !refusal,
      isOverQuota: overQuota !== undefined,
    };
  return refusal && { nodeId, reason: refusal.reason, final: false, untilSteadyMs };
}

/** A quiet node is asked for a bid, which can be withdrawn. An assignment can't, as it may have started. */
export function isQuiet({ now }: Draft, { presence }: NodeView): boolean {
  return now.steadyMs - (presence.heardSteadyMs ?? 0) > FRESH_CONTACT_MS;
}

/** Lower is better. Each rule only breaks the ties of the rules before it. */
type Penalty = (view: NodeView, job: Job, past: Execution[], needs: Needs) => number;

const mayLackFeatures: Penalty = ({ node }, _job, _past, { wasmFeatures }) =>
  Number(wasmFeatures.length > 0 && !node.info.wasm);

export function hasFailedOrRefused({ failure, refusal }: Execution): boolean {
  return failure !== undefined || refusal !== undefined;
}

const pastFailures: Penalty = (_view, _job, past) => past.filter(hasFailedOrRefused).length;

/** Whether the node has a `PreferNoSchedule` taint that the job does not tolerate. */
export function isAvoided({ node }: NodeView, { spec }: Job): boolean {
  return untolerated(node.arrangement, spec.Tolerations, "PreferNoSchedule") !== undefined;
}

/** The nodes that the job does not avoid, or all of them if it avoids each one. */
export function preferredAmong(views: NodeView[], job: Job): NodeView[] {
  const preferred = views.filter((view) => !isAvoided(view, job));
  return preferred.length > 0 ? preferred : views;
}

const pathsNotAllowed: Penalty = ({ node }, job, _past, { hostPaths }) =>
  Number(hostPaths !== "none" && !seemsToAllow(node.info, pathConditionsOf(job.spec)));

const taintsToAvoid: Penalty = (view, job) => Number(isAvoided(view, job));

const unmetPreferences: Penalty = ({ node }, { spec }) =>
  preferencesOf(spec.Constraints).filter((request) => !matches(node.info.labels, request)).length;

const ownPartitions: Penalty = (_view, { spec }, past) =>
  spec.Placement === "pack" ? 0 : past.filter(isLive).length;

const ratioInUse: Penalty = ({ node: { info }, usage: { resources } }, { spec }) =>
  (spec.Placement === "pack" ? -1 : 1) *
  Math.max(resources.CPU / info.capacity.CPU, resources.Memory / info.capacity.Memory);

const PENALTIES: readonly Penalty[] = [
  pathsNotAllowed,
  mayLackFeatures,
  pastFailures,
  taintsToAvoid,
  unmetPreferences,
  ownPartitions,
  ratioInUse,
];

function compareInOrder(a: number[], b: number[]): number {
  const at = a.findIndex((penalty, index) => penalty !== b[index]);
  return (a[at] ?? 0) - (b[at] ?? 0);
}

/** Lists each reason once, with its nodes. Temporary reasons come first, and then nodes' own refusals. */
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
