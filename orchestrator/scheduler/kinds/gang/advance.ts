import { blameFor, failure, mayHaveRunFailure } from "../../../../core/base/failure.ts";
import { plural } from "../../../../core/base/messages.ts";
import {
  awaitsApproval,
  type Execution,
  isBidding,
  isLive,
} from "../../../../core/model/execution.ts";
import { type Formation, isReachable, type Member, roleAt } from "../../../../core/model/gang.ts";
import type { Job } from "../../../../core/model/job.ts";
import type { GangSpec } from "../../../../core/model/job-spec.ts";
import { FREE_PORTS } from "../../../../core/model/net/network.ts";
import {
  WAITING_FOR_BACKOFF,
  waitingForApproval,
  waitingSince,
} from "../../../../core/model/status-messages.ts";
import { queueDeadline } from "../../job/deadlines.ts";
import { failJob } from "../../job/lifecycle.ts";
import { SYSTEM_RETRIES_MAX } from "../../job/partitions.ts";
import { acceptBid, Offers } from "../../placement/offers.ts";
import type { Draft, NodeView } from "../../plan/draft.ts";
import { followUpFor } from "../../reconcile/follow-up.ts";
import { drainDeadlines } from "../../rollout/drain.ts";
import {
  type GangPlacement,
  partitionsByNeed,
  placeGang,
  placeMoreMembers,
  whyUnplaced,
} from "../../sharing/gang-placement.ts";
import { reviewReservation, yieldsNode } from "../../sharing/reservations.ts";
import type { TrialPlacement } from "../../sharing/trial-placement.ts";
import { gangStateOf } from "./expire.ts";
import {
  backoffAfter,
  hasCompleted,
  membersOf,
  runsByPartition,
  startDeadline,
} from "./members.ts";
import { withSharedPort } from "./shared-port.ts";

interface Wait {
  partitions: number[];
  dueMs: number[];
}

/** A gang reserves capacity for all the members that it needs or for none, so two gangs can't deadlock. */
export function advanceGang(draft: Draft, given: Job, gang: GangSpec): void {
  const wait = given.gang?.formation
    ? grow(draft, given, gang, given.gang.formation)
    : form(draft, given, gang);
  const formation = draft.liveJob(given.id)?.gang?.formation;
  reviewReservation(draft, given.id, { waits: !formation && wait.partitions.length > 0 });
  const dueMs = formation ? start(draft, given.id, gang, formation) : [];
  const job = draft.liveJob(given.id);
  if (!job) return;
  const waits = { dueMs: [...wait.dueMs, ...dueMs], wantsCapacity: wait.partitions.length > 0 };
  const followUp = followUpFor(draft, job, { unplaced: [], obstacles: [] }, waits);
  draft.followUp({ ...followUp, unplaced: wait.partitions });
}

function form(draft: Draft, job: Job, gang: GangSpec): Wait {
  if (job.mayHaveRun) {
    failJob(draft, job, mayHaveRunFailure());
    return { partitions: [], dueMs: [] };
  }
  const state = gangStateOf(job);
  if (state.readySteadyMs > draft.now.steadyMs) {
    draft.updateJob(job, { state: "Queued", message: WAITING_FOR_BACKOFF });
    return { partitions: [], dueMs: [state.readySteadyMs] };
  }
  const { placement, rankings } = placeInQueueOrder(draft, job, () => placeGang(draft, job));
  if (placement) {
    addMembers(draft, job, { members: [], sinceSequence: draft.nextSequence() }, placement);
    return { partitions: gang.Elastic ? vacanciesOf(job, placement.allocations) : [], dueMs: [] };
  }

  const { reason, final } = whyUnplaced(draft, job, rankings);
  const deadlineMs = queueDeadline(job, state);
  if (deadlineMs <= draft.now.steadyMs) {
    const message = `The gang did not start within its QueueTimeout: ${reason}`;
    const hint =
      "Raise Timeouts.QueueTimeout of its first task, lower Gang.MinAvailable, or add a node.";
    failJob(draft, job, failure("QueueTimeout", message, hint));
  } else if (final && !Number.isFinite(deadlineMs)) {
    const message = `The fleet can't run this gang: ${reason}`;
    const hint =
      "Ask for less, or set Timeouts.QueueTimeout of its first task to wait for more nodes.";
    failJob(draft, job, failure("NoMatchingNode", message, hint));
  } else draft.updateJob(job, { state: "Queued", message: waitingSince(reason) });
  return {
    partitions: partitionsByNeed(job.spec).slice(0, gang.MinAvailable),
    dueMs: [deadlineMs, ...obstacleDeadlines(rankings)],
  };
}

