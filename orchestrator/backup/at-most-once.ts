import { isBidding, refOf } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import { runsAtMostOnce } from "../../core/model/job-spec.ts";
import { jobsOf } from "../../core/model/workflow.ts";
import type { Change, Store } from "../../core/platform/store.ts";
import { keys, type Watermark } from "../state/layout.ts";
import { Records } from "../state/records.ts";

/**
 * The changes that keep a restored store from repeating work that may have started since its backup:
 * jobs that run at most once, and scheduled runs. `current` is the store that is being replaced.
 */
export async function changesAgainstReruns(
  restored: Store,
  current: Store | undefined,
  wallMs: number,
): Promise<Change[]> {
  const records = new Records(restored);
  const later = (await isNoOlder(current, restored)) ? current && new Records(current) : undefined;
  const changes: Change[] = [];
  for (const job of await records.liveJobs()) {
    const key = keys.job(job.id);
    if (job.cron) {
      const lastSlotMs = Math.max(job.cron.lastSlotMs, wallMs);
      changes.push({ key, value: { ...job, cron: { ...job.cron, lastSlotMs, waitingSlots: [] } } });
    } else if (jobsOf(job.spec).some(runsAtMostOnce) && !(await hasNeverStarted(job, later))) {
      changes.push({ key, value: { ...job, mayHaveRun: true } satisfies Job });
      // The bid may have been accepted and run since. The node has forgotten that, and would bid again.
      const message = "The bid was withdrawn by a restore";
      for (const bid of (await records.executionsOf(job)).filter(isBidding))
        changes.push({
          key: keys.execution(refOf(bid)),
          value: { ...bid, state: "BidRejected", message },
        });
    }
  }
  return changes;
}

/** A store that is older than the backup, or damaged, says nothing about what has happened since. */
async function isNoOlder(current: Store | undefined, restored: Store): Promise<boolean> {
  const now = await current?.get<Watermark>(keys.watermark).catch(() => undefined);
  const then = await restored.get<Watermark>(keys.watermark);
  return now !== undefined && now.commits >= (then?.commits ?? 0);
}

async function hasNeverStarted({ id, version }: Job, later: Records | undefined): Promise<boolean> {
  try {
    const job = await later?.job(id);
    if (!later || job?.version !== version || job.mayHaveRun) return false;
    if (job.state !== "Queued" && job.state !== "Pending") return false;
    return (await later.executionsOf(job)).every(
      (each) => isBidding(each) || each.state === "BidRejected" || each.state === "Declined",
    );
  } catch {
    return false;
  }
}
