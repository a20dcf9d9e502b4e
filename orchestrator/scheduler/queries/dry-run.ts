import { groupBy } from "../../../core/base/group-by.ts";
import { awaitsWindow, type Execution, isLive, isPlaced } from "../../../core/model/execution.ts";
import { roleAt } from "../../../core/model/gang.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import type { JobSpec } from "../../../core/model/job-spec.ts";
import { DRY_RUN_OUTCOMES } from "../../../core/model/node.ts";
import type { Answer } from "../../../core/model/report.ts";
import { isUpToDate, windowFor } from "../../../core/model/rollout.ts";
import { mainTasksOf, tasksRunWith } from "../../../core/model/task/lifecycle.ts";
import type { Task } from "../../../core/model/task/task.ts";
import { rankNodes } from "../feasibility/filter-and-rank.ts";
import { cancelExecutions, submitJob } from "../job/lifecycle.ts";
import { partitionsOf } from "../job/partitions.ts";
import { expireJob } from "../kinds/reconcilers.ts";
import { auctionsOf, byBytesToFetch } from "../placement/auction.ts";
import { dependsOnData, Offers } from "../placement/offers.ts";
import { placePartitions } from "../placement/placement.ts";
import { conductAuctions } from "../placement/run-auctions.ts";
import { Draft } from "../plan/draft.ts";
import type { CauseOf, Moment } from "../plan/evaluation.ts";
import type { Snapshot } from "../plan/snapshot.ts";
import { replaceOutdated, whyNotInPlaceOf } from "../rollout/replacement.ts";
import { applyRolloutAction } from "../rollout/rollout.ts";
import { placeGang, whyUnplaced } from "../sharing/gang-placement.ts";
import { canBeEvicted } from "../sharing/victims.ts";

const EVALUATION_ID = "00000000";
const DECLINED = {
  state: "Declined",
  message: "",
  refusal: { reason: "", temporary: false },
} as const;

/** What would become of a job on one node. */
export interface DryRunRow {
  NodeID: string;
  State: (typeof DRY_RUN_OUTCOMES)[number];
  /** A phrase that follows the node's name. */
  Reason: string;
  Partitions: number[];
  /** Absent if the node did not bid, or does not know. */
  FetchBytes?: number;
}

type Submitted = CauseOf<"job-submitted">;
type Bid = Exclude<Answer, { type: "declined" }>;
type Refusal = { nodeId: string; reason: string; final: boolean };

/** The partitions that each node gets, and why other nodes get none. */
interface Outcome {
  partitions: Map<string, number[]>;
  refusals: Refusal[];
}

/** Runs the scheduler's placement on a draft that is then discarded, with the nodes' real answers. */
export class DryRun {
  readonly #newDraft: () => { draft: Draft; job: Job };
  readonly #job: Job;
  /** The copies that already run this definition of the job. An update leaves them alone. */
  readonly #kept: Execution[];
  readonly #outdatedNodeIds: Set<string>;
  /** The nodes to ask. Only a gang's partitions are known before the nodes answer. */
  readonly #candidates: Outcome;

