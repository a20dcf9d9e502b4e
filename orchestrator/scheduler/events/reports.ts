import { formatBytes } from "../../../core/base/units.ts";
import { type Execution, isLive, isPlaced } from "../../../core/model/execution.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning } from "../../../core/model/job-spec.ts";
import type { Report } from "../../../core/model/report.ts";
import { isUpToDate, jobAt } from "../../../core/model/rollout.ts";
import { slotOf } from "../../../core/model/slots.ts";
import { describeImage } from "../../../core/model/task/image.ts";
import { declineForFeatures } from "../feasibility/missing-features.ts";
import { cancelExecutions } from "../job/lifecycle.ts";
import { declining } from "../placement/held-bids.ts";
import type { Draft } from "../plan/draft.ts";
import type { Cause } from "../plan/evaluation.ts";
import { adoptSuccessor, expectSuccessor, recordFiring } from "../rollout/local-restarts.ts";
import { rolloutOf } from "../rollout/monitoring.ts";
import { retirePredecessors } from "../rollout/replacement.ts";
import { baselineOf } from "../rollout/trigger-stats.ts";
import { preemptedMessage } from "../sharing/preemption.ts";
import { isRoutine } from "./ignorable-reports.ts";
import { withNetworkHint } from "./network-hint.ts";
import { noteResolvedTag } from "./resolved-tags.ts";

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
      : applyLateReport(draft, execution, report);
    if (change) draft.updateExecution(execution, change);
    if (execution.firedBy) return change ? noteRun(draft, execution, change) : [];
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
        : { state, run, ...health(draft, execution, report) };
    case "idle":
      return { state, run, awaitsRun: true, message: `Running on ${nodeId}, with no run yet` };
    case "failing": {
      const job = draft.liveJob(execution.jobId);
      const isJudged = job && rolloutOf(job) && isUpToDate(job, execution);
      return isJudged ? { state, run, failingBecause: report.message } : undefined;
    }
    case "publishing":
      return {
        state: "Publishing",
        run,
        warning: undefined,
        message: "Uploading its logs and results",
      };
    case "notice":
      if (report.image) {
        const { image } = report;
        noteResolvedTag(draft, execution, image);
        return { state, run, image, message: `Running on ${nodeId}, from ${describeImage(image)}` };
      }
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
      return (
        declineForFeatures(draft, execution, report) ??
        ending(execution, { ...report, outcome: withNetworkHint(draft, execution, report.outcome) })
      );
  }
}

/** An older agent calls a triggered version healthy without having seen a run succeed. */
function health(
  draft: Draft,
  { jobId, jobVersion, nodeId }: Execution,
  { hasRun }: Extract<Report, { type: "healthy" }>,
): Partial<Execution> {
  const live = draft.liveJob(jobId);
  const job = live && jobAt(live, jobVersion);
  if (!job?.spec.Trigger || hasRun)
    return { isHealthy: true, awaitsRun: undefined, message: `Running on ${nodeId}, and healthy` };
  return {
    isHealthy: true,
    awaitsRun: true,
    tallyBaseline: baselineOf(draft, job, nodeId),
    message: `Running on ${nodeId}, with no failed run`,
  };
}

/** Records on a trigger's execution what one of its stored runs shows. Names the job if it must be looked at. */
function noteRun(draft: Draft, run: Execution, change: Partial<Execution>): string[] {
  const armed = draft.execution(run.jobId, run.firedBy ?? "");
  if (!armed || !change.output) return [];
  // Ended runs are not held in memory, so the job's warnings read this from the trigger's execution.
  const { fileWarnings } = change;
  // An older agent does not say that a run has succeeded.
  const isProof = change.state === "Completed" && armed.awaitsRun && armed.tallyBaseline;
  if (isProof || armed.fileWarnings !== fileWarnings)
    draft.updateExecution(armed, { fileWarnings, ...(isProof && { awaitsRun: undefined }) });
  return isProof ? [run.jobId] : [];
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
  const message =
    failure?.message ??
    [`Completed on ${execution.nodeId}`, outcome.fileWarnings].filter(Boolean).join(". ");
  return { ...outcome, failure, state: failure ? "Failed" : "Completed", run, message };
}

/**
 * The end of an execution that was cancelled or given up on. The first result wins: a lost node that
 * brings one before its replacement does is counted after all. Any other gains only its output.
 */
function applyLateReport(
  draft: Draft,
  execution: Execution,
  report: Report,
): Partial<Execution> | undefined {
  // The node will not put its successor on trial again.
  if (report.type === "healthy" && execution.update)
    return { ...health(draft, execution, report), message: execution.message };
  const wasPlaced = execution.state === "Cancelled" || execution.state === "Failed";
  if (report.type !== "finished" || !wasPlaced || execution.output) return undefined;

  const { jobId, jobVersion, nodeId } = execution;
  const { output, inputs, receipt, published } = report.outcome;
  // The node may keep the result, or have deleted its sources, so the result must stay within reach.
  const outputOnly = {
    run: report.run,
    isOver: true,
    output,
    inputs,
    receipt,
    published,
  };
  const job = draft.liveJob(jobId);
  if (report.outcome.failure || job?.version !== jobVersion) return outputOnly;
  if (isLongRunning(job.spec) || traitsOf(job.spec).isAllOrNothing) return outputOnly;
  const slot = slotOf(job.spec, execution);
  const attempts = draft.executionsOf(jobId).filter((other) => slotOf(job.spec, other) === slot);
  if (attempts.some(({ state }) => state === "Completed")) return outputOnly;
  cancelExecutions(draft, attempts, `${nodeId} came back with the result`);
  return ending(execution, report);
}
