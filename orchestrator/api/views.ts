import {
  type Execution,
  type ExecutionState,
  isBidding,
  isLive,
} from "../../core/model/execution.ts";
import type { Failure } from "../../core/model/failure.ts";
import { FrameDecoder, joinStream, STDERR, STDOUT } from "../../core/model/frames.ts";
import type { HistoryEvent } from "../../core/model/history.ts";
import type { Job, JobSpec, JobState } from "../../core/model/job.ts";
import type { Receipt } from "../../core/model/network.ts";
import type { Resources } from "../../core/model/resources.ts";
import type { Spec } from "../../core/model/task.ts";

/** Jobs, executions and events as the API shows them: Bacalhau's shapes, with a few more fields. */

type Details = Record<string, string>;

export interface JobView extends JobSpec {
  ID: string;
  Name: string;
  State: { StateType: JobState; Message: string; Details?: Details };
  Version: number;
  Revision: number;
  CreateTime: number;
  ModifyTime: number;
}

export interface ExecutionView {
  ID: string;
  Namespace: string;
  EvalID: string;
  Name: string;
  NodeID: string;
  JobID: string;
  JobVersion: number;
  PartitionIndex: number;
  Run: number;
  AllocatedResources: { Tasks: Record<string, Resources> };
  DesiredState: { StateType: number };
  ComputeState: { StateType: number; Name: ExecutionState; Message: string; Details?: Details };
  PublishedResult: Spec;
  /** What its bid said that the node would have to fetch. */
  BidFetchBytes?: number;
  Inputs?: { FetchedBytes: number; LocalBytes: number; StagingMs: number };
  /** While it runs. */
  Endpoints?: { Name: string; Addresses: string[] }[];
  Egress?: EgressView;
  RunOutput: RunOutputView | null;
  PreviousExecution: string;
  Revision: number;
  CreateTime: number;
  ModifyTime: number;
}

export interface EgressView {
  Hosts: {
    Host: string;
    Connections: number;
    Denials: number;
    SentBytes: number;
    ReceivedBytes: number;
    Remedy?: string;
  }[];
  Unlisted: { Connections: number; Denials: number };
}

export interface RunOutputView {
  Stdout: string;
  StdoutTruncated: boolean;
  stderr: string;
  StderrTruncated: boolean;
  ExitCode: number;
  ErrorMsg: string;
}

export interface EventView {
  SeqNum: number;
  Type: "JobLevel" | "ExecutionLevel";
  JobID: string;
  JobVersion: number;
  ExecutionID?: string;
  Time: string;
  Event: { Message: string; Topic: string; Timestamp: string; Details: Details };
}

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

/** Past 2^53, but JSON still prints such a number as plain digits. */
const NS_PER_MS = 1e6;

export function jobView(job: Job): JobView {
  return {
    ID: job.id,
    ...job.spec,
    State: { StateType: job.state, Message: job.message, Details: failureDetails(job.failure) },
    Version: job.version,
    Revision: job.revision,
    CreateTime: job.createdAtMs * NS_PER_MS,
    ModifyTime: job.modifiedAtMs * NS_PER_MS,
  };
}

export function executionView(execution: Execution, result: Spec | undefined): ExecutionView {
  const { state, message, failure, inputs } = execution;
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
    AllocatedResources: { Tasks: { [execution.taskName]: execution.resources } },
    DesiredState: { StateType: DESIRED_STATES[desired] },
    ComputeState: {
      StateType: COMPUTE_STATES[state],
      Name: state,
      Message: message,
      Details: failureDetails(failure),
    },
    PublishedResult: result ?? { Type: "", Params: {} },
    BidFetchBytes: execution.fetchBytes,
    Inputs: inputs && {
      FetchedBytes: inputs.fetchedBytes,
      LocalBytes: inputs.localBytes,
      StagingMs: inputs.stagingMs,
    },
    Endpoints: isLive(execution)
      ? execution.endpoints?.map(({ name, addresses }) => ({ Name: name, Addresses: addresses }))
      : undefined,
    Egress: execution.receipt && egressView(execution.receipt),
    RunOutput: runOutputView(execution),
    PreviousExecution: execution.previousId ?? "",
    Revision: execution.revision,
    CreateTime: execution.createdAtMs * NS_PER_MS,
    ModifyTime: execution.modifiedAtMs * NS_PER_MS,
  };
}

function egressView({ hosts, unlisted }: Receipt): EgressView {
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
    Event: {
      Message: event.message,
      Topic: event.topic,
      Timestamp: time,
      Details: { NewState: event.newState, ...failureDetails(event.failure) },
    },
  };
}

function failureDetails(failure: Failure | undefined): Details | undefined {
  if (!failure) return undefined;
  const { type, code, hint } = failure;
  const Retryable = String(type !== "InvalidRequest");
  return { IsError: "true", FailureType: type, ErrorCode: code, Hint: hint, Retryable };
}
