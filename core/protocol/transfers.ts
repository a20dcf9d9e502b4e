/** The routes over which bulk data moves, on the orchestrator's HTTPS port for agents. */

import type { ExecutionRef, RunOutput } from "../model/execution.ts";
import type { Spec } from "../model/task/task.ts";

/** A run's log or result archive. It grows by appends, and becomes a blob when committed. */
export interface UploadRef extends ExecutionRef {
  run: number;
  kind: "log" | "result";
}

/** Says where in a rotated log the bytes of an append belong. */
export interface SegmentPlace {
  /** The offset at which their segment starts. */
  segment: number;
  /** Where the node's previous segment ends, or 0. The node has no output between the two offsets. */
  after: number;
}

/** Ends a rotated log. The digest covers the newest part that the node has without a gap. */
export interface LogEnd {
  from: number;
  size: number;
  sha256: string;
}

/** An archive that stays on its node until it is asked for. */
export interface KeptResult {
  upload: UploadRef;
  sha256: string;
  size: number;
}

/** Why a node does not send a result that it was asked for. */
export interface Abandonment {
  reason: string;
  /** Whether the node has lost the result for good. */
  isGone?: boolean;
}

/** One step of an upload to the orchestrator's bucket, for the orchestrator to sign. */
export interface SigningRequest {
  method: string;
  query?: Record<string, string | undefined>;
}

export const CA_PATH = "/v1/ca";
export const ENROL_PATH = "/v1/enrol";
export const CHECK_IN_PATH = "/v1/check-in";

export const INSTALLER_PATH = "/install.sh";

export function bundlePath(digest: string): string {
  return `/v1/bundles/${digest}`;
}

function executionPath({ jobId, jobVersion, executionId }: ExecutionRef): string {
  return `/v1/executions/${jobId}/${jobVersion}/${executionId}`;
}

export function blobPath(execution: ExecutionRef, digest: string): string {
  return `${executionPath(execution)}/blobs/${digest}`;
}

export function inputResultsPath(execution: ExecutionRef, { input, cursor }: InputQuery): string {
  return `${executionPath(execution)}/input-results?${new URLSearchParams({ input, cursor })}`;
}

/** The blob of a result that the execution's job reads. */
export function inputResultPath(execution: ExecutionRef, result: ExecutionRef): string {
  return `${executionPath(execution)}/input-results/${result.jobId}/${result.jobVersion}/${result.executionId}`;
}

export interface InputQuery {
  /** The `inputKeyOf` a `job` source. */
  input: string;
  cursor: string;
}

/** One run's result in a `job` source. */
export interface InputResult {
  /** Its directory within the input. */
  name: string;
  /** Where it is, unless the orchestrator has it. */
  source?: Spec;
  /** The result's archive or, with `output`, the run's log. */
  blob?: { sha256: string; size: number; resultOf: ExecutionRef };
  /** Present if the result is only what the task printed. */
  output?: RunOutput;
}

export interface InputResultPage {
  results: InputResult[];
  /** The cursor of the next page. */
  next?: string;
}

/** A node asks for the digest that a job runs for a tag. With `digest`, it also proposes one. */
export interface TagQuery {
  reference: string;
  digest?: string;
}

export function tagsPath(execution: ExecutionRef): string {
  return `${executionPath(execution)}/tags`;
}

export function secretsPath(execution: ExecutionRef): string {
  return `${executionPath(execution)}/secrets`;
}

export function uploadPath(upload: UploadRef): string {
  return `${executionPath(upload)}/runs/${upload.run}/${upload.kind}`;
}

/** The reply to every request about an upload, so that the sender always learns where to resume. */
export interface UploadState {
  size: number;
  committed: boolean;
  /** For a rotated log, the blob that the orchestrator has made of the segments that it has. */
  output?: RunOutput;
}
