import { groupBy } from "../../core/base/group-by.ts";
import type { Job } from "../../core/model/job.ts";
import { queueOf } from "../../core/model/queue.ts";
import { advanceJob, reconcilerOf } from "./kinds/reconcilers.ts";
import { postpone } from "./plan/defer.ts";
import type { Draft, FreedCapacity } from "./plan/draft.ts";
import { inQueueOrder, type Lane } from "./plan/waiting-queue.ts";
import { FairOrder } from "./sharing/fair-share.ts";
import { usesOf } from "./sharing/freed-capacity.ts";

/** Each turn costs as much as the job is large, so turns lengthen as it takes more. */
const TURNS_OF_ONE_PARTITION = 16;

/** Some jobs of one queue, in order, and how far this plan has come through them. */
interface Cursor {
  jobs: readonly Job[];
  at: number;
  /** Absent for jobs that are looked at whether or not there is room. */
  lane?: Lane;
}

/** Advances the touched jobs, and the waiting ones that have use for an opening, each in its turn. */
export function allocate(draft: Draft, freed: FreedCapacity, touchedIds: string[]): void {
  const openings = notWithheld(draft, freed);
  const holders = openings.nodeIds.flatMap((nodeId) => draft.reservingJobsOf(nodeId));
  holders.sort((a, b) => (a.claim?.sinceSequence ?? 0) - (b.claim?.sinceSequence ?? 0));
  const advanced = new Set(holders.map(({ id }) => id));
  for (const jobId of advanced) advanceJob(draft, jobId);

  const touched = touchedIds.flatMap((id) => (advanced.has(id) ? [] : (draft.liveJob(id) ?? [])));
  const lanes =
    openings.nodeIds.length + openings.queues.size > 0 ? [...draft.snapshot.waiting.lanes()] : [];
  let cursors: Cursor[] = [
    ...[...groupBy(touched.sort(inQueueOrder), ({ spec }) => queueOf(spec)).values()].map(
      (jobs) => ({ jobs, at: 0 }),
    ),
    ...lanes.map((lane) => ({ jobs: lane.jobs, at: 0, lane })),
  ];
  const isElsewhere = new Set([...advanced, ...touchedIds]);
  const headOf = (cursor: Cursor): Job | undefined => {
    const isSpoken = (job: Job): boolean => isElsewhere.has(job.id) || !draft.liveJob(job.id);
    while (cursor.lane && cursor.at < cursor.jobs.length && isSpoken(cursor.jobs[cursor.at] as Job))
      cursor.at++;
    const head = cursor.jobs[cursor.at];
    return head && (draft.liveJob(head.id) ?? head);
  };
  /** How many partitions each job has placed in turns that did not finish with it. */
  const underWay = new Map<string, number>();

  for (;;) {
    const hasUse = usesOf(draft, openings);
    cursors = cursors.filter((cursor) => {
      const head = headOf(cursor);
      return head && (!cursor.lane || hasUse(cursor.lane, head));
    });
    const heads = cursors.map(headOf) as Job[];
    if (heads.length === 0) break;
    const turns = new FairOrder(draft, heads);
    const job = heads.reduce((first, each) => (turns.isBefore(each, first) ? each : first));
    const cursor = cursors[heads.indexOf(job)] as Cursor;
    if (cursor.lane && !underWay.has(job.id) && postpone(draft, job, openings)) {
      cursors = cursors.filter(({ lane }) => !lane);
      continue;
    }
    const isContested = heads.some(({ spec }) => queueOf(spec) !== queueOf(job.spec));
    const before = underWay.get(job.id) ?? 0;
    const turnSize = Math.ceil((before + 1) / TURNS_OF_ONE_PARTITION);
    const placed = (isContested && reconcilerOf(job).placeSome?.(draft, job, turnSize)) || 0;
    if (placed > 0) {
      underWay.set(job.id, before + placed);
      continue;
    }
    underWay.delete(job.id);
    advanceJob(draft, job.id);
    const after = cursor.lane && draft.liveJob(job.id);
    const blocksLane = after && reconcilerOf(after).blocksLane?.(draft, after);
    cursor.at = blocksLane ? cursor.jobs.length : cursor.at + 1;
  }
  for (const jobId of underWay.keys()) advanceJob(draft, jobId);
}

/** Without the room that waits for a large job, as does a node on which one has a claim. */
function notWithheld(draft: Draft, { nodeIds, queues }: FreedCapacity): FreedCapacity {
  for (const nodeId of nodeIds)
    for (const holder of draft.reservingJobsOf(nodeId))
      postpone(draft, holder, { nodeIds: [nodeId] });
  return { nodeIds: nodeIds.filter((nodeId) => !draft.isDeferred("nodeIds", nodeId)), queues };
}
