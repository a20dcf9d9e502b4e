import { type Backoff, backoffMs, parseDuration } from "../../core/model/duration.ts";
import { type Execution, isLive } from "../../core/model/execution.ts";
import { blameFor, type Failure } from "../../core/model/failure.ts";
import { type Job, runsAtMostOnce } from "../../core/model/job.ts";

export const SYSTEM_RETRIES_MAX = 5;
const SYSTEM_BACKOFF: Backoff = { firstMs: 1000, maxMs: 60_000 };

/** A share of a job's work that needs a node, from `readySteadyMs` on. */
export interface OpenPartition {
  status: "open";
  index: number;
  readySteadyMs: number;
  previousId?: string;
}

export type Partition =
  OpenPartition | { status: "active" | "completed" } | { status: "failed"; failure: Failure };

/** Where each of a job's `Count` partitions stands, given the executions it has had. */
export function partitionsOf(job: Job, executions: readonly Execution[]): Partition[] {
  const attempts = Array.from({ length: job.spec.Count }, (): Execution[] => []);
  for (const execution of executions) attempts[execution.partition]?.push(execution);
  return attempts.map((own, index) => statusOf(job, index, own));
}

function statusOf(job: Job, index: number, executions: Execution[]): Partition {
  if (executions.some(({ state }) => state === "Completed")) return { status: "completed" };
  if (executions.some(isLive)) return { status: "active" };

  const failed = executions
    .filter(({ failure }) => failure)
    .sort((a, b) => a.sequence - b.sequence);
  const last = failed.at(-1);
  if (!last?.failure) return { status: "open", index, readySteadyMs: job.submittedSteadyMs };

  const blame = blameFor(last.failure);
  const alike = failed.filter(({ failure }) => failure && blameFor(failure) === blame);
  const delayMs = retryDelayMs(job, blame, alike.length);
  if (delayMs === undefined) return { status: "failed", failure: last.failure };
  const readySteadyMs = last.changedSteadyMs + delayMs;
  return { status: "open", index, readySteadyMs, previousId: last.id };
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
