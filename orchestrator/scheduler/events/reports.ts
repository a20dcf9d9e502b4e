import { formatBytes } from "../../../core/base/units.ts";
import { awaitsWindow, type Execution, isLive, isPlaced } from "../../../core/model/execution.ts";
import { reservationOf } from "../../../core/model/fit.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { isLongRunning } from "../../../core/model/job-spec.ts";
import type { Report } from "../../../core/model/report.ts";
import { isUpToDate, jobAt, releaseOf } from "../../../core/model/rollout.ts";
import { completedOn, isWaitingToSwitch, runningOn } from "../../../core/model/status-messages.ts";
import { describeImage } from "../../../core/model/task/image.ts";
import { declineForFeatures } from "../feasibility/missing-features.ts";
import { cancelExecutions } from "../job/lifecycle.ts";
import { executionsInSlotOf } from "../job/partitions.ts";
import { declinedChange } from "../placement/held-bids.ts";
import type { Draft } from "../plan/draft.ts";
import type { CauseOf } from "../plan/evaluation.ts";
import { adoptSuccessor, expectSuccessor, recordFiring } from "../rollout/local-restarts.ts";
import { rolloutOf } from "../rollout/monitoring.ts";
import { retirePredecessors } from "../rollout/replacement.ts";
import { baselineOf } from "../rollout/trigger-stats.ts";
import { preemptedMessage } from "../sharing/preemption.ts";
import { isIgnorable } from "./ignorable-reports.ts";
import { withNetworkHint } from "./network-hint.ts";
import { recordResolvedTag } from "./resolved-tags.ts";

/** Applies a node's reports, and returns the IDs of the jobs that need an evaluation. */
export function applyReports(
  draft: Draft,
  { nodeId, reports, acked, ended }: CauseOf<"node-reported">,
): string[] {
  if (!draft.nodeRecord(nodeId)) return [];
  draft.acknowledge(nodeId, acked);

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
      ? changeFrom(draft, execution, report)
      : applyLateReport(draft, execution, report);
    if (change) draft.updateExecution(execution, change);
    if (execution.firedBy) return change ? recordRunOutcome(draft, execution, change) : [];
    if (change && report.type === "started") retirePredecessors(draft, execution);
    const hasEnded = report.type === "finished" && report.outcome.failure?.code !== "Preempted";
    if (hasEnded && isPlaced(execution) && change)
      expectSuccessor(draft, { ...execution, ...change });
    return change?.state && !isIgnorable(draft, execution, report) ? [execution.jobId] : [];
  });
}

/** The change that a report makes to a live execution, or nothing if it does not fit the execution's state. */
function changeFrom(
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
    return execution.run > 0 ? undefined : declinedChange(draft, execution, report.refusal);
  }
  // A notice about the download of a waiting update does not mean that the update has started.
  const run = report.type === "notice" && awaitsWindow(execution) ? execution.run : report.run;
  if (!isPlaced(execution) || run < execution.run) return undefined;
  const job = draft.liveJob(execution.jobId);
  switch (report.type) {
    case "started": {
      const again = run > 1 ? ` again, after a restart (run ${run})` : "";
      const { fallbackVersion } = report;
      const { awaitsWindow: hasWaited, maySwitch: _, ...rest } = execution.update ?? {};
      const update = execution.update && { ...rest, fallbackVersion };
      const spec = hasWaited && job && releaseOf(job, execution.jobVersion)?.spec;
      const resources = spec ? reservationOf(spec) : execution.resources;
      const message = runningOn(nodeId, again);
      return { state: "Running", run, update, resources, warning: undefined, message };
    }
    case "healthy":
      return job && traitsOf(job.spec).isAllOrNothing
        ? { isHealthy: true }
        : { state, run, ...healthyChange(draft, execution, report) };
    case "idle":
      return { state, run, awaitsRun: true, message: runningOn(nodeId, ", with no run yet") };
    case "failing": {
      const isWatched = job && rolloutOf(job) && isUpToDate(job, execution);
      return isWatched ? { state, run, failingBecause: report.message } : undefined;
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
        recordResolvedTag(draft, execution, image);
        return { state, run, image, message: runningOn(nodeId, `, from ${describeImage(image)}`) };
      }
      return {
        state,
        run,
        message: report.message,
        ...(isWaitingToSwitch(report.message) && { warning: undefined }),
        ...(report.isWarning && { warning: report.message }),
      };
    case "listening": {
      const { endpoints } = report;
      const where = endpoints.map(({ name, addresses }) => `${name} at ${addresses.join(" and ")}`);
      return { state, run, endpoints, message: runningOn(nodeId, `, with ${where.join(", ")}`) };
    }
    case "finished":
      return (
        declineForFeatures(draft, execution, report) ??
        finalChange(execution, {
          ...report,
          outcome: withNetworkHint(draft, execution, report.outcome),
        })
      );
  }
}

