import type { Moment, Trigger } from "../../core/model/evaluation.ts";
import { needsOf } from "../../core/model/fit.ts";
import { isPerNode, type Job } from "../../core/model/job.ts";
import type { Answer } from "../../core/model/report.ts";
import { byBytesToFetch } from "./auction.ts";
import { type Survey, surveyNodes } from "./candidates.ts";
import { Draft, type NodeView } from "./draft.ts";
import { submitJob } from "./job-changes.ts";
import { dependsOnData, Offers } from "./offers.ts";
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

/** Places a job by the scheduler's own rules, in a draft that is never committed. */
export class DryRun {
  readonly #draft: Draft;
  readonly #job: Job;
  readonly #first: Survey;

  constructor(snapshot: Snapshot, submitted: Submitted, now: Moment) {
    this.#draft = new Draft(snapshot, "00000000", now);
    this.#job = submitJob(this.#draft, submitted);
    this.#first = this.#survey();
  }

  /** Those that only the node itself could rule out. */
  get nodesToAsk(): string[] {
    return this.#first.ranked.map(({ node }) => node.id);
  }

  /** A row for each node, those that would run it first. */
  conclude(answers: ReadonlyMap<string, Answer>): Prospect[] {
    const winners = this.#place(answers);
    const ruledOut = this.#first.obstacles.map(({ nodeId, reason, final }) =>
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
      return {
        ...row,
        State: "Standby",
        Reason: isFarther ? "has more to fetch" : "is ranked lower",
      };
    });
    const rank = ({ State }: Prospect): number => PROSPECTS.indexOf(State);
    return [...asked, ...ruledOut].sort(
      (a, b) => rank(a) - rank(b) || (a.NodeID < b.NodeID ? -1 : 1),
    );
  }

  #place(answers: ReadonlyMap<string, Answer>): { partitions: Map<string, number[]>; last?: Bid } {
    const { spec } = this.#job;
    const bidsOf = ({ ranked }: Survey): Bid[] =>
      ranked.flatMap((view) => {
        const answer = answers.get(view.node.id);
        return answer && answer.type !== "declined" ? [{ ...answer, view }] : [];
      });
    if (isPerNode(spec))
      return { partitions: new Map(bidsOf(this.#first).map(({ view }) => [view.node.id, [0]])) };

    const offers = new Offers(this.#draft, this.#job);
    const partitions = new Map<string, number[]>();
    const order = (a: Bid, b: Bid): number =>
      Number(a.type === "held") - Number(b.type === "held") ||
      (dependsOnData(this.#job) ? byBytesToFetch(a, b) : 0);
    let last: Bid | undefined;
    for (let partition = 0; partition < spec.Count; partition++) {
      const [best] = bidsOf(this.#survey()).sort(order);
      if (!best) break;
      offers.make(best.view, { partition }, false);
      partitions.set(best.view.node.id, [...(partitions.get(best.view.node.id) ?? []), partition]);
      last = best;
    }
    return { partitions, last };
  }

  #survey(): Survey {
    const { spec } = this.#job;
    return surveyNodes(this.#draft, this.#job, needsOf(spec, spec.Tasks[0]));
  }
}

function refusal(NodeID: string, Reason: string, mayPass: boolean): Prospect {
  return { NodeID, State: mayPass ? "NotNow" : "Never", Reason, Partitions: [] };
}