/** An elastic gang grows into free capacity up to its full size, until its first member completes. */
function grow(draft: Draft, job: Job, gang: GangSpec, formation: Formation): Wait {
  const members = membersOf(draft, job, formation);
  const isEnding = members.some((each) => hasCompleted(each) || each.last.eviction);
  if (!gang.Elastic || job.mayHaveRun || isEnding) return { partitions: [], dueMs: [] };
  const runs = runsByPartition(draft, job, formation);
  const readyAtMs = (partition: number): number => {
    const failed = (runs.get(partition) ?? []).filter((each) => each.failure);
    const last = failed.at(-1);
    if (!last?.failure) return 0;
    const isFinal = blameFor(last.failure) !== "system" || failed.length > SYSTEM_RETRIES_MAX;
    return isFinal ? Number.POSITIVE_INFINITY : last.changedSteadyMs + backoffAfter(failed);
  };
  const vacant = vacanciesOf(job, members);
  const ready = vacant.filter((partition) => readyAtMs(partition) <= draft.now.steadyMs);
  const dueMs = vacant.map(readyAtMs).filter((atMs) => atMs > draft.now.steadyMs);
  if (ready.length === 0 || formation.startedSteadyMs === undefined)
    return { partitions: ready, dueMs };

  const { placement, rankings } = placeInQueueOrder(draft, job, () =>
    placeMoreMembers(draft, job, ready),
  );
  if (placement?.allocations.length) addMembers(draft, job, formation, placement);
  const placed = new Set(placement?.allocations.map(({ partition }) => partition));
  const partitions = ready.filter((partition) => !placed.has(partition));
  return { partitions, dueMs: [...dueMs, ...obstacleDeadlines(rankings)] };
}

function vacanciesOf({ spec }: Job, taken: { partition: number }[]): number[] {
  return partitionsByNeed(spec).filter((partition) =>
    taken.every((each) => each.partition !== partition),
  );
}

function obstacleDeadlines(rankings: GangPlacement["rankings"]): number[] {
  return [...rankings.values()].flatMap(({ obstacles }) =>
    obstacles.map(({ untilSteadyMs }) => untilSteadyMs),
  );
}

/** Repeats the placement until none of its nodes must be left to a job that is ahead in line. */
function placeInQueueOrder(draft: Draft, job: Job, place: () => GangPlacement): GangPlacement {
  for (;;) {
    const found = place();
    const views =
      found.placement?.allocations.map(({ nodeId }) => draft.node(nodeId) as NodeView) ?? [];
    if (!views.some((view) => yieldsNode(draft, job, view))) return found;
  }
}

function addMembers(
  draft: Draft,
  job: Job,
  formation: Formation,
  { allocations }: TrialPlacement,
): void {
  const offers = new Offers(draft, job);
  const readySteadyMs =
    formation.members.length > 0 ? draft.now.steadyMs : gangStateOf(job).readySteadyMs;
  const joining = allocations.map(({ partition, nodeId }): Member => {
    const view = draft.node(nodeId) as NodeView;
    // Each attempt gets another port, so a port that is in use fails only one attempt.
    const port = FREE_PORTS.first + (draft.nextSequence() % FREE_PORTS.count);
    offers.make(view, { partition, readySteadyMs }, true);
    return {
      partition,
      nodeId,
      ...(isReachable(roleAt(job.spec, partition).task) && {
        address: view.node.info.address,
        port,
      }),
    };
  });
  const all = [...formation.members, ...joining].sort((a, b) => a.partition - b.partition);
  const { members, warning } = withSharedPort(job.spec, all);
  const state = { ...gangStateOf(job), formation: { ...formation, members } };
  draft.amendJob(job, { gang: state }, warning, "Scheduling");
}

/** Starts the gang once all members have bid, and updates the job's state. Returns its deadlines. */
function start(draft: Draft, jobId: string, gang: GangSpec, before: Formation): number[] {
  let job = draft.liveJob(jobId) as Job;
  let formation = before;
  const nowMs = draft.now.steadyMs;
  const latest = (): Execution[] =>
    membersOf(draft, job, formation)
      .map(({ last }) => last)
      .filter(isLive);
  const hasBid = ({ state }: Execution): boolean => state === "BidOffered";
  if (formation.startedSteadyMs === undefined && latest().every(hasBid)) {
    formation = { ...formation, startedSteadyMs: nowMs };
    job = draft.amendJob(job, { gang: { ...gangStateOf(job), formation } });
  }
  for (const bid of formation.startedSteadyMs === undefined ? [] : latest())
    if (hasBid(bid) && bid.readySteadyMs <= nowMs && !bid.eviction) acceptBid(draft, bid);

  const live = latest();
  const size = formation.members.length;
  const members =
    size < job.spec.Count ? `${size} of ${job.spec.Count} members` : plural(size, "member");
  const held = live.find(awaitsApproval);
  const hasRun = job.state === "Running" || live.some(({ run }) => run > 0);
  const message = held ? waitingForApproval(held.message) : `Reserved capacity for ${members}`;
  if (formation.startedSteadyMs !== undefined && hasRun)
    draft.updateJob(job, { state: "Running", message: `Running, with ${members}` });
  else draft.updateJob(job, { state: "Pending", message });
  return [
    ...drainDeadlines(draft, live),
    ...live.map((each) => startDeadline(gang, formation, each)),
    ...live
      .filter((each) => isBidding(each) && each.readySteadyMs > nowMs)
      .map(({ readySteadyMs }) => readySteadyMs),
  ];
}
