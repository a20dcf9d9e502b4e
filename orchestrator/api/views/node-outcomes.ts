import type { NodeOutcome, OutcomeGroup } from "../../../core/api/replies/index.ts";
import { groupBy } from "../../../core/base/group-by.ts";
import { awaitsApproval, type Execution, isLive, isPlaced } from "../../../core/model/execution.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { runTraitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning, isPerNode } from "../../../core/model/job-spec.ts";

const NODES_NAMED_MAX = 5;
const REASONS_PER_STATE_MAX = 5;

const PARTS_WORST_FIRST = [
  "Failed",
  "Offline",
  "Running",
  "Waiting",
  "Failed earlier",
  "Stopped",
  "Completed",
];

type Status = Pick<NodeOutcome, "State" | "Reason">;

/** One row for each node. `waiting` maps each node that the job still waits for to the reason. */
export function nodeOutcomes(
  job: Job,
  executions: Execution[],
  isConnected: (nodeId: string) => boolean,
  waiting: ReadonlyMap<string, string> = new Map(),
): NodeOutcome[] {
  const placements = executions.filter(({ firedBy }) => !firedBy);
  const byNode = groupBy(placements, ({ nodeId }) => nodeId);
  const { isPartitioned } = runTraitsOf(job.spec);
  const byPartition = groupBy(isPartitioned ? placements : [], ({ partition }) => partition);
  const decisive = new Set([...byPartition.values()].map((own) => decisiveOf(job, own)));
  const nodeIds = new Set([...(job.targets ?? []), ...waiting.keys(), ...byNode.keys()]);
  return [...nodeIds].sort().map((NodeID) => {
    const own = byNode.get(NodeID) ?? [];
    const status = (execution: Execution | undefined): Status =>
      execution && isPlaced(execution) && !isConnected(NodeID)
        ? { State: "Offline", Reason: "is disconnected, and may or may not still run it" }
        : statusOf(job, execution, waiting.get(NodeID));
    const tried = isPartitioned ? own.filter((each) => isLive(each) || wasTried(each)) : [];
    const parts = [...groupBy(tried, ({ partition }) => partition).values()].flatMap((attempts) => {
      const execution = decisiveOf(job, attempts);
      if (!execution) return [];
      const isPast = !isLive(execution) && !decisive.has(execution);
      return { ...status(execution), execution, isPast };
    });
    const worst = parts.length > 1 ? worstOf(parts) : undefined;
    const execution = worst?.execution ?? decisiveOf(job, own);
    const { State, Reason } = worst ?? status(execution);
    const endpoints = execution && isLive(execution) ? execution.endpoints : undefined;
    return {
      NodeID,
      ExecutionID: execution?.id,
      ExitCode: execution?.output?.exitCode,
      State,
      Reason,
      Addresses: endpoints?.flatMap(({ addresses }) => addresses),
    };
  });
}

function wasTried({ run, failure }: Execution): boolean {
  return run > 0 || failure !== undefined;
}

/** Picks the attempt that determines the state, among several attempts at the same work. */
function decisiveOf({ spec }: Job, attempts: Execution[]): Execution | undefined {
  // A lost node's result may have come after the execution that was to replace it.
  const result =
    isLongRunning(spec) || runTraitsOf(spec).isAllOrNothing
      ? undefined
      : attempts.find(({ state }) => state === "Completed");
  return result ?? attempts.findLast(isLive) ?? attempts.findLast(wasTried) ?? attempts.at(-1);
}

/** The state of one partition on one node. */
interface Part extends Status {
  execution: Execution;
  /** Another node has since taken the partition. */
  isPast: boolean;
}

/** A node with several partitions has the state of the one that most needs attention. */
function worstOf(parts: Part[]): Part {
  const rank = ({ State, isPast }: Part): number => {
    const at = PARTS_WORST_FIRST.indexOf(isPast ? `${State} earlier` : State);
    return at < 0 ? PARTS_WORST_FIRST.length : at;
  };
  const worst = parts.reduce((a, b) => (rank(b) < rank(a) ? b : a));
  const failed = parts.filter(({ State }) => State === "Failed").length;
  if (failed === 0) return worst;
  const count = `${failed} of its ${parts.length} partitions failed`;
  const summary =
    worst.isPast || worst.State !== "Failed" ? `${count}, and went to other nodes` : count;
  return { ...worst, Reason: [summary, worst.Reason].filter(Boolean).join(". ") };
}

function statusOf(job: Job, latest: Execution | undefined, obstacle: string | undefined): Status {
  if (latest && awaitsApproval(latest))
    return { State: "Waiting", Reason: "holds its bid for approval" };
  if (latest?.state === "AskedForBid") return { State: "Waiting", Reason: "has not answered yet" };
  if (latest && isLive(latest)) return { State: "Running", Reason: latest.warning ?? "" };
  if (obstacle !== undefined) {
    const lastTry = latest?.failure ? `. Its last try failed: ${latest.failure.message}` : "";
    return { State: "Waiting", Reason: obstacle + lastTry };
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

/** Groups nodes by state, in the given order, and then by reason, with the commonest reason first. */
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
