import { codeOf, messageOf } from "./errors.ts";

export const FAILURE_TYPES = [
  "NonZeroExit",
  "TaskError",
  "Aborted",
  "NodeFailed",
  "NodeError",
  "RestoreError",
  "ResourcesMissing",
  "InvalidRequest",
] as const;

export type FailureType = (typeof FAILURE_TYPES)[number];

/** Why an execution or a job failed. The type decides about retries; the code names the cause. */
export interface Failure {
  type: FailureType;
  code: string;
  message: string;
  hint: string;
  /** With `MissingFeature`: every feature that the module uses, so that a suitable node can be found. */
  wasmFeatures?: string[];
  /** In a job with several tasks, the name of the one that failed while it ran. */
  task?: string;
}

const TYPE_OF_CODE = {
  NonZeroExit: "NonZeroExit",
  Trap: "TaskError",
  MemoryLimit: "TaskError",
  TableLimit: "TaskError",
  DiskLimit: "TaskError",
  OpenFilesLimit: "TaskError",
  OutputLimit: "TaskError",
  ExecutionTimeout: "TaskError",
  Unhealthy: "TaskError",
  TotalTimeout: "Aborted",
  Stopped: "Aborted",
  Drained: "Aborted",
  Evicted: "Aborted",
  Preempted: "Aborted",
  StartTimeout: "NodeError",
  MemberLost: "NodeFailed",
  NodeLost: "NodeFailed",
  NodeError: "NodeError",
  RunnerDied: "NodeError",
  DiskFull: "NodeError",
  TransferFailed: "NodeError",
  TransferStalled: "NodeError",
  UploadFailed: "NodeError",
  Interrupted: "RestoreError",
  InputMissing: "ResourcesMissing",
  EngineMissing: "ResourcesMissing",
  MissingFeature: "ResourcesMissing",
  DeviceLost: "ResourcesMissing",
  PortInUse: "ResourcesMissing",
  NoMatchingNode: "ResourcesMissing",
  QueueTimeout: "ResourcesMissing",
  InvalidInput: "InvalidRequest",
  NotFound: "InvalidRequest",
  AccessDenied: "InvalidRequest",
  AddressRefused: "InvalidRequest",
  RequestRefused: "InvalidRequest",
  ChecksumMismatch: "InvalidRequest",
  InvalidImage: "InvalidRequest",
  InvalidModule: "InvalidRequest",
  InvalidQuery: "InvalidRequest",
  UnsupportedFeature: "InvalidRequest",
  MissingImport: "InvalidRequest",
  MissingEntrypoint: "InvalidRequest",
} as const satisfies Record<string, FailureType>;

export type FailureCode = keyof typeof TYPE_OF_CODE;

/** Messages quote guests and the system, and must still fit in a report. */
export const FAILURE_TEXT_MAX = 2000;

export function failure(code: FailureCode, message: string, hint: string): Failure {
  return {
    type: TYPE_OF_CODE[code],
    code,
    message: message.slice(0, FAILURE_TEXT_MAX),
    hint: hint.slice(0, FAILURE_TEXT_MAX),
  };
}

/** Who is at fault. A task's failure counts against its retries, and the system's does not. */
export function blameFor({ type }: Failure): "task" | "system" | "request" {
  if (type === "InvalidRequest") return "request";
  return type === "NonZeroExit" || type === "TaskError" ? "task" : "system";
}

/** Whether a failure counts against a job's version. A lost node or a cut transfer does not. */
export function countsAgainstVersion({ type }: Failure): boolean {
  return ["NonZeroExit", "TaskError", "InvalidRequest", "ResourcesMissing"].includes(type);
}

/** Carries a failure out of a source, an engine or a publisher. */
export class RunError extends Error {
  override readonly name = "RunError";
  readonly failure: Failure;

  constructor(code: FailureCode, message: string, hint: string) {
    super(message);
    this.failure = failure(code, message, hint);
  }

  /** Rebuilds the error from a failure that {@link failure} made in another process. */
  static from({ code, message, hint, wasmFeatures }: Failure): RunError {
    const error = new RunError(code as FailureCode, message, hint);
    if (wasmFeatures) error.failure.wasmFeatures = wasmFeatures;
    return error;
  }
}

export function diskFull(message = "The node's disk is full"): RunError {
  const hint =
    "Free some space on the node. With Resources.Disk set, the task goes only to nodes that offer that much.";
  return new RunError("DiskFull", message, hint);
}

/** The failure of at-most-once work that was still waiting when a restored backup was made. */
export function mayHaveRunFailure(): Failure {
  return failure(
    "Interrupted",
    "It may have run after the backup that was restored had been made, and it runs at most once",
    "If it has not run, start it with `dunlin job rerun`.",
  );
}

export function isDiskFull(error: unknown): boolean {
  if (error instanceof RunError) return error.failure.code === "DiskFull";
  return codeOf(error) === "ENOSPC" || codeOf(error) === "EDQUOT";
}

/** Recognises a full disk in the output of a program that gives no error code. */
export function mentionsFullDisk(output: string): boolean {
  return /no space left|dis[kc] quota exceeded/i.test(output);
}

/** Converts anything that a run threw. An unrecognised error is blamed on the node. */
export function failureOf(error: unknown): Failure {
  if (error instanceof RunError) return error.failure;
  if (isDiskFull(error)) return diskFull().failure;
  return failure(
    "NodeError",
    `The node could not run the task: ${messageOf(error)}`,
    "See the agent's log.",
  );
}
