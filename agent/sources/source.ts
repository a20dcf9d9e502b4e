import type { ExecutionRef } from "../../core/model/execution.ts";
import type { BlobClient } from "../link/blob-client.ts";
import type { Workspace } from "../runs/workspace.ts";

/** A file or directory on this machine, by a path with no symbolic link in it. */
export interface Staged {
  hostPath: string;
  writable: boolean;
  /** Known for a file that can't change. */
  sha256?: string;
}

export interface StagingContext {
  execution: ExecutionRef;
  workspace: Workspace;
  blobs: BlobClient;
  /** Counts bytes against the disk that the inputs may take together. @throws past that. */
  charge(bytes: number): void;
  signal: AbortSignal;
}

/** One kind of input. The orchestrator has already validated `params`. */
export interface Source<Params = unknown> {
  /** Asked before bidding. The reason follows the node's name, as in "pi has no /data". */
  whyNot?(params: Params): Promise<string | undefined>;
  /** @throws a `RunError` that says what is wrong with the input. */
  stage(params: Params, context: StagingContext): Promise<Staged>;
}

export type Sources = Readonly<Record<string, Source>>;
