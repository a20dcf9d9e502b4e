import { awaitsApproval, type Execution, isLive } from "../../core/model/execution.ts";
import { groupBy } from "../../core/model/group-by.ts";
import { hasEnded, type Job } from "../../core/model/job.ts";
import { isPerNode } from "../../core/model/job-spec.ts";
import type { NodeOutcome, OutcomeGroup } from "./replies/index.ts";

const NODES_NAMED_MAX = 5;
const REASONS_PER_STATE_MAX = 5;

/** One row for each node. `waiting` has the nodes that the job still wants, each with its obstacle. */
export function nodeOutcomes(
  job: Job,
  executions: Execution[],
  waiting: ReadonlyMap<string, string> = new Map(),
): NodeOutcome[] {
  const byNode = groupBy(
    executions.filter(({ firedBy }) => !firedBy),
    ({ nodeId }) => nodeId,
  );
  const nodeIds = new Set([...(job.targets ?? []), ...waiting.keys(), ...byNode.keys()]);
  return [...nodeIds].sort().map((NodeID) => {
    const own = byNode.get(NodeID) ?? [];
    // A lost node's result may have come after the execution that was to replace it.
    const result =
      job.spec.Type === "ops" ? own.find(({ state }) => state === "Completed") : undefined;
    const latest =
      result ??
      own.findLast(isLive) ??
      own.findLast(({ run, failure }) => run > 0 || failure) ??
      own.at(-1);
    const row = { NodeID, ExecutionID: latest?.id, ExitCode: latest?.output?.exitCode };
    return { ...row, ...standingOf(job, latest, waiting.get(NodeID)) };
  });
}

function standingOf(
  job: Job,
  latest: Execution | undefined,
  obstacle: string | undefined,
): Pick<NodeOutcome, "State" | "Reason"> {
  if (latest && awaitsApproval(latest))
    return { State: "Waiting", Reason: "holds its bid for approval" };
  if (latest?.state === "AskedForBid") return { State: "Waiting", Reason: "has not answered yet" };
  if (latest && isLive(latest)) return { State: "Running", Reason: latest.warning ?? "" };
  if (obstacle !== undefined) {
    return {
      State: "Waiting",
      Reason: latest?.failure
        ? `${obstacle}. Its last try failed: ${latest.failure.message}`
        : obstacle,
    };
  }
  if (latest?.failure) return { State: "Failed", Reason: latest.failure.message };
  if (latest?.state === "Completed") return { State: "Completed", Reason: "" };
  // A job that any node may run does not wait for the one that declined, or that lost the bidding.
  if (latest?.refusal && !(latest.refusal.temporary && isPerNode(job.spec)))
    return { State: "Skipped", Reason: latest.refusal.reason };
  if (latest?.state === "BidRejected" && !isPerNode(job.spec) && job.state !== "Stopped")
    return { State: "Skipped", Reason: "was not chosen" };
  return { State: "Stopped", Reason: hasEnded(job.state) ? "" : (latest?.message ?? "") };
}

/** A few lines however many nodes there are: the states in order, and the commonest reasons first. */
export function summarise<State extends string>(
  outcomes: { NodeID: string; State: State; Reason: string }[],
  order: readonly State[],
): OutcomeGroup<State>[] {
  const byState = groupBy(outcomes, ({ State }) => State);
  return order.flatMap((State) => {
    const groups = [...groupBy(byState.get(State) ?? [], ({ Reason }) => Reason)].sort(
      ([, a], [, b]) => b.length - a.length,
    );
    const rare = groups.splice(REASONS_PER_STATE_MAX).flatMap(([, rows]) => rows);
    if (rare.length > 0) groups.push(["for other reasons", rare]);
    return groups.map(([Reason, rows]) => ({
      State,
      Reason,
      Count: rows.length,
      NodeIDs: rows.slice(0, NODES_NAMED_MAX).map(({ NodeID }) => NodeID),
    }));
  });
}
