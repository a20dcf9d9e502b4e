import type {
  EgressView,
  EventView,
  ExecutionView,
  JobView,
  RolloutView,
  RunOutputView,
  SubmitReply,
} from "../../../core/api/replies/index.ts";
import type { Failure } from "../../../core/base/failure.ts";
import { FrameDecoder, joinStream, STDERR, STDOUT } from "../../../core/base/frames.ts";
import {
  type Execution,
  type ExecutionState,
  isBidding,
  isLive,
  isPlaced,
} from "../../../core/model/execution.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import type { EgressReceipt } from "../../../core/model/net/network.ts";
import type { Spec } from "../../../core/model/task/task.ts";
import type { Submitted } from "../../jobs/jobs.ts";
import type { Moment } from "../../scheduler/plan/evaluation.ts";
import type { HistoryEvent } from "../../scheduler/plan/history.ts";
import type { Snapshot } from "../../scheduler/plan/snapshot.ts";
import { jobExplainer, LIST_NODE_CHECKS_MAX } from "../../scheduler/queries/explain.ts";
import { stepRunViews } from "./step-runs.ts";
import { warningsOf } from "./warnings.ts";

/** Jobs, executions and events as the API shows them: Bacalhau's shapes, with a few more fields. */

const COMPUTE_STATES: Record<ExecutionState, number> = {
  AskedForBid: 2,
  BidHeld: 2,
  BidOffered: 3,
  Declined: 4,
  Skipped: 4,
  Assigned: 5,
  Running: 6,
  Publishing: 7,
  BidRejected: 8,
  Completed: 9,
  Failed: 10,
  Cancelled: 11,
};
const DESIRED_STATES = { Pending: 0, Running: 1, Stopped: 2 };

/** Times in nanoseconds exceed 2^53, but JSON still prints them as plain digits. */
const NS_PER_MS = 1e6;

/** Returns a function that shows a job's current state. The function is valid for one reply only. */
export function jobViewer(
  state: Snapshot,
  now: Moment,
  { isList = false } = {},
): (job: Job) => JobView {
  const explain = jobExplainer(state, now, isList ? LIST_NODE_CHECKS_MAX : undefined);
  const liveChild = (jobId: string): Job | undefined => {
    const child = state.job(jobId);
    return child && { ...child, message: explain(child) };
  };
  return (job) => {
    const isLatest = state.job(job.id)?.version === job.version;
    return {
      ...jobView({ ...job, message: explain(job) }, warningsOf(state, job, now)),
      Position: isLatest ? state.waiting.positionOf(job.id) : undefined,
      StepRuns: isList ? undefined : stepRunViews(job, liveChild),
    };
  };
}

export function jobView(job: Job, warnings: string[] = []): JobView {
  return {
    ID: job.id,
    ...job.spec,
    State: { StateType: job.state, Message: job.message, Details: failureDetails(job.failure) },
    Rollout: rolloutView(job),
    Warnings: warnings.length > 0 ? warnings : undefined,
    Version: job.version,
    Revision: job.revision,
    CreateTime: job.createdAtMs * NS_PER_MS,
    ModifyTime: job.modifiedAtMs * NS_PER_MS,
  };
}

/** To a client, a rollout is under way for as long as the version may still be reverted. */
export function rolloutView({ rollout, monitoring, state }: Job): RolloutView | undefined {
  if (hasEnded(state)) return undefined;
  if (rollout)
    return {
      Phase: rollout.isPastCanary ? "Waves" : "Canary",
      StableVersion: rollout.stableVersion,
      PausedBecause: rollout.pausedBecause,
      WaitsBecause: rollout.waitsBecause,
    };
  return (
    monitoring && {
      Phase: "Monitoring",
      StableVersion: monitoring.stableVersion,
      MonitoredUntil: new Date(monitoring.untilMs).toISOString(),
    }
  );
}

