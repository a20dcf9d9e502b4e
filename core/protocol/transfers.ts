/** The routes over which bulk data moves, on the orchestrator's HTTPS port for agents. */

import type { ExecutionRef } from "../model/execution.ts";

/** A run's log or result archive. It grows by appends, and becomes a blob when committed. */
export interface UploadRef extends ExecutionRef {
  run: number;
  kind: "log" | "result";
}

/** An archive that stays on its node until it is asked for. */
export interface KeptResult {
  upload: UploadRef;
  sha256: string;
  size: number;
}

/** Why a node does not send a kept result. */
export interface Abandonment {
  reason: string;
  /** It never will. */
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

export function secretsPath(execution: ExecutionRef): string {
  return `${executionPath(execution)}/secrets`;
}

export function uploadPath(upload: UploadRef): string {
  return `${executionPath(upload)}/runs/${upload.run}/${upload.kind}`;
}

/** Answers every request about an upload, so that the sender always learns where to go on. */
export interface UploadState {
  size: number;
  committed: boolean;
}
