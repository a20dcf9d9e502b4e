import type { Cause } from "../../core/model/evaluation.ts";
import { type Execution, isKept, isLive, isPlaced } from "../../core/model/execution.ts";
import { isEndless } from "../../core/model/job-spec.ts";
import type { Report } from "../../core/model/report.ts";
import { formatBytes } from "../../core/model/resources.ts";
import { shareOf } from "../../core/model/shares.ts";
import type { Draft } from "./draft.ts";
import { declining } from "./held-bids.ts";
import { cancelExecutions } from "./job-changes.ts";
import { preemptedMessage } from "./preemption.ts";
import { retirePredecessors } from "./replacement.ts";
import { isRoutine } from "./routine.ts";
import { adoptSuccessor, expectSuccessor, recordFiring } from "./successors.ts";

/** Takes in a node's reports, and names the jobs that they touch. */
export function applyReports(
  draft: Draft,
  { nodeId, reports, acked, ended }: Extract<Cause, { type: "node-reported" }>,
): string[] {
  const node = draft.node(nodeId)?.node;
  if (!node) return [];
  draft.putNode({ ...node, reportsAcked: acked });

  return reports.flatMap((report) => {
    const execution =
      draft.execution(report.jobId, report.executionId) ??
      ended.find(({ id }) => id === report.executionId);
    if (execution?.nodeId !== nodeId) return [];
    if (report.type === "restarted") {
      adoptSuccessor(draft, execution, report.asVersion);
      return [execution.jobId];
    }
    if (report.type === "fired") {
      recordFiring(draft, execution, report.slotMs);
      return [];
    }
    const change = isLive(execution)
      ? progress(draft, execution, report)
      : epilogue(draft, execution, report);
    if (change) draft.updateExecution(execution, change);
    if (execution.firedBy) return [];
    if (change && report.type === "started") retirePredecessors(draft, execution);
    const hasEnded = report.type === "finished" && report.outcome.failure?.code !== "Preempted";
    if (hasEnded && isPlaced(execution) && change)
      expectSuccessor(draft, { ...execution, ...change });
    return change?.state && !isRoutine(draft, execution, report) ? [execution.jobId] : [];
  });
}

/** What a report changes. One that does not fit the execution's state changes nothing. */
function progress(
  draft: Draft,
  execution: Execution,
  report: Exclude<Report, { type: "restarted" | "fired" }>,
): Partial<Execution> | undefined {
  const { state, nodeId } = execution;
  if (report.type === "unreadable") return undefined;
  if (report.type === "bid") {
    if (state !== "AskedForBid" && state !== "BidHeld") return undefined;
    const { fetchBytes } = report;
    const cost = fetchBytes ? `, with ${formatBytes(fetchBytes)} to fetch` : "";
    const isApproved = state === "BidHeld" || execution.isApproved;
    return { state: "BidOffered", fetchBytes, isApproved, message: `${nodeId} bid${cost}` };
  }
  if (report.type === "held") {
    const message = `${nodeId} holds its bid: ${report.reason}`;
    return state === "AskedForBid" ? { state: "BidHeld", message } : undefined;
  }
  if (report.type === "declined") {
    return execution.run > 0 ? undefined : declining(draft, execution, report.refusal);
  }
  const { run } = report;
  if (!isPlaced(execution) || run < execution.run) return undefined;
  switch (report.type) {
    case "started": {
      const again = run > 1 ? ` again, after a restart (run ${run})` : "";
      const update = execution.update && {
        ...execution.update,
        fallbackVersion: report.fallbackVersion,
      };
      return {
        state: "Running",
        run,
        update,
        warning: undefined,
        message: `Running on ${nodeId}${again}`,
      };
    }
    case "healthy":
      return draft.liveJob(execution.jobId)?.spec.Gang
        ? { isHealthy: true }
        : { state, run, isHealthy: true, message: `Running on ${nodeId}, and healthy` };
    case "idle":
    case "failing":
      return undefined;
    case "publishing":
      return {
        state: "Publishing",
        run,
        warning: undefined,
        message: "Uploading its logs and results",
      };
    case "notice":
      return {
        state,
        run,
        message: report.message,
        ...(report.isWarning && { warning: report.message }),
      };
    case "listening": {
      const { endpoints } = report;
      const where = endpoints.map(({ name, addresses }) => `${name} at ${addresses.join(" and ")}`);
      return { state, run, endpoints, message: `Running on ${nodeId}, with ${where.join(", ")}` };
    }
    case "finished":
      return ending(execution, report);
  }
}

function ending(
  execution: Execution,
  { run, outcome }: Extract<Report, { type: "finished" }>,
): Partial<Execution> {
  const { failure } = outcome;
  // Whatever ends a task that was told to leave, it is not held against its job.
  if (failure && execution.eviction)
    return {
      ...outcome,
      failure: undefined,
      state: "Cancelled",
      run,
      isOver: true,
      message: preemptedMessage(execution),
    };
  const message = failure?.message ?? `Completed on ${execution.nodeId}`;
  return { ...outcome, failure, state: failure ? "Failed" : "Completed", run, message };
}

/**
 * The end of an execution that was cancelled or given up on. The first result wins: a lost node that
 * brings one before its replacement does is counted after all. Any other gains only its output.
 */
function epilogue(
  draft: Draft,
  execution: Execution,
  report: Report,
): Partial<Execution> | undefined {
  // The node will not put its successor on trial again.
  if (report.type === "healthy" && execution.update) return { isHealthy: true };
  const wasPlaced = execution.state === "Cancelled" || execution.state === "Failed";
  if (report.type !== "finished" || !wasPlaced || execution.output) return undefined;

  const { jobId, jobVersion, nodeId } = execution;
  const { output, inputs, receipt, published } = report.outcome;
  // Unless someone can ask for a kept result, it would stay on the node for ever.
  const outputOnly = {
    run: report.run,
    isOver: true,
    output,
    inputs,
    receipt,
    ...(isKept(report.outcome) && { published }),
  };
  const job = draft.liveJob(jobId);
  if (report.outcome.failure || job?.version !== jobVersion || isEndless(job.spec) || job.spec.Gang)
    return outputOnly;
  const share = shareOf(job.spec, execution);
  const attempts = draft.executionsOf(jobId).filter((other) => shareOf(job.spec, other) === share);
  if (attempts.some(({ state }) => state === "Completed")) return outputOnly;
  cancelExecutions(draft, attempts, `${nodeId} came back with the result`);
  return ending(execution, report);
}
