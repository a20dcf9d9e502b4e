import type { Execution } from "../../../core/model/execution.ts";
import { reservationOf } from "../../../core/model/fit.ts";
import { specFor } from "../../../core/model/gang.ts";
import type { Job } from "../../../core/model/job.ts";
import { isUpToDate } from "../../../core/model/rollout.ts";
import { tasksRunWith } from "../../../core/model/task/lifecycle.ts";
import { hasBulkInputs, hostAccessOf } from "../../../core/model/task/task.ts";
import { holdersPassedBy } from "../feasibility/capacity.ts";
import { deferIfLarge } from "../plan/defer.ts";
import type { Draft, NewExecution, NodeView } from "../plan/draft.ts";
import { needsOfJob } from "../plan/job-needs.ts";

const FIRST_WAVE_NODES = 3;

/** The limit for all of a job's partitions together. It rises in a long search, whose evaluations are slow. */
const WAVE_NODES = { max: 128, inLongSearchMax: 2048 };

export type OfferTarget = Pick<Execution, "partition" | "previousId" | "readySteadyMs" | "update"> &
  Partial<Pick<Execution, "resources">>;

/** Whether placement needs bids, because only a node knows what is on its disk and in its cache. */
export function dependsOnData({ spec }: Pick<Job, "spec">): boolean {
  return tasksRunWith(spec, spec.Tasks[0]).some(
    (task) => hostAccessOf(task) !== "none" || hasBulkInputs(task),
  );
}

/** How many more nodes to ask about a partition. Each wave is twice as large as all earlier waves together. */
export function waveSize(job: Job, askedSoFar: number): number {
  if (!dependsOnData(job)) return 1;
  const limit = Math.max(WAVE_NODES.max, Math.min(askedSoFar / 4, WAVE_NODES.inLongSearchMax));
  const most = Math.floor(limit / job.spec.Count);
  return Math.max(FIRST_WAVE_NODES, Math.min(2 * askedSoFar, most));
}

export function acceptBid(draft: Draft, bid: Execution): void {
  draft.updateExecution(bid, { state: "Assigned", message: `Accepted ${bid.nodeId}'s bid` });
}

export class Offers {
  readonly #draft: Draft;
  readonly #job: Job;
  readonly #approvedOn: Set<string>;

  constructor(draft: Draft, job: Job) {
    this.#draft = draft;
    this.#job = job;
    const approved = draft
      .executionsOf(job.id)
      .filter((each) => each.isApproved && isUpToDate(job, each));
    this.#approvedOn = new Set(approved.map(({ nodeId }) => nodeId));
  }

  /** Asks for a bid, or assigns the partition at once. The node may decline either. */
  make(view: NodeView, target: OfferTarget, asksFirst: boolean): void {
    const { id, info } = view.node;
    if (asksFirst || info.holdsBids)
      this.record(view, target, { state: "AskedForBid", message: `Asked ${id} for a bid` });
    else this.record(view, target, { state: "Assigned", message: `Assigned to ${id}` });
  }

  record(
    { node }: NodeView,
    { partition, previousId, readySteadyMs, update, resources }: OfferTarget,
    status: Pick<NewExecution, "state" | "message" | "refusal">,
  ): void {
    const { id: jobId, version: jobVersion, rollout } = this.#job;
    const spec = specFor(this.#job.spec, { partition });
    const isRollingOut = rollout !== undefined && rollout.stableVersion !== jobVersion;
    this.#draft.addExecution({
      jobId,
      jobVersion,
      namespace: spec.Namespace,
      taskName: spec.Tasks[0].Name,
      partition,
      previousId,
      readySteadyMs,
      nodeId: node.id,
      nodeRevision: node.infoRevision,
      resources: resources ?? (spec.Gang ? reservationOf(spec) : needsOfJob({ spec }).resources),
      isApproved: this.#approvedOn.has(node.id) || undefined,
      update: update ?? (isRollingOut ? {} : undefined),
      run: 0,
      ...status,
    });
    if (status.refusal) return;
    // A job that has taken reserved capacity may have made the rest of that reservation useless.
    for (const holder of holdersPassedBy(this.#draft, this.#job, { node }))
      if (!deferIfLarge(this.#draft, holder, {})) this.#draft.touch(holder.id);
  }
}
