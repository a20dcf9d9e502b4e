import { awaitsApproval, isLive } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { describeObstacles } from "../feasibility/filter-and-rank.ts";
import { whyOverQuota } from "../feasibility/quota.ts";
import { NEVER, totalDeadline } from "../job/deadlines.ts";
import { matchingNodes } from "../job/partitions.ts";
import { hasIndependentSlots } from "../plan/defer.ts";
import type { Draft, Touch } from "../plan/draft.ts";
import type { Waiting } from "../plan/evaluation.ts";
import { needsOfJob } from "../plan/job-needs.ts";
import type { Obstacle } from "../plan/obstacle.ts";
import { SlotDraft, type SlotSummary } from "../plan/slot-table.ts";
import { reviewReservation } from "../sharing/reservations.ts";
import { endJob, type JobOutcome, type SlotEnd } from "./outcome.ts";
import {
  countsOf,
  followUpAfter,
  isFinished,
  type Progress,
  recordProgress,
  runningMessageOf,
  statusOf,
} from "./progress.ts";
import type { Reconciler } from "./reconciler.ts";

/** A fleet up to this size is covered by the evaluation that starts the pass. */
const SLOTS_AT_ONCE_MAX = 256;
/** Each later step of a pass shares a commit with other work, which must not wait long for it. */
const SLOTS_PER_STEP = 16;
/** Jobs that wait for the same few nodes share a lane. A job that waits for more has its own. */
const NODES_IN_LANE_MAX = 8;
const OBSTACLES_DESCRIBED_MAX = 200;

/** The rules of a kind of job. They work on whichever of its slots the draft shows them. */
export interface SlotRules extends Pick<Progress, "emptyMessage"> {
  expire?(draft: Draft, job: Job): void;
  /** Returns nothing if the job has ended. */
  advance(draft: Draft, job: Job): Progress | undefined;
  /** The job's outcome, if it ends once no slot is running or waiting. */
  finish(draft: Draft, job: Job, slots: SlotEnd[]): JobOutcome | undefined;
  /** The job's failure, if it has waited too long for a node. Only a whole evaluation asks. */
  timeOut?(draft: Draft, job: Job, progress: Progress): JobOutcome | undefined;
}

/** Applies the rules to the slots that an event concerns, or to the whole job if its slots depend on each other. */
export function reconcilerWith(rules: SlotRules): Reconciler {
  return {
    expire(draft, job, touch) {
      if (!touch || !hasIndependentSlots(draft, job)) return rules.expire?.(draft, job);
      const slots = slotsFor(draft, job, touch);
      draft.withinSlots(job.id, slots.pending, () => rules.expire?.(draft, job));
    },

    advance(draft, job) {
      if (hasIndependentSlots(draft, job)) advanceSlots(draft, job, rules);
      else advanceWhole(draft, job, rules);
      return [];
    },
  };
}

function advanceWhole(draft: Draft, before: Job, rules: SlotRules): void {
  const progress = rules.advance(draft, before);
  const job = draft.liveJob(before.id);
  if (!progress || !job) return;
  const outcome = isFinished(progress)
    ? rules.finish(draft, job, progress.partitions)
    : rules.timeOut?.(draft, job, progress);
  if (outcome) endJob(draft, job, outcome);
  else recordProgress(draft, job, { ...progress, emptyMessage: rules.emptyMessage });
}

/** Returns the job's table, with the slots that this round must evaluate in `pending`. */
function slotsFor(draft: Draft, job: Job, touch?: Touch): SlotDraft {
  let slots = touch?.isWhole ? undefined : draft.slotsOf(job.id);
  if (!slots) {
    slots = draft.setSlots(
      job.id,
      new SlotDraft(undefined, { nodeIds: nodesOfPass(draft, job), next: 0 }),
    );
    // A task that is larger than its quota is refused only in the plan that submits it.
    const isRefused = whyOverQuota(draft, job, needsOfJob(job).resources)?.final;
    slots.continuePass(isRefused ? Number.POSITIVE_INFINITY : SLOTS_AT_ONCE_MAX);
  } else if (touch?.isOverdue) {
    for (const nodeId of slots.dueBy(draft.now.steadyMs, SLOTS_AT_ONCE_MAX))
      slots.pending.add(nodeId);
    slots.continuePass(SLOTS_PER_STEP);
  }
  for (const nodeId of touch?.nodeIds ?? []) slots.pending.add(nodeId);
  return slots;
}

/** A daemon may still run on nodes that no longer match it. A job that is ending needs only those it runs on. */
function nodesOfPass(draft: Draft, { id, spec, targets, ending }: Job): readonly string[] {
  if (targets && !ending) return targets;
  const running = draft.allExecutionsOf(id).filter(isLive);
  const matching = ending ? [] : matchingNodes(draft, spec);
  return running.length > 0
    ? [...new Set([...matching, ...running.map(({ nodeId }) => nodeId)])]
    : matching;
}

function advanceSlots(draft: Draft, { id }: Job, rules: SlotRules): void {
  const slots = slotsFor(draft, draft.liveJob(id) as Job);
  const retired: string[] = [];
  for (const nodeId of slotsToAdvance(draft, draft.liveJob(id) as Job, slots)) {
    const job = draft.liveJob(id);
    if (!job) return;
    draft.withinSlots(id, new Set([nodeId]), () => {
      const progress = rules.advance(draft, job);
      slots.set(nodeId, progress && summarise(draft, job, progress, retired));
      reviewReservation(draft, id, { waits: (progress?.placement.unplaced.length ?? 0) > 0 });
    });
    // A reservation may need other nodes too, which only an evaluation of the whole job can tell.
    if (draft.liveJob(id)?.claim) break;
  }
  slots.pending.clear();
  const job = draft.liveJob(id);
  if (job?.claim) advanceWhole(draft, job, rules);
  else if (job) conclude(draft, job, slots, rules, retired);
}

