import type { Moment, Trigger } from "../../core/model/evaluation.ts";
import { needsOf, whyFull } from "../../core/model/fit.ts";
import { isPerNode, type Job } from "../../core/model/job.ts";
import { addUsage } from "../../core/model/node.ts";
import type { Answer } from "../../core/model/report.ts";
import { demandOf } from "../../core/model/task.ts";
import { byBytesToFetch } from "./auction.ts";
import { type Survey, surveyNodes } from "./candidates.ts";
import { Draft, type NodeView } from "./draft.ts";
import { submitJob } from "./job-changes.ts";
import { dependsOnData } from "./offers.ts";
import type { Snapshot } from "./snapshot.ts";

export const PROSPECTS = ["Runs", "NeedsApproval", "Standby", "NotNow", "Never"] as const;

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

type Submitted = Extract<Trigger, { type: "job-submitted" }>;
type Bid = Exclude<Answer, { type: "declined" }> & { view: NodeView };

/** Filters and ranks nodes as the scheduler does, and then places a job as if they all bid at once. */
export class DryRun {
  readonly #job: Job;
  readonly #survey: Survey;

  constructor(snapshot: Snapshot, submitted: Submitted, now: Moment) {
    const { spec } = submitted;
    const draft = new Draft(snapshot, "00000000", now);
    this.#job = submitJob(draft, submitted);
    this.#survey = surveyNodes(draft, this.#job, needsOf(spec, spec.Tasks[0]));
  }

  /** Those that only the node itself could rule out. */
  get nodesToAsk(): string[] {
    return this.#survey.ranked.map(({ node }) => node.id);
  }

  /** A row for each node, those that would run it first. */
  conclude(answers: ReadonlyMap<string, Answer>): Prospect[] {
    const winners = this.#place(answers);
    const ruledOut = this.#survey.obstacles.map(({ nodeId, reason, final }) =>
      refusal(nodeId, reason, !final),
    );
    const asked = this.nodesToAsk.map((NodeID): Prospect => {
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
    if (isPerNode(spec))
      return { partitions: new Map(bids.map(({ view }) => [view.node.id, [0]])) };

    const order = (a: Bid, b: Bid): number =>
      Number(a.type === "held") - Number(b.type === "held") ||
      (dependsOnData(this.#job) ? byBytesToFetch(a, b) : 0);
    const demand = demandOf(spec.Tasks[0]);
    const partitions = new Map<string, number[]>();
    const queue = bids.sort(order);
    let last: Bid | undefined;
    for (let partition = 0; partition < spec.Count; partition++) {
      const bid = queue.shift();
      if (!bid) break;
      const { node, usage } = bid.view;
      partitions.set(node.id, [...(partitions.get(node.id) ?? []), partition]);
      last = bid;
      const view = { ...bid.view, usage: addUsage(usage, demand, 1) };
      if (spec.Type === "service" || whyFull(demand, node.info, view.usage)) continue;
      queue.splice(queue.findLastIndex((other) => order(other, bid) === 0) + 1, 0, {
        ...bid,
        view,
      });
    }
    return { partitions, last };
  }
}

function refusal(NodeID: string, Reason: string, mayPass: boolean): Prospect {
  return { NodeID, State: mayPass ? "NotNow" : "Never", Reason, Partitions: [] };
}
