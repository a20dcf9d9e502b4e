import { groupBy } from "../../core/base/group-by.ts";
import type { Job } from "../../core/model/job.ts";
import { queueOf } from "../../core/model/queue.ts";
import { advanceJob, reconcilerOf } from "./kinds/reconcilers.ts";
import { deferIfLarge } from "./plan/defer.ts";
import type { Draft, FreedCapacity } from "./plan/draft.ts";
import { inQueueOrder, type Lane } from "./plan/waiting-queue.ts";
import { FairOrder } from "./sharing/fair-share.ts";
import { freedCapacityTest } from "./sharing/freed-capacity.ts";

/** A turn costs O(partitions), so it gets one partition larger each time a job has placed this many. */
const TURNS_OF_ONE_PARTITION = 16;

/** A position in an ordered list of one queue's jobs. */
interface Cursor {
  jobs: readonly Job[];
  at: number;
  /** Absent for touched jobs, which are advanced whether or not capacity is free. */
  lane?: Lane;
}

/** Advances the touched jobs, and the waiting jobs that can use the freed capacity, in fair-share order. */
export function allocate(draft: Draft, freed: FreedCapacity, touchedIds: string[]): void {
  const available = withoutHeldBack(draft, freed);
  const holders = [
    ...available.nodeIds.flatMap((nodeId) => draft.reservingJobsOf(nodeId)),
    ...holdersIn(draft, available.queues),
  ];
  holders.sort((a, b) => (a.claim?.sinceSequence ?? 0) - (b.claim?.sinceSequence ?? 0));
  const advanced = new Set(holders.map(({ id }) => id));
  for (const jobId of advanced) advanceJob(draft, jobId);

  const touched = touchedIds.flatMap((id) => (advanced.has(id) ? [] : (draft.liveJob(id) ?? [])));
  const lanes =
    available.nodeIds.length + available.queues.size > 0 ? [...draft.snapshot.waiting.lanes()] : [];
  let cursors: Cursor[] = [
    ...[...groupBy(touched.sort(inQueueOrder), ({ spec }) => queueOf(spec)).values()].map(
      (jobs) => ({ jobs, at: 0 }),
    ),
    ...lanes.map((lane) => ({ jobs: lane.jobs, at: 0, lane })),
  ];
  const handledIds = new Set([...advanced, ...touchedIds]);
  const headOf = (cursor: Cursor): Job | undefined => {
    const isSkipped = (job: Job): boolean => handledIds.has(job.id) || !draft.liveJob(job.id);
    while (
      cursor.lane &&
      cursor.at < cursor.jobs.length &&
      isSkipped(cursor.jobs[cursor.at] as Job)
    )
      cursor.at++;
    const head = cursor.jobs[cursor.at];
    return head && (draft.liveJob(head.id) ?? head);
  };
  /** How many partitions each partly placed job has placed so far. */
  const partlyPlaced = new Map<string, number>();

  for (;;) {
    const canUse = freedCapacityTest(draft, available);
    cursors = cursors.filter((cursor) => {
      const head = headOf(cursor);
      return head && (!cursor.lane || canUse(cursor.lane, head));
    });
    const heads = cursors.map(headOf) as Job[];
    if (heads.length === 0) break;
    const order = new FairOrder(draft, heads);
    const job = heads.reduce((first, each) => (order.isBefore(each, first) ? each : first));
    const cursor = cursors[heads.indexOf(job)] as Cursor;
    if (cursor.lane && !partlyPlaced.has(job.id) && deferIfLarge(draft, job, available)) {
      cursors = cursors.filter(({ lane }) => !lane);
      continue;
    }
    const isContested = heads.some(({ spec }) => queueOf(spec) !== queueOf(job.spec));
    const before = partlyPlaced.get(job.id) ?? 0;
    const turnSize = Math.ceil((before + 1) / TURNS_OF_ONE_PARTITION);
    const placed = (isContested && reconcilerOf(job).placeSome?.(draft, job, turnSize)) || 0;
    if (placed > 0) {
      partlyPlaced.set(job.id, before + placed);
      continue;
    }
    partlyPlaced.delete(job.id);
    advanceJob(draft, job.id);
    const after = cursor.lane && draft.liveJob(job.id);
    const blocksLane = after && reconcilerOf(after).blocksLane?.(draft, after);
    cursor.at = blocksLane ? cursor.jobs.length : cursor.at + 1;
  }
  for (const jobId of partlyPlaced.keys()) advanceJob(draft, jobId);
}

/** A reservation takes up quota, so its job may fit although the first job of its lane does not. */
function holdersIn(draft: Draft, queues: FreedCapacity["queues"]): Job[] {
  return [...(queues.size > 0 ? draft.snapshot.reservingJobIds() : [])]
    .flatMap((jobId) => draft.liveJob(jobId) ?? [])
    .filter((job) => job.claim && queues.has(queueOf(job.spec)) && !deferIfLarge(draft, job, {}));
}

/** Leaves out the nodes that are held back for a deferred job, or reserved by a job that is now deferred. */
function withoutHeldBack(draft: Draft, { nodeIds, queues }: FreedCapacity): FreedCapacity {
  for (const nodeId of nodeIds)
    for (const holder of draft.reservingJobsOf(nodeId))
      deferIfLarge(draft, holder, { nodeIds: [nodeId] });
  return { nodeIds: nodeIds.filter((nodeId) => !draft.isDeferred("nodeIds", nodeId)), queues };
}
