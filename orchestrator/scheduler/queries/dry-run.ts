import { groupBy } from "../../../core/base/group-by.ts";
import { needsOf, reservationOf, whyFull } from "../../../core/model/fit.ts";
import { roleAt } from "../../../core/model/gang.ts";
import type { Job } from "../../../core/model/job.ts";
import { isPerNode } from "../../../core/model/job-spec.ts";
import { addUsage, PROSPECTS } from "../../../core/model/node.ts";
import type { Answer } from "../../../core/model/report.ts";
import type { Task } from "../../../core/model/task/task.ts";
import { type NodeRanking, rankNodes } from "../feasibility/filter-and-rank.ts";
import { countWithinQuota } from "../feasibility/quota.ts";
import { NEVER } from "../job/deadlines.ts";
import { submitJob } from "../job/lifecycle.ts";
import { byBytesToFetch } from "../placement/auction.ts";
import { dependsOnData } from "../placement/offers.ts";
import { Draft, type NodeView } from "../plan/draft.ts";
import type { Cause, Moment } from "../plan/evaluation.ts";
import type { Snapshot } from "../plan/snapshot.ts";
import { placeGang, whyUnplaced } from "../sharing/gang-placement.ts";

/** What would become of a job on one node. */
export interface Prospect {
  NodeID: string;
  State: (typeof PROSPECTS)[number];
  /** Reads on from the node's name. */
  Reason: string;
  Partitions: number[];
  /** Absent if the node did not bid, or could not tell. */
  FetchBytes?: number;
}

type Submitted = Extract<Cause, { type: "job-submitted" }>;
type Bid = Exclude<Answer, { type: "declined" }> & { view: NodeView };

/** Filters and ranks nodes as the scheduler does, and then places a job as if they all bid at once. */
export class DryRun {
  readonly #job: Job;
  readonly #survey: Pick<NodeRanking, "ranked" | "obstacles">;
  readonly #countWithinQuota: number;
  /** For a gang, the partitions on each of its nodes. */
  readonly #seats: Map<string, number[]> | undefined;