export function executionView(
  snapshot: Snapshot,
  execution: Execution,
  result: Spec = { Type: "", Params: {} },
): ExecutionView {
  const { state, message, failure, inputs, image } = execution;
  const { CPU, Memory, Disk, GPU, Custom } = execution.resources;
  const isOffline = isPlaced(execution) && !snapshot.presence(execution.nodeId).connected;
  const desired = isBidding(execution) ? "Pending" : isLive(execution) ? "Running" : "Stopped";
  return {
    ID: execution.id,
    Namespace: execution.namespace,
    EvalID: execution.evaluationId,
    Name: execution.taskName,
    NodeID: execution.nodeId,
    JobID: execution.jobId,
    JobVersion: execution.jobVersion,
    PartitionIndex: execution.partition,
    Run: execution.run,
    AllocatedResources: { Tasks: { [execution.taskName]: { CPU, Memory, Disk, GPU, Custom } } },
    DesiredState: { StateType: DESIRED_STATES[desired] },
    ComputeState: {
      StateType: COMPUTE_STATES[state],
      Name: state,
      Message: message,
      Details: isOffline ? { NodeOffline: "true" } : failureDetails(failure),
    },
    PublishedResult: result,
    BidFetchBytes: execution.fetchBytes,
    Inputs: inputs && {
      FetchedBytes: inputs.fetchedBytes,
      LocalBytes: inputs.localBytes,
      StagingMs: inputs.stagingMs,
    },
    Image: image && { Name: image.name, ID: image.id, Digest: image.digest },
    FileWarnings: execution.filesLeft,
    Endpoints: isLive(execution)
      ? execution.endpoints?.map(({ name, addresses }) => ({ Name: name, Addresses: addresses }))
      : undefined,
    Egress: execution.receipt && egressView(execution.receipt),
    RunOutput: runOutputView(execution),
    Tasks: execution.output?.tasks?.map(({ name, state, exitCode }) => ({
      Name: name,
      State: state,
      ExitCode: exitCode,
    })),
    PreviousExecution: execution.previousId ?? "",
    FiredBy: execution.firedBy,
    Revision: execution.revision,
    CreateTime: execution.createdAtMs * NS_PER_MS,
    ModifyTime: execution.modifiedAtMs * NS_PER_MS,
  };
}

function egressView({ hosts, unlisted }: EgressReceipt): EgressView {
  return {
    Hosts: hosts.map((line) => ({
      Host: line.host,
      Connections: line.connections,
      Denials: line.denials,
      SentBytes: line.sentBytes,
      ReceivedBytes: line.receivedBytes,
      Remedy: line.remedy,
    })),
    Unlisted: { Connections: unlisted.connections, Denials: unlisted.denials },
  };
}

function runOutputView({ output, failure }: Execution): RunOutputView | null {
  if (!output) return null;
  const frames = [...new FrameDecoder().push(Buffer.from(output.head, "base64"))];
  const [stdout, stderr] = [joinStream(frames, STDOUT), joinStream(frames, STDERR)];
  return {
    Stdout: stdout.toString(),
    StdoutTruncated: stdout.length < output.stdoutBytes,
    stderr: stderr.toString(),
    StderrTruncated: stderr.length < output.stderrBytes,
    ExitCode: output.exitCode ?? -1,
    ErrorMsg: failure?.message ?? "",
  };
}

export function eventView(event: HistoryEvent): EventView {
  const time = new Date(event.atMs).toISOString();
  return {
    SeqNum: event.sequence,
    Type: event.executionId ? "ExecutionLevel" : "JobLevel",
    JobID: event.jobId,
    JobVersion: event.jobVersion,
    ExecutionID: event.executionId,
    Time: time,
    By: event.by,
    Event: {
      Message: event.message,
      Topic: event.topic,
      Timestamp: time,
      Details: { NewState: event.newState, ...failureDetails(event.failure) },
    },
  };
}

function failureDetails(failure: Failure | undefined): Record<string, string> | undefined {
  if (!failure) return undefined;
  const { type, code, hint } = failure;
  const Retryable = String(type !== "InvalidRequest");
  return { IsError: "true", FailureType: type, ErrorCode: code, Hint: hint, Retryable };
}

export function submitReply(submitted: Submitted): SubmitReply {
  const { jobId, version, evaluationId, warnings, update } = submitted;
  return {
    JobID: jobId,
    JobVersion: version,
    EvaluationID: evaluationId,
    Warnings: warnings,
    Changes: update?.changes,
    NodesTouched: update?.nodesTouched,
  };
}
