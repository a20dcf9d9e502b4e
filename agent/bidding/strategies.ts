import type { Refusal } from "../../core/model/execution.ts";
import { FAILURE_TEXT_MAX } from "../../core/model/failure.ts";
import { needsOf, whyUnfit } from "../../core/model/fit.ts";
import type { JobSpec } from "../../core/model/job.ts";
import type { NodeInfo } from "../../core/model/node.ts";
import { sourcesOf, type Task } from "../../core/model/task.ts";
import type { Sources } from "../sources/source.ts";

export interface BidRequest {
  spec: JobSpec;
  task: Task;
  info: NodeInfo;
  sources: Sources;
}

/** Answers with a refusal, or with nothing to leave it to the next strategy. */
export type BidStrategy = (
  request: BidRequest,
) => Refusal | undefined | Promise<Refusal | undefined>;

/** The orchestrator has checked this too, but perhaps against what the node offered before. */
const fitsThisNode: BidStrategy = ({ spec, task, info }) => {
  const reason = whyUnfit(needsOf(spec, task), info);
  return reason === undefined ? undefined : { reason, temporary: false };
};

const inputsAreWithinReach: BidStrategy = async ({ task, sources }) => {
  for (const { Type, Params } of sourcesOf(task)) {
    const reason = await sources[Type]?.whyNot?.(Params);
    if (reason !== undefined) return { reason, temporary: false };
  }
  return undefined;
};

/** Free room is not among them: the ledger checks it last, in the same step as it reserves. */
export const BID_STRATEGIES: readonly BidStrategy[] = [fitsThisNode, inputsAreWithinReach];

export async function firstRefusal(
  strategies: readonly BidStrategy[],
  request: BidRequest,
): Promise<Refusal | undefined> {
  for (const strategy of strategies) {
    const refusal = await strategy(request);
    if (refusal) return { ...refusal, reason: refusal.reason.slice(0, FAILURE_TEXT_MAX) };
  }
  return undefined;
}