/** The pending slots, and then those that may use the capacity that this round gives out. */
function* slotsToAdvance(draft: Draft, job: Job, slots: SlotDraft): Generator<string> {
  const { pending } = slots;
  const { nodeIds, queues } = draft.freed;
  for (const nodeId of nodeIds)
    if (slots.get(nodeId)?.obstacle?.final === false) pending.add(nodeId);
  yield* pending;
  if (!queues.has(queueOf(job.spec))) return;

  // With preemption, a change in the queue's share may matter on any node that lacks capacity.
  const { hasPreemptibles } = draft.snapshot;
  const later: string[] = [];
  for (const [nodeId, { obstacle }] of slots.entries(hasPreemptibles ? "temporary" : "overQuota")) {
    if (pending.has(nodeId) || !(obstacle?.lacksOnlyCapacity || obstacle?.isOverQuota)) continue;
    if (!hasPreemptibles && whyOverQuota(draft, job, needsOfJob(job).resources)) break;
    if (pending.size >= SLOTS_AT_ONCE_MAX) later.push(nodeId);
    else {
      pending.add(nodeId);
      yield nodeId;
    }
  }
  if (later.length > 0) slots.addToPass(later);
}

/** Returns nothing if the node is not one of the job's slots. */
function summarise(
  draft: Draft,
  job: Job,
  progress: Progress,
  retired: string[],
): SlotSummary | undefined {
  const live = draft.executionsOf(job.id).filter(isLive);
  const followUp = followUpAfter(draft, job, progress, live);
  retired.push(...followUp.retired);
  const [partition] = progress.partitions;
  if (!partition && live.length === 0) return undefined;
  return {
    counts: countsOf(job, progress, live),
    failure: partition?.status === "failed" ? partition.failure : undefined,
    obstacle: progress.placement.obstacles[0],
    heldMessage: live.find(awaitsApproval)?.message,
    // The job's own deadline is not repeated for each slot.
    dueSteadyMs: followUp.dueSteadyMs < totalDeadline(job) ? followUp.dueSteadyMs : NEVER,
  };
}

/** Derives the job's state from its table. */
function conclude(
  draft: Draft,
  job: Job,
  slots: SlotDraft,
  rules: SlotRules,
  retired: string[],
): void {
  const { counts, pass } = slots.changes;
  const isOver = !pass && counts.open + counts.active === 0;
  const outcome = isOver && rules.finish(draft, job, endsOf(slots));
  if (outcome) {
    endJob(draft, job, outcome);
    return;
  }

  // Until a pass is over, its counts show only that something runs, and not that nothing does.
  if (!pass || (counts.live > 0 && job.state !== "Running")) {
    const overview = {
      counts,
      obstacles: () => describeSome(slots),
      heldMessage: () => heldMessageIn(slots),
    };
    draft.updateJob(
      job,
      statusOf(
        job,
        { emptyMessage: rules.emptyMessage, runningMessage: runningMessageOf(job) },
        overview,
      ),
    );
  }
  if (!pass && job.carried && counts.carrying === 0) draft.amendJob(job, { carried: undefined });
  draft.followUp({
    jobId: job.id,
    waiting: counts.unplaced > 0 ? waitingOf(job, slots) : undefined,
    dueSteadyMs: pass ? draft.now.steadyMs : totalDeadline(job),
    slots: slots.changes,
    retired,
  });
}

/** The slots' ends. Of the failures, the first is that of the first node by name. */
function endsOf(slots: SlotDraft): SlotEnd[] {
  const { completed, skipped, failed } = slots.changes.counts;
  const failures = failed > 0 ? [...slots.entries()].filter(([, { failure }]) => failure) : [];
  return failures
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, { failure }]): SlotEnd => ({ status: "failed", failure }))
    .concat(
      Array(completed).fill({ status: "completed" }),
      Array(skipped).fill({ status: "skipped" }),
    );
}

function describeSome(slots: SlotDraft): string {
  const obstacles: Obstacle[] = [];
  for (const group of ["temporary", "final"] as const)
    for (const [, { obstacle }] of slots.entries(group)) {
      if (obstacles.length === OBSTACLES_DESCRIBED_MAX)
        return `${describeObstacles(obstacles)}; see the other nodes with \`dunlin job nodes\``;
      if (obstacle) obstacles.push(obstacle);
    }
  return describeObstacles(obstacles.sort((a, b) => (a.nodeId < b.nodeId ? -1 : 1)));
}

function heldMessageIn(slots: SlotDraft): string {
  for (const [, { heldMessage }] of slots.entries()) if (heldMessage) return heldMessage;
  return "";
}

function waitingOf({ id }: Job, slots: SlotDraft): Waiting {
  if (slots.changes.counts.temporary > NODES_IN_LANE_MAX) return { slotsOf: id };
  const onlyOn = [...slots.entries("temporary")].map(([nodeId]) => nodeId).sort();
  const overQuotaOn = onlyOn.filter((nodeId) => slots.get(nodeId)?.obstacle?.isOverQuota);
  return { onlyOn, overQuotaOn };
}
