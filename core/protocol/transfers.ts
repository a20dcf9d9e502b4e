/** The routes over which bulk data moves, on the orchestrator's HTTPS port for agents. */

export interface ExecutionRef {
  jobId: string;
  executionId: string;
}

/** A run's log or result archive. It grows by appends, and becomes a blob when committed. */
export interface UploadRef extends ExecutionRef {
  run: number;
  kind: "log" | "result";
}

export const CA_PATH = "/v1/ca";
export const ENROL_PATH = "/v1/enrol";

export function blobPath({ jobId, executionId }: ExecutionRef, digest: string): string {
  return `/v1/jobs/${jobId}/executions/${executionId}/blobs/${digest}`;
}

export function uploadPath({ jobId, executionId, run, kind }: UploadRef): string {
  return `/v1/jobs/${jobId}/executions/${executionId}/runs/${run}/${kind}`;
}

/** Answers every request about an upload, so that the sender always learns where to go on. */
export interface UploadState {
  size: number;
  committed: boolean;
}
