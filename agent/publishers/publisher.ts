import type { TreeChanges } from "../../core/base/tree-changes.ts";
import type { Outcome, Refusal } from "../../core/model/execution.ts";
import type { NodeInfo } from "../../core/model/node.ts";
import type { KeyFacts } from "../../core/model/task/key-template.ts";
import type { Task } from "../../core/model/task/task.ts";
import type { UploadRef } from "../../core/protocol/transfers.ts";
import type { BlobClient, BlobFile } from "../link/blob-client.ts";

export interface Publication {
  upload: UploadRef;
  /** The output and the result directories, in the form that the publisher asked for. */
  archive: BlobFile | undefined;
  tree: string | undefined;
  /** The publisher notes what it can't store of a tree. */
  changes: TreeChanges;
  /** Of a task that succeeded. */
  stdout?: { size: number; read(): AsyncIterable<Uint8Array> };
  /** Where to note how far an upload has come. It lasts until the run is delivered. */
  workspace: string;
  /** Under the key that the job gives, another run could overwrite this result. */
  needsOwnKey: boolean;
  facts: KeyFacts;
  blobs: BlobClient;
  signal: AbortSignal;
  /** Told of trouble that the publisher is trying to outlast. */
  onRetry(error: unknown): void;
}

export type Published = Outcome["published"];

/** One place for results to go. The orchestrator has already validated `params`. */
export interface Publisher<Params = unknown> {
  /** Whether to advertise it, asked with each heartbeat. Yes, if absent. */
  isUsable?(): Promise<boolean>;
  /** Asked before bidding. */
  whyNot?(params: Params, info: NodeInfo): Promise<Refusal | undefined>;
  /** The form in which it takes a result, if it needs any. */
  formFor(params: Params, task: Task): "archive" | "tree" | undefined;
  /**
   * Says where the result now is. It may be called again for the same run after a restart.
   * @throws a `RunError` once it has given up.
   */
  publish(params: Params, publication: Publication): Promise<Published>;
}

export type Publishers = Readonly<Record<string, Publisher>>;

/** For the form that the publisher has asked for. */
export function required<Form>(form: Form | undefined): Form {
  if (form === undefined) throw new Error("the result was sealed in another form");
  return form;
}
