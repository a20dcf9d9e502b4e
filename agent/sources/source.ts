import { type Failure, type FailureCode, RunError } from "../../core/base/failure.ts";
import type { TreeChanges } from "../../core/base/tree-changes.ts";
import type { ExecutionRef, InputTraffic } from "../../core/model/execution.ts";
import type { PartitionInfo } from "../../core/model/slots.ts";
import type { TreeOptions } from "../../core/platform/tree-writer.ts";
import type { Workspace } from "../disk/workspace.ts";
import type { BlobClient } from "../link/blob-client.ts";

/** A file or directory on this machine, by a path with no symbolic link in it. */
export interface Staged {
  hostPath: string;
  writable: boolean;
  /** Known for a file that can't change. */
  sha256?: string;
}

/** What it would take to have an input here. */
export interface Cost {
  /** Over the network. Absent if the server won't say. */
  fetchBytes?: number;
  diskBytes: number;
}

/** Why this node can't have an input that another might. */
export interface Unavailable {
  refusal: string;
  cause?: Failure;
}

export interface EstimateContext {
  share: PartitionInfo;
  signal: AbortSignal;
}

export interface StagingContext extends EstimateContext {
  execution: ExecutionRef;
  workspace: Workspace;
  blobs: BlobClient;
  /** Each source adds what it fetched, and what it did not have to. */
  traffic: InputTraffic;
  /** Each source notes what it could not keep of a tree. */
  changes: TreeChanges;
  permissions: TreeOptions["permissions"];
  /** For bytes whose number is known before they come. @throws if they can't fit on the node. */
  expect(bytes: number): void;
  /** For any others, which may take as much disk as the task itself. @throws past that. */
  charge(bytes: number): void;
  /** Told of trouble that the source is trying to outlast. */
  onRetry(error: unknown): void;
}

/** One kind of input. The orchestrator has already validated `params`. */
export interface Source<Params = unknown> {
  /** Whether to advertise it, asked with each heartbeat. Yes, if absent. */
  isUsable?(): Promise<boolean>;
  /** Whether something that it has refused is there now. Asked with each heartbeat. */
  hasChanged?(): Promise<boolean>;
  /**
   * Asked before bidding. A refusal follows the node's name, as in "pi has no /data".
   * @throws whatever keeps it from knowing. Staging then meets the same, and reports it.
   */
  estimateCost(params: Params, context: EstimateContext): Promise<Cost | Unavailable>;
  /** @throws a `RunError` that says what is wrong with the input. */
  stage(params: Params, context: StagingContext): Promise<Staged>;
}

export type Sources = Readonly<Record<string, Source>>;

export function costOf(missingBytes: number | undefined): Cost {
  return { fetchBytes: missingBytes, diskBytes: missingBytes ?? 0 };
}

/** For a failure that depends on the node, such as on its credentials. */
export async function unavailableOn(
  code: FailureCode,
  surveying: Promise<Cost>,
): Promise<Cost | Unavailable> {
  try {
    return await surveying;
  } catch (error) {
    if (!(error instanceof RunError) || error.failure.code !== code) throw error;
    return { refusal: `can't read an input. ${error.message}`, cause: error.failure };
  }
}