  constructor(snapshot: Snapshot, submitted: Submitted, now: Moment) {
    // The plan shows the end of the rollout, so a window only decides which nodes can be asked.
    this.#newDraft = () => draftWith(snapshot, withoutWindow(submitted), now);
    const { draft, job } = draftWith(snapshot, submitted, now);
    this.#job = job;
    this.#kept = draft.executionsOf(job.id).filter((each) => isLive(each) && isUpToDate(job, each));
    this.#outdatedNodeIds = new Set(outdatedCopies(draft, job).map(({ nodeId }) => nodeId));
    this.#candidates = traitsOf(job.spec).isAllOrNothing
      ? gangCandidates(draft, job)
      : candidates(draft, job, this.#kept);
  }

  /** The nodes that pass the scheduler's filters, by the tasks to ask them about. */
  get nodesToAsk(): Map<JobSpec["Tasks"], string[]> {
    const { partitions } = this.#candidates;
    const { spec } = this.#job;
    const byRole = new Map(mainTasksOf(spec).map((task) => [task, tasksRunWith(spec, task)]));
    // A node does not check the ports of an update, because the old copy still holds them.
    const update = tasksRunWith(spec, spec.Tasks[0]).map(
      (task): Task => ({
        ...task,
        Network: { ...task.Network, Ports: undefined },
      }),
    ) as JobSpec["Tasks"];
    return groupBy([...partitions.keys()], (id) =>
      this.#outdatedNodeIds.has(id)
        ? update
        : (byRole.get(roleAt(spec, partitions.get(id)?.[0] ?? 0).task) ?? spec.Tasks),
    );
  }

  /** A row for each node. The nodes that would run the job come first. */
  conclude(answers: ReadonlyMap<string, Answer>): DryRunRow[] {
    const rows = this.#candidates.refusals.map(refusalRow);
    for (const [NodeID, Partitions] of byNode(this.#kept))
      rows.push({ NodeID, State: "Runs", Reason: "keeps its copy", Partitions });
    const bids = new Map<string, Bid>();
    for (const nodeId of this.#candidates.partitions.keys()) {
      const answer = answers.get(nodeId);
      if (answer && answer.type !== "declined") bids.set(nodeId, answer);
      else {
        const { reason = "did not answer in time", temporary = true } = answer?.refusal ?? {};
        rows.push(refusalRow({ nodeId, reason, final: !temporary }));
      }
    }
    const rank = ({ State }: DryRunRow): number => DRY_RUN_OUTCOMES.indexOf(State);
    const bidders = bidderRows(this.#job, bids, this.#place(bids));
    for (const row of windowFor(this.#job) ? bidders : [])
      if (row.State === "Runs" && this.#outdatedNodeIds.has(row.NodeID))
        row.Reason = "switches in the update window";
    return [...rows, ...bidders].sort(
      (a, b) => rank(a) - rank(b) || (a.NodeID < b.NodeID ? -1 : 1),
    );
  }

  #place(bids: Map<string, Bid>): Outcome {
    if (traitsOf(this.#job.spec).isAllOrNothing) {
      const { partitions } = this.#candidates;
      return { partitions: bids.size === partitions.size ? partitions : new Map(), refusals: [] };
    }
    // The snapshot may have changed while the nodes answered, so the first draft is out of date.
    const { draft, job } = this.#newDraft();
    const offers = new Offers(draft, job);
    for (const view of draft.nodes().filter(({ node }) => !bids.has(node.id))) {
      const old = draft.executionsOn(view.node.id).find(({ jobId }) => jobId === job.id);
      // A refusal makes the rollout offer the node's replica to other nodes.
      if (old && !isUpToDate(job, old)) offers.record(view, old, DECLINED);
      else draft.removeNode(view.node.id);
    }
    return placeAmongBidders(draft, job, bids);
  }
}

function withoutWindow(submitted: Submitted): Submitted {
  const { spec } = submitted;
  if (!spec.Update?.Window) return submitted;
  return { ...submitted, spec: { ...spec, Update: { ...spec.Update, Window: undefined } } };
}

/** Submits the job to a new draft. A cron job stands for one of its runs, and a rollout has no waves. */
function draftWith(
  snapshot: Snapshot,
  submitted: Submitted,
  now: Moment,
): { draft: Draft; job: Job } {
  const draft = new Draft(snapshot, EVALUATION_ID, now);
  const { jobId, spec } = submitted;
  const Trigger = traitsOf(spec).hasChildren ? undefined : spec.Trigger;
  submitJob(draft, { ...submitted, spec: { ...spec, Trigger } });
  applyRolloutAction(draft, {
    type: "rollout-action-requested",
    jobId,
    action: "promote",
    toAll: true,
  });
  expireJob(draft, jobId);
  const isLeaving = (each: Execution): boolean =>
    !isPlaced(each) || !canBeEvicted(each) || awaitsWindow(each);
  cancelExecutions(draft, draft.executionsOf(jobId).filter(isLeaving), "");
  return { draft, job: draft.liveJob(jobId) as Job };
}

/** Replaces old copies, places open partitions and conducts auctions, until nothing changes. */
function placeAmongBidders(draft: Draft, job: Job, bids: Map<string, Bid>): Outcome {
  const isNew = ({ evaluationId }: Execution): boolean => evaluationId === EVALUATION_ID;
  for (;;) {
    // An old copy ends before the next is replaced, as in a rollout, so the quota counts only one.
    replaceOutdated(draft, job, (old) => cancelExecutions(draft, [old], ""));
    const open = partitionsOf(draft, job).filter((each) => each.status === "open");
    const { obstacles } = placePartitions(draft, job, open);
    const executions = draft.executionsOf(job.id).filter(isNew);
    const asked = executions.filter(({ state }) => state === "AskedForBid");
    const moved = executions
      .filter(isPlaced)
      .flatMap(({ previousId = "" }) => draft.execution(job.id, previousId) ?? [])
      .filter(isLive);
    if (asked.length + moved.length === 0) {
      const leading = auctionsOf(draft, job).map(({ best, bids: [first] }) => best ?? first);
      const skipped = executions.flatMap(({ nodeId, refusal }) =>
        refusal ? { nodeId, reason: refusal.reason, final: false } : [],
      );
      const stuck = inPlaceObstacles(draft, job);
      const elsewhere = stuck.length > 0 ? rankNodes(draft, job).obstacles : [];
      return {
        partitions: byNode([...executions.filter(isPlaced), ...leading]),
        refusals: [...elsewhere, ...obstacles, ...skipped, ...stuck],
      };
    }
    cancelExecutions(draft, moved, "");
    for (const execution of asked) {
      const { type, fetchBytes } = bids.get(execution.nodeId) as Bid;
      const state = type === "held" ? "BidHeld" : "BidOffered";
      draft.updateExecution(execution, { state, fetchBytes });
    }
    conductAuctions(draft, job);
  }
}

function outdatedCopies(draft: Draft, job: Job): Execution[] {
  return partitionsOf(draft, job).flatMap(
    (each) => (each.status === "active" && each.outdated?.old) || [],
  );
}

function inPlaceObstacles(draft: Draft, job: Job): Refusal[] {
  return outdatedCopies(draft, job).flatMap((old) => whyNotInPlaceOf(draft, job, old, []) ?? []);
}

function candidates(draft: Draft, job: Job, kept: Execution[]): Outcome {
  const outdated = outdatedCopies(draft, job);
  const stuck = inPlaceObstacles(draft, job);
  // The old copies' quota will be free for new replicas on other nodes.
  cancelExecutions(draft, outdated, "");
  const own = byNode([...kept, ...outdated]);
  const others = draft.nodes().filter(({ node }) => !own.has(node.id));
  const { ranked, obstacles } = rankNodes(draft, job, others);
  const nodeIds = [...outdated.map(({ nodeId }) => nodeId), ...ranked.map(({ node }) => node.id)];
  const partitions: Outcome["partitions"] = new Map(nodeIds.map((id) => [id, []]));
  for (const { nodeId } of stuck) partitions.delete(nodeId);
  return { partitions, refusals: [...stuck, ...obstacles] };
}

/** Only the nodes that the gang would be placed on are asked. */
function gangCandidates(draft: Draft, job: Job): Outcome {
  const { placement, rankings } = placeGang(draft, job);
  const partitions = byNode(placement?.allocations ?? []);
  const roles = [...rankings.values()];
  const feasible = new Set(roles.flatMap(({ ranked }) => ranked.map(({ node }) => node.id)));
  const obstacleOn = new Map(
    roles.flatMap(({ obstacles }) => obstacles.map((each) => [each.nodeId, each])),
  );
  const unused = placement
    ? { reason: "is not needed", final: false }
    : {
        reason: "has capacity, but not for the whole gang",
        final: whyUnplaced(draft, job, rankings).final,
      };
  const refusals = draft.snapshot
    .nodeIds()
    .filter((nodeId) => !partitions.has(nodeId))
    .map((nodeId) => (!feasible.has(nodeId) && obstacleOn.get(nodeId)) || { ...unused, nodeId });
  return { partitions, refusals };
}

function byNode(placed: { nodeId: string; partition: number }[]): Map<string, number[]> {
  return new Map(
    [...groupBy(placed, ({ nodeId }) => nodeId)].map(([nodeId, own]) => [
      nodeId,
      own.map(({ partition }) => partition).sort((a, b) => a - b),
    ]),
  );
}

function bidderRows(job: Job, bids: Map<string, Bid>, outcome: Outcome): DryRunRow[] {
  const refusalOf = new Map(outcome.refusals.map((each) => [each.nodeId, each]));
  const winners = [...outcome.partitions.keys()].flatMap((nodeId) => bids.get(nodeId) ?? []);
  const worstWinner = winners.sort(byBytesToFetch).at(-1);
  return [...bids].map(([NodeID, bid]): DryRunRow => {
    const Partitions = outcome.partitions.get(NodeID) ?? [];
    const row = { NodeID, Partitions, FetchBytes: bid.fetchBytes };
    if (bid.type === "held") {
      const State = Partitions.length > 0 ? "NeedsApproval" : "Standby";
      return { ...row, State, Reason: `would hold its bid: ${bid.reason}` };
    }
    if (Partitions.length > 0) return { ...row, State: "Runs", Reason: "" };
    const refusal = refusalOf.get(NodeID);
    if (refusal) return { ...row, ...refusalRow(refusal) };
    const fetchesMore = worstWinner && dependsOnData(job) && byBytesToFetch(bid, worstWinner) > 0;
    const why =
      bid.fetchBytes === undefined ? "can't tell how much it would fetch" : "has more to fetch";
    return { ...row, State: "Standby", Reason: fetchesMore ? why : "is ranked lower" };
  });
}

function refusalRow({ nodeId, reason, final }: Refusal): DryRunRow {
  return { NodeID: nodeId, State: final ? "Never" : "NotNow", Reason: reason, Partitions: [] };
}
