import { type Backoff, backoffMs, parseDuration } from "../../core/model/duration.ts";
import { type Execution, isLive } from "../../core/model/execution.ts";
import { blameFor, type Failure } from "../../core/model/failure.ts";
import { isEndless, isPerNode, type Job, runsAtMostOnce } from "../../core/model/job.ts";
import { matchesRequired } from "../../core/model/selectors.ts";
import { groupBy, shareOf } from "../../core/model/shares.ts";
import type { Draft } from "./draft.ts";

export const SYSTEM_RETRIES_MAX = 5;
const SYSTEM_BACKOFF: Backoff = { firstMs: 1000, maxMs: 60_000 };
const RESTART_BACKOFF: Backoff = { firstMs: 1000, maxMs: 300_000 };

/** A file may appear, and access may be granted. That is worth waiting for, for what runs for ever. */
const SERVERS_MAY_RELENT = new Set(["NotFound", "AccessDenied", "RequestRefused"]);

/** A service that stayed up this long was not crashing, so its backoff starts over. */
const STABLE_RUN_MS = 60_000;

/** A share of a job's work that needs a node, from `readySteadyMs` on. */
export interface OpenPartition {
  status: "open";
  index: number;
  /** For ops and daemon jobs, the only node that will do. */
  nodeId?: string;
  readySteadyMs: number;
  previousId?: string;
}

type Standing =
  | Omit<OpenPartition, "index" | "nodeId">
  | { status: "active" | "completed" | "skipped" }
  | { status: "failed"; failure: Failure };

export type Partition = Standing & Pick<OpenPartition, "index" | "nodeId">;

/** Where each share of a job stands: `Count` of them, or one for each of its nodes. */
export function partitionsOf(draft: Draft, job: Job): Partition[] {
  const { spec } = job;
  const attempts = groupBy(draft.executionsOf(job.id), (execution) => shareOf(spec, execution));
  const standing = (share: string | number): Standing => {
    const own = (attempts.get(share) ?? []).sort((a, b) => a.sequence - b.sequence);
    if (own.some(isLive)) return { status: "active" };
    return isEndless(spec) ? restartOf(job, own) : outcomeOf(job, own);
  };
  if (!isPerNode(spec))
    return Array.from({ length: spec.Count }, (_, index) => ({ index, ...standing(index) }));
  return (job.targets ?? matchingNodes(draft, spec)).map((nodeId) => ({
    index: 0,
    nodeId,
    ...standing(nodeId),
  }));
}

export function matchingNodes(
  draft: Draft,
  { Constraints }: Pick<Job["spec"], "Constraints">,
): string[] {
  return draft
    .nodes()
    .filter(
      ({ node }) =>
        node.membership === "APPROVED" && matchesRequired(node.info.labels, Constraints),
    )
    .map(({ node }) => node.id)
    .sort();
}

function outcomeOf(job: Job, executions: Execution[]): Standing {
  if (executions.some(({ state }) => state === "Completed")) return { status: "completed" };
  const isSkipped = executions.some(({ state }) => state === "Skipped");
  const failed = executions.filter(({ failure }) => failure);
  const last = failed.at(-1);
  if (!last?.failure) {
    return isSkipped
      ? { status: "skipped" }
      : { status: "open", readySteadyMs: job.submittedSteadyMs };
  }

  const blame = blameFor(last.failure);
  const alike = failed.filter(({ failure }) => failure && blameFor(failure) === blame);
  // The task did its work, and its result waits on the node.
  const isFinal = isSkipped || last.failure.code === "UploadFailed";
  const delayMs = isFinal ? undefined : retryDelayMs(job, blame, alike.length);
  if (delayMs === undefined) return { status: "failed", failure: last.failure };
  return { status: "open", readySteadyMs: last.changedSteadyMs + delayMs, previousId: last.id };
}

/** How long to wait before the next try, if there is to be one. */
function retryDelayMs(
  { spec }: Job,
  blame: ReturnType<typeof blameFor>,
  failures: number,
): number | undefined {
  if (blame === "task" && failures <= spec.Retry.Attempts) return parseDuration(spec.Retry.Backoff);
  if (blame === "system" && failures <= SYSTEM_RETRIES_MAX && !runsAtMostOnce(spec)) {
    return backoffMs(SYSTEM_BACKOFF, failures);
  }
  return undefined;
}

/** However a service's or a daemon's task ends, it is started again, unless it can never work. */
function restartOf(job: Job, executions: Execution[]): Standing {
  const ended = executions.filter(({ state }) => state === "Completed" || state === "Failed");
  const last = ended.at(-1);
  if (!last) return { status: "open", readySteadyMs: job.submittedSteadyMs };
  if (
    last.failure &&
    blameFor(last.failure) === "request" &&
    !SERVERS_MAY_RELENT.has(last.failure.code)
  )
    return { status: "failed", failure: last.failure };

  const lastStable = ended.findLastIndex(
    (each) => each.changedSteadyMs - each.createdSteadyMs >= STABLE_RUN_MS,
  );
  const delayMs = backoffMs(RESTART_BACKOFF, ended.length - Math.max(lastStable, 0));
  return { status: "open", readySteadyMs: last.changedSteadyMs + delayMs, previousId: last.id };
}
