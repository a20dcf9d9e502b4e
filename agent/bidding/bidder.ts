import { FAILURE_TEXT_MAX } from "../../core/base/failure.ts";
import type { Refusal } from "../../core/model/execution.ts";
import type { NodeInfo } from "../../core/model/node.ts";
import type { Answer } from "../../core/model/report.ts";
import type { Clock } from "../../core/platform/clock.ts";
import {
  type Assignment,
  DRY_RUNS_AT_ONCE_MAX,
  taskOf,
  tasksOf,
} from "../../core/protocol/messages.ts";
import type { BlobClient } from "../link/blob-client.ts";
import type { RetainedInputs } from "../runs/retained-inputs.ts";
import type { Cost, Sources } from "../sources/source.ts";
import { estimateInputs, type InputEstimate } from "./input-estimate.ts";
import { BID_STRATEGIES, type BidRequest, type BidStrategy } from "./strategies.ts";

export type BidDecision = { refusal: Refusal } | { cost: Cost; waitsBecause?: string };

export interface BidderOptions
  extends Pick<BidRequest, "engines" | "publishers" | "siteBroker" | "vault" | "policy"> {
  node: { name: string; readonly info: NodeInfo };
  sources: Sources;
  blobs: BlobClient;
  policies: readonly BidStrategy[];
  clock: Clock;
  retained?: RetainedInputs;
}

type BidContext = Pick<BidRequest, "signal" | "callback" | "isDryRun">;

/** Decides whether this node bids for an execution, and what its inputs would cost. */
export class Bidder {
  readonly #options: BidderOptions;
  #dryRuns = 0;

  constructor(options: BidderOptions) {
    this.#options = options;
  }

  decide(assignment: Assignment, context: BidContext): Promise<BidDecision> {
    return this.#ask([...BID_STRATEGIES, ...this.#options.policies], assignment, context);
  }

  /** Checks that the node can still run an execution that the policies have already accepted. */
  recheck(assignment: Assignment, signal: AbortSignal): Promise<BidDecision> {
    return this.#ask(BID_STRATEGIES, assignment, { signal });
  }

  async dryRunBid(assignment: Assignment, signal: AbortSignal): Promise<Answer> {
    if (this.#dryRuns >= DRY_RUNS_AT_ONCE_MAX)
      return {
        type: "declined",
        refusal: { reason: "is busy with other dry runs", temporary: true },
      };
    this.#dryRuns++;
    const decision = await this.decide(assignment, { signal, isDryRun: true }).finally(
      () => this.#dryRuns--,
    );
    if ("refusal" in decision) return { type: "declined", ...decision };
    const { cost, waitsBecause: reason } = decision;
    const { fetchBytes } = cost;
    return reason === undefined
      ? { type: "bid", fetchBytes }
      : { type: "held", reason, fetchBytes };
  }

  async #ask(
    strategies: readonly BidStrategy[],
    assignment: Assignment,
    { signal, callback, isDryRun }: BidContext,
  ): Promise<BidDecision> {
    const { node, sources, retained, engines, blobs, clock } = this.#options;
    const { publishers, siteBroker, vault, policy } = this.#options;
    const hasFetched = retained && (await retained.has(assignment.execution));
    let estimating: Promise<InputEstimate> | undefined;
    const estimate = (): Promise<InputEstimate> => {
      estimating ??= estimateInputs(assignment, {
        engines,
        sources,
        blobs,
        clock,
        signal,
        hasFetched,
      });
      return estimating;
    };
    const request: BidRequest = {
      engines,
      publishers,
      siteBroker,
      vault,
      policy,
      signal,
      callback,
      isDryRun,
      assignment,
      task: taskOf(assignment),
      tasks: tasksOf(assignment),
      // Inputs that are already fetched need no working source, such as Kubo.
      info: hasFetched ? { ...node.info, sources: Object.keys(sources) } : node.info,
      nodeName: node.name,
      estimate,
    };

    let waitsBecause: string | undefined;
    for (const strategy of strategies) {
      const objection = await strategy(request);
      if (objection && "reason" in objection)
        return { refusal: { ...objection, reason: objection.reason.slice(0, FAILURE_TEXT_MAX) } };
      waitsBecause = objection?.waitsBecause.slice(0, FAILURE_TEXT_MAX) ?? waitsBecause;
    }
    return { cost: await estimate(), waitsBecause };
  }
}