  constructor(snapshot: Snapshot, submitted: Submitted, now: Moment) {
    const { spec } = submitted;
    const draft = new Draft(snapshot, "00000000", now);
    this.#job = submitJob(draft, submitted);
    const needs = needsOf(spec, spec.Tasks[0]);
    this.#countWithinQuota = countWithinQuota(draft, this.#job, needs.resources, spec.Count);
    const gang = spec.Gang && surveyGang(draft, this.#job);
    this.#survey = gang ?? rankNodes(draft, this.#job, needs);
    this.#seats = gang?.seats;
  }

  /** Those that only the node itself could rule out, by the task to ask them about. */
  get nodesToAsk(): Map<Task, string[]> {
    const nodeIds = this.#survey.ranked.map(({ node }) => node.id);
    return groupBy(nodeIds, (id) => roleAt(this.#job.spec, this.#seats?.get(id)?.[0] ?? 0).task);
  }

  /** A row for each node, those that would run it first. */
  conclude(answers: ReadonlyMap<string, Answer>): Prospect[] {
    const winners = this.#place(answers);
    const ruledOut = this.#survey.obstacles.map(({ nodeId, reason, final }) =>
      refusal(nodeId, reason, !final),
    );
    const asked = this.#survey.ranked.map(({ node: { id: NodeID } }): Prospect => {
      const answer = answers.get(NodeID);
      if (!answer) return refusal(NodeID, "did not answer in time", true);
      if (answer.type === "declined")
        return refusal(NodeID, answer.refusal.reason, answer.refusal.temporary);
      const row = {
        NodeID,
        Partitions: winners.partitions.get(NodeID) ?? [],
        FetchBytes: answer.fetchBytes,
      };
      if (answer.type === "held") {
        const State = row.Partitions.length > 0 ? "NeedsApproval" : "Standby";
        return { ...row, State, Reason: `would hold its bid: ${answer.reason}` };
      }
      if (row.Partitions.length > 0) return { ...row, State: "Runs", Reason: "" };
      const isFarther =
        winners.last && dependsOnData(this.#job) && byBytesToFetch(answer, winners.last) > 0;
      const farther =
        answer.fetchBytes === undefined
          ? "can't tell how much it would fetch"
          : "has more to fetch";
      return {
        ...row,
        State: "Standby",
        Reason: isFarther ? farther : "is ranked lower",
      };
    });
    const rank = ({ State }: Prospect): number => PROSPECTS.indexOf(State);
    return [...asked, ...ruledOut].sort(
      (a, b) => rank(a) - rank(b) || (a.NodeID < b.NodeID ? -1 : 1),
    );
  }

  /** The nearest nodes first, and equally near ones in turn, as long as they have room. */
  #place(answers: ReadonlyMap<string, Answer>): { partitions: Map<string, number[]>; last?: Bid } {
    const { spec } = this.#job;
    const bids = this.#survey.ranked.flatMap((view): Bid[] => {
      const answer = answers.get(view.node.id);
      return answer && answer.type !== "declined" ? [{ ...answer, view }] : [];
    });
    if (this.#seats)
      return { partitions: bids.length === this.#seats.size ? this.#seats : new Map() };
    if (isPerNode(spec))
      return { partitions: new Map(bids.map(({ view }) => [view.node.id, [0]])) };

    const order = (a: Bid, b: Bid): number =>
      Number(a.type === "held") - Number(b.type === "held") ||
      (dependsOnData(this.#job) ? byBytesToFetch(a, b) : 0);
    const demand = reservationOf(spec);
    const partitions = new Map<string, number[]>();
    const queue = bids.sort(order);
    let last: Bid | undefined;
    for (let partition = 0; partition < this.#countWithinQuota; partition++) {
      const bid = queue.shift();
      if (!bid) break;
      const { node, usage } = bid.view;
      partitions.set(node.id, [...(partitions.get(node.id) ?? []), partition]);
      last = bid;
      const view = { ...bid.view, usage: addUsage(usage, demand, 1) };
      if (spec.Type === "service" || whyFull(demand, node.info, view.usage)) continue;
      queue.splice(
        spec.Placement === "pack" ? 0 : queue.findLastIndex((other) => order(other, bid) === 0) + 1,
        0,
        {
          ...bid,
          view,
        },
      );
    }
    return { partitions, last };
  }
}

/** Only the nodes that it would be seated on are asked. */
function surveyGang(
  draft: Draft,
  job: Job,
): Pick<NodeRanking, "ranked" | "obstacles"> & { seats: Map<string, number[]> } {
  const { placement, surveys } = placeGang(draft, job);
  const allocations = new Map(
    [...groupBy(placement?.allocations ?? [], ({ nodeId }) => nodeId)].map(([nodeId, own]) => [
      nodeId,
      own.map(({ partition }) => partition).sort((a, b) => a - b),
    ]),
  );
  const able = new Set(
    [...surveys.values()].flatMap(({ ranked }) => ranked.map(({ node }) => node.id)),
  );
  const known = new Map(
    [...surveys.values()].flatMap(({ obstacles }) => obstacles.map((each) => [each.nodeId, each])),
  );
  const spare = placement
    ? { reason: "is not needed", final: false }
    : { reason: "has room, but not the whole gang", final: whyUnplaced(draft, job, surveys).final };
  const views = draft.nodes();
  const obstacles = views
    .map(({ node }) => node.id)
    .filter((id) => !allocations.has(id))
    .map(
      (nodeId) =>
        (!able.has(nodeId) && known.get(nodeId)) || { ...spare, nodeId, untilSteadyMs: NEVER },
    );
  return {
    seats: allocations,
    ranked: views.filter(({ node }) => allocations.has(node.id)),
    obstacles,
  };
}

function refusal(NodeID: string, Reason: string, isRetryable: boolean): Prospect {
  return { NodeID, State: isRetryable ? "NotNow" : "Never", Reason, Partitions: [] };
}
