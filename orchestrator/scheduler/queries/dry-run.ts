import { groupBy } from "../../../core/base/group-by.ts";
import { type Execution, isPlaced } from "../../../core/model/execution.ts";
import { needsOf } from "../../../core/model/fit.ts";
import { roleAt } from "../../../core/model/gang.ts";
import type { Job } from "../../../core/model/job.ts";
import { isPerNode } from "../../../core/model/job-spec.ts";
import { DRY_RUN_OUTCOMES } from "../../../core/model/node.ts";
import type { Answer } from "../../../core/model/report.ts";
import type { Task } from "../../../core/model/task/task.ts";
import { rankNodes } from "../feasibility/filter-and-rank.ts";
import { submitJob } from "../job/lifecycle.ts";
import type { OpenPartition } from "../job/partitions.ts";
import { auctionsOf, byBytesToFetch } from "../placement/auction.ts";
import { dependsOnData } from "../placement/offers.ts";
import { placePartitions } from "../placement/placement.ts";
import { conductAuctions } from "../placement/run-auctions.ts";
import { Draft } from "../plan/draft.ts";
import type { CauseOf, Moment } from "../plan/evaluation.ts";
import type { Snapshot } from "../plan/snapshot.ts";
import { placeGang, whyUnplaced } from "../sharing/gang-placement.ts";

const EVALUATION_ID = "00000000";

/** What would become of a job on one node. */
export interface Prospect {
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
  /** The nodes to ask. Only a gang's partitions are known before the nodes answer. */
  readonly #candidates: Outcome;

  constructor(snapshot: Snapshot, submitted: Submitted, now: Moment) {
    this.#newDraft = () => {
      const draft = new Draft(snapshot, EVALUATION_ID, now);
      return { draft, job: submitJob(draft, submitted) };
    };
    const { draft, job } = this.#newDraft();
    this.#job = job;
    this.#candidates = job.spec.Gang ? gangCandidates(draft, job) : candidates(draft, job);
  }

  /** The nodes that pass the scheduler's filters, by the task to ask them about. */
  get nodesToAsk(): Map<Task, string[]> {
    const { partitions } = this.#candidates;
    const taskOf = (id: string): Task => roleAt(this.#job.spec, partitions.get(id)?.[0] ?? 0).task;
    return groupBy([...partitions.keys()], taskOf);
  }

  /** A row for each node. The nodes that would run the job come first. */
  conclude(answers: ReadonlyMap<string, Answer>): Prospect[] {
    const rows = this.#candidates.refusals.map(refusalRow);
    const bids = new Map<string, Bid>();
    for (const nodeId of this.#candidates.partitions.keys()) {
      const answer = answers.get(nodeId);
      if (answer && answer.type !== "declined") bids.set(nodeId, answer);
      else {
        const { reason = "did not answer in time", temporary = true } = answer?.refusal ?? {};
        rows.push(refusalRow({ nodeId, reason, final: !temporary }));
      }
    }
    const rank = ({ State }: Prospect): number => DRY_RUN_OUTCOMES.indexOf(State);
    return [...rows, ...bidderRows(this.#job, bids, this.#place(bids))].sort(
      (a, b) => rank(a) - rank(b) || (a.NodeID < b.NodeID ? -1 : 1),
    );
  }

  #place(bids: Map<string, Bid>): Outcome {
    if (this.#job.spec.Gang) {
      const { partitions } = this.#candidates;
      return { partitions: bids.size === partitions.size ? partitions : new Map(), refusals: [] };
    }
    // The snapshot may have changed while the nodes answered, so the first draft is out of date.
    const { draft, job } = this.#newDraft();
    for (const id of draft.snapshot.nodeIds()) if (!bids.has(id)) draft.removeNode(id);
    return placeAmongBidders(draft, job, bids);
  }
}

/** Places partitions and conducts their auctions until no bid is outstanding. */
function placeAmongBidders(draft: Draft, job: Job, bids: Map<string, Bid>): Outcome {
  const isNew = ({ evaluationId }: Execution): boolean => evaluationId === EVALUATION_ID;
  let placement = placePartitions(draft, job, allPartitions(draft, job));
  for (;;) {
    const executions = draft.executionsOf(job.id).filter(isNew);
    const asked = executions.filter(({ state }) => state === "AskedForBid");
    if (asked.length === 0) {
      const leading = auctionsOf(draft, job).map(({ best, bids: [first] }) => best ?? first);
      const winners = [...executions.filter(isPlaced), ...leading.filter(isNew)];
      const skipped = executions.flatMap(({ nodeId, refusal }) =>
        refusal ? { nodeId, reason: refusal.reason, final: false } : [],
      );
      return { partitions: byNode(winners), refusals: [...placement.obstacles, ...skipped] };
    }
    for (const execution of asked) {
      const { type, fetchBytes } = bids.get(execution.nodeId) as Bid;
      const state = type === "held" ? "BidHeld" : "BidOffered";
      draft.updateExecution(execution, { state, fetchBytes });
    }
    conductAuctions(draft, job);
    placement = placePartitions(draft, job, placement.unplaced);
  }
}

/** Includes the partitions that would wait for a trigger or a rollout. */
function allPartitions(draft: Draft, { spec }: Job): OpenPartition[] {
  const open = { status: "open", readySteadyMs: draft.now.steadyMs } as const;
  return isPerNode(spec)
    ? draft.nodes().map(({ node }) => ({ ...open, index: 0, nodeId: node.id }))
    : Array.from({ length: spec.Count }, (_, index) => ({ ...open, index }));
}

function candidates(draft: Draft, job: Job): Outcome {
  const { ranked, obstacles } = rankNodes(draft, job, needsOf(job.spec, job.spec.Tasks[0]));
  return { partitions: new Map(ranked.map(({ node }) => [node.id, []])), refusals: obstacles };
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

function bidderRows(job: Job, bids: Map<string, Bid>, outcome: Outcome): Prospect[] {
  const refusalOf = new Map(outcome.refusals.map((each) => [each.nodeId, each]));
  const winners = [...outcome.partitions.keys()].flatMap((nodeId) => bids.get(nodeId) ?? []);
  const worstWinner = winners.sort(byBytesToFetch).at(-1);
  return [...bids].map(([NodeID, bid]): Prospect => {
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

function refusalRow({ nodeId, reason, final }: Refusal): Prospect {
  return { NodeID: nodeId, State: final ? "Never" : "NotNow", Reason: reason, Partitions: [] };
}
