import type { Failure } from "../../../core/base/failure.ts";
import type { Execution } from "../../../core/model/execution.ts";
import type { Needs } from "../../../core/model/fit.ts";
import type { Job } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isPerNode } from "../../../core/model/job-spec.ts";
import type { NodeInfo } from "../../../core/model/node.ts";
import type { Report } from "../../../core/model/report.ts";
import { whyLacksFeatures } from "../../../core/model/wasm/features.ts";
import type { Draft } from "../plan/draft.ts";

/** How an agent that advertises no features fails a module that needs a feature it lacks. */
const MAY_LACK_FEATURE = /is not valid WebAssembly|uses more than one memory|typed references/;

const NOT_ADVERTISED = "may lack a Wasm feature of the module (its agent is too old to say)";

/**
 * Only a node sees the features of a module that it fetches, so a run may fail for a missing one. That
 * becomes a refusal: nothing has run, so the job uses no retry, and may move even if it runs at most once.
 */
export function declineForFeatures(
  draft: Draft,
  execution: Execution,
  { run, outcome: { failure } }: Extract<Report, { type: "finished" }>,
): Partial<Execution> | undefined {
  const job = draft.liveJob(execution.jobId);
  const node = draft.node(execution.nodeId)?.node;
  if (!failure || !job || !node || execution.firedBy || traitsOf(job.spec).isAllOrNothing)
    return undefined;
  // A rollout must see the failure, so that it goes back to the version that works.
  if (execution.update && (job.rollout || execution.update.fallbackVersion !== undefined))
    return undefined;
  const reason = node.info.wasm
    ? whyLacksFeatures(failure.wasmFeatures ?? [], node.info.wasm)
    : whyAnotherMayRunIt(draft, job, failure);
  if (reason === undefined) return undefined;
  return {
    state: "Declined",
    run,
    refusal: { reason, temporary: false, cause: failure },
    nodeRevision: node.infoRevision,
    message: `${node.id} declined: ${reason}`,
  };
}

function whyAnotherMayRunIt(
  draft: Draft,
  job: Job,
  { type, message }: Failure,
): string | undefined {
  if (type !== "InvalidRequest" || !MAY_LACK_FEATURE.test(message) || isPerNode(job.spec))
    return undefined;
  const hasNewerAgent = draft.snapshot
    .nodeIds()
    .some((id) => draft.nodeRecord(id)?.info.wasm && draft.snapshot.presence(id).connected);
  return hasNewerAgent ? `could not load the module: ${message}` : undefined;
}

/** Returns a check of a node against the features that these executions found their modules to need. */
export function learnedFeatureCheck(
  executions: readonly Execution[],
  { hostPaths }: Needs,
): (info: NodeInfo) => string | undefined {
  // A module in a host path may differ from node to node.
  const causes =
    hostPaths === "none"
      ? executions.flatMap(({ refusal, failure }) => refusal?.cause ?? failure ?? [])
      : [];
  const features = [...new Set(causes.flatMap(({ wasmFeatures = [] }) => wasmFeatures))];
  const needsAdvertised = executions.some(({ refusal }) =>
    MAY_LACK_FEATURE.test(refusal?.cause?.message ?? ""),
  );
  return ({ wasm }) =>
    !wasm && needsAdvertised ? NOT_ADVERTISED : whyLacksFeatures(features, wasm);
}