/** An older agent reports a triggered version as healthy before any run has succeeded. */
function healthyChange(
  draft: Draft,
  { jobId, jobVersion, nodeId }: Execution,
  { hasRun }: Extract<Report, { type: "healthy" }>,
): Partial<Execution> {
  const live = draft.liveJob(jobId);
  const job = live && jobAt(live, jobVersion);
  if (!job?.spec.Trigger || hasRun)
    return { isHealthy: true, awaitsRun: undefined, message: runningOn(nodeId, ", and healthy") };
  return {
    isHealthy: true,
    awaitsRun: true,
    tallyBaseline: baselineOf(draft, job, nodeId),
    message: runningOn(nodeId, ", with no failed run"),
  };
}

/** Copies a stored run's outcome to its trigger's execution. Returns the job's ID if it needs an evaluation. */
function recordRunOutcome(draft: Draft, run: Execution, change: Partial<Execution>): string[] {
  const trigger = draft.execution(run.jobId, run.firedBy ?? "");
  if (!trigger || !change.output) return [];
  // Ended runs are not held in memory, so the job's warnings read this from the trigger's execution.
  const { filesLeft } = change;
  // An older agent does not report that a run has succeeded, so the completed run is the evidence.
  const isFirstSuccess = change.state === "Completed" && trigger.awaitsRun && trigger.tallyBaseline;
  if (isFirstSuccess || trigger.filesLeft !== filesLeft)
    draft.updateExecution(trigger, {
      filesLeft,
      ...(isFirstSuccess && { awaitsRun: undefined }),
    });
  return isFirstSuccess ? [run.jobId] : [];
}

function finalChange(
  execution: Execution,
  { run, outcome }: Extract<Report, { type: "finished" }>,
): Partial<Execution> {
  const { failure } = outcome;
  // A failure of a preempted task does not count against its job.
  if (failure && execution.eviction) {
    const message = preemptedMessage(execution);
    return { ...outcome, failure: undefined, state: "Cancelled", run, isOver: true, message };
  }
  const message =
    failure?.message ??
    [completedOn(execution.nodeId), outcome.filesLeft].filter(Boolean).join(". ");
  return { ...outcome, failure, state: failure ? "Failed" : "Completed", run, message };
}

/**
 * Applies a report about an execution that was cancelled or lost. The first result wins, so a lost
 * node's result counts if it arrives before its replacement's. Otherwise only the output is kept.
 */
function applyLateReport(
  draft: Draft,
  execution: Execution,
  report: Report,
): Partial<Execution> | undefined {
  // The node will not check its local restart's health again, so this report must be recorded.
  if (report.type === "healthy" && execution.update)
    return { ...healthyChange(draft, execution, report), message: execution.message };
  const wasPlaced = execution.state === "Cancelled" || execution.state === "Failed";
  if (report.type !== "finished" || !wasPlaced || execution.output) return undefined;

  const { jobId, jobVersion, nodeId } = execution;
  const { output, inputs, receipt, published } = report.outcome;
  // The node may keep the result, or may have deleted its sources, so the result must stay reachable.
  const outputOnly = { run: report.run, isOver: true, output, inputs, receipt, published };
  const job = draft.liveJob(jobId);
  if (report.outcome.failure || job?.version !== jobVersion) return outputOnly;
  if (isLongRunning(job.spec) || traitsOf(job.spec).isAllOrNothing) return outputOnly;
  const attempts = executionsInSlotOf(draft, job, execution);
  if (attempts.some(({ state }) => state === "Completed")) return outputOnly;
  cancelExecutions(draft, attempts, `${nodeId} came back with the result`);
  return finalChange(execution, report);
}
