import { FAILURE_TEXT_MAX } from "../../core/base/failure.ts";
import type { Refusal } from "../../core/model/execution.ts";
import type { NodeInfo } from "../../core/model/node.ts";
import type { Answer } from "../../core/model/report.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { type Assignment, DRY_RUNS_AT_ONCE_MAX, taskOf } from "../../core/protocol/messages.ts";
import type { Engines } from "../engines/engine.ts";
import type { Publishers } from "../publishers/publisher.ts";
import type { RetainedInputs } from "../runs/retained-inputs.ts";
import type { Cost, Sources } from "../sources/source.ts";
import { estimateInputs, type InputEstimate } from "./input-estimate.ts";
import { BID_STRATEGIES, type BidRequest, type BidStrategy } from "./strategies.ts";

export type BidDecision = { refusal: Refusal } | { cost: Cost; waitsBecause?: string };

export interface BidderOptions {
  node: { name: string; readonly info: NodeInfo };
  siteBroker?: BidRequest["siteBroker"];
  vault?: BidRequest["vault"];
  engines: Engines;
  sources: Sources;
  publishers: Publishers;
  policies: readonly BidStrategy[];
  clock: Clock;
  retained?: RetainedInputs;
}

type Circumstances = Pick<BidRequest, "signal" | "callback" | "isDryRun">;

/** Decides whether this node wants an execution, and what having it would cost. */
export class Bidder {
  readonly #options: BidderOptions;
  #dryRuns = 0;

  constructor(options: BidderOptions) {
    this.#options = options;
  }

  /** Asks the strategies, and then the owner's policies. */
  consider(assignment: Assignment, circumstances: Circumstances): Promise<BidDecision> {
    return this.#ask([...BID_STRATEGIES, ...this.#options.policies], assignment, circumstances);
  }

  /** For an execution that the owner has let through: can the node still run it? */
  reconsider(assignment: Assignment, signal: AbortSignal): Promise<BidDecision> {
    return this.#ask(BID_STRATEGIES, assignment, { signal });
  }

  /** What the node would answer, for a dry run. */
  async dryRunBid(assignment: Assignment, signal: AbortSignal): Promise<Answer> {
    if (this.#dryRuns >= DRY_RUNS_AT_ONCE_MAX)
      return {
        type: "declined",
        refusal: { reason: "is busy with other dry runs", temporary: true },
      };
    this.#dryRuns++;
    const verdict = await this.consider(assignment, { signal, isDryRun: true }).finally(
      () => this.#dryRuns--,
    );
    if ("refusal" in verdict) return { type: "declined", ...verdict };
    const { cost, waitsBecause: reason } = verdict;
    const { fetchBytes } = cost;
    return reason === undefined
      ? { type: "bid", fetchBytes }
      : { type: "held", reason, fetchBytes };
  }

  async #ask(
    strategies: readonly BidStrategy[],
    assignment: Assignment,
    circumstances: Circumstances,
  ): Promise<BidDecision> {
    const { node, engines, sources, publishers, retained, siteBroker, vault } = this.#options;
    const hasFetched = retained && (await retained.has(assignment.execution));
    let surveying: Promise<InputEstimate> | undefined;
    const survey = (): Promise<InputEstimate> => {
      surveying ??= estimateInputs(assignment, { ...this.#options, ...circumstances, hasFetched });
      return surveying;
    };
    const task = taskOf(assignment);
    const request = {
      ...circumstances,
      assignment,
      task,
      // What is here already needs no Kubo.
      info: hasFetched ? { ...node.info, sources: Object.keys(sources) } : node.info,
      engines,
      publishers,
      nodeName: node.name,
      siteBroker,
      vault,
      survey,
    };

    let waitsBecause: string | undefined;
    for (const strategy of strategies) {
      const objection = await strategy(request);
      if (objection && "reason" in objection)
        return { refusal: { ...objection, reason: objection.reason.slice(0, FAILURE_TEXT_MAX) } };
      waitsBecause = objection?.waitsBecause.slice(0, FAILURE_TEXT_MAX) ?? waitsBecause;
    }
    return { cost: await survey(), waitsBecause };
  }
}
