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
  /** Present for a file that can't change. */
  sha256?: string;
}

/** The cost of fetching an input to this node. */
export interface Cost {
  /** The bytes to download. It is absent if the server gives no size. */
  fetchBytes?: number;
  diskBytes: number;
}

/** Why this node can't get an input that another node might. */
export interface Unavailable {
  refusal: string;
  cause?: Failure;
}

export interface EstimateContext {
  execution: ExecutionRef;
  partition: PartitionInfo;
  blobs: BlobClient;
  /** The task runs this source as its code, so of several files only the module is wanted. */
  isModule?: boolean;
  signal: AbortSignal;
}

export interface StagingContext extends EstimateContext {
  workspace: Workspace;
  /** Each source adds the bytes that it fetched and the bytes that were already local. */
  traffic: InputTraffic;
  /** Each source records here what it could not preserve of a tree. */
  changes: TreeChanges;
  permissions: TreeOptions["permissions"];
  /** Counts bytes whose size is known in advance. @throws if they can't fit on the node. */
  expect(bytes: number): void;
  /** Counts all other bytes. @throws once they exceed the task's own disk limit. */
  charge(bytes: number): void;
  /** Called with each error that the source retries. */
  onRetry(error: unknown): void;
}

/** One kind of input. The orchestrator has already validated `params`. */
export interface Source<Params = unknown> {
  /** Whether to advertise this source, checked at each heartbeat. The default is true. */
  isUsable?(): Promise<boolean>;
  /** Whether an input that was refused has since appeared, checked at each heartbeat. */
  hasChanged?(): Promise<boolean>;
  /**
   * Called before bidding. A refusal follows the node's name, as in "pi has no /data".
   * @throws if the cost can't be found. Staging then hits the same error, and reports it.
   */
  estimateCost(params: Params, context: EstimateContext): Promise<Cost | Unavailable>;
  /** @throws a `RunError` that says what is wrong with the input. */
  stage(params: Params, context: StagingContext): Promise<Staged>;
}

export type Sources = Readonly<Record<string, Source>>;

export function costOf(missingBytes: number | undefined): Cost {
  return { fetchBytes: missingBytes, diskBytes: missingBytes ?? 0 };
}

/** Turns a failure that depends on the node, such as on its credentials, into a refusal. */
export function unavailableOn(code: FailureCode, cost: Promise<Cost>): Promise<Cost | Unavailable> {
  return cost.catch((error: unknown) => {
    if (!(error instanceof RunError) || error.failure.code !== code) throw error;
    return { refusal: `can't read an input. ${error.message}`, cause: error.failure };
  });
}
