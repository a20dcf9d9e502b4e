import type { Job } from "../../../core/model/job.ts";
import { isLongRunning } from "../../../core/model/job-spec.ts";
import { queueOf } from "../../../core/model/queue.ts";
import {
  addResources,
  amountOf,
  formatAmount,
  kindsOf,
  NO_RESOURCES,
  type Resources,
  subtractResources,
  sumResources,
} from "../../../core/model/resources.ts";
import type { Draft } from "../plan/draft.ts";
import { allocationsOf } from "../plan/queue-usage.ts";

/** Why the queue can't take `demand` once `freed` is released. The reason follows a node's name. */
export function whyOverQuota(
  draft: Draft,
  job: Job,
  demand: Resources,
  freed: Resources = NO_RESOURCES,
): { reason: string; final: boolean } | undefined {
  const { name, quota } = draft.snapshot.queue(queueOf(job.spec));
  if (!quota) return undefined;
  const reserved = allocationsOf(draft.liveJob(job.id)).map(({ resources }) => resources);
  const held = addResources(draft.usedBy(name), draft.leavingOf(name));
  const used = subtractResources(held, sumResources([freed, ...reserved]));
  const excessOf = (amount: Resources): string | undefined =>
    kindsOf(demand).find(
      (kind) =>
        amountOf(demand, kind) > 0 &&
        amountOf(amount, kind) > amountOf(quota, kind, Number.POSITIVE_INFINITY),
    );
  const kind = excessOf(demand) ?? excessOf(addResources(used, demand));
  if (!kind) return undefined;
  const limit = formatAmount(quota, kind);
  // Only a new job fails. Lowering a quota stops nothing, and a quota of 0 only holds jobs back.
  const isArriving = job.submittedSequence > draft.snapshot.sequence && !isLongRunning(job.spec);
  return {
    reason: `would take the queue ${name} past its quota of ${limit}`,
    final: isArriving && excessOf(demand) !== undefined && amountOf(quota, kind) !== 0,
  };
}

/** How many such tasks the quota still allows, up to `wanted`. */
export function countWithinQuota(draft: Draft, job: Job, each: Resources, wanted: number): number {
  if (!draft.snapshot.queue(queueOf(job.spec)).quota) return wanted;
  let count = 0;
  for (let sum = each; count < wanted && !whyOverQuota(draft, job, sum); count++)
    sum = addResources(sum, each);
  return count;
}
