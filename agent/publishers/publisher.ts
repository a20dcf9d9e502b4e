import type { TreeChanges } from "../../core/base/tree-changes.ts";
import type { Outcome, Refusal } from "../../core/model/execution.ts";
import type { NodeInfo } from "../../core/model/node.ts";
import type { KeyFacts } from "../../core/model/task/key-template.ts";
import type { Task } from "../../core/model/task/task.ts";
import type { UploadRef } from "../../core/protocol/transfers.ts";
import type { Sender, SenderContext } from "../forwarding/sender.ts";
import type { BlobClient, BlobFile } from "../link/blob-client.ts";

export interface Publication {
  upload: UploadRef;
  /** The output and the result directories, in the form that the publisher asked for. */
  archive: BlobFile | undefined;
  tree: string | undefined;
  /** The publisher records here what it can't store of a tree. */
  changes: TreeChanges;
  /** Present only if the task succeeded. */
  stdout?: { size: number; read(): AsyncIterable<Uint8Array> };
  /** A directory for an upload's progress. It lasts until the run is published. */
  workspace: string;
  /** True if another run could overwrite this result under the key that the job gives. */
  needsOwnKey: boolean;
  facts: KeyFacts;
  blobs: BlobClient;
  signal: AbortSignal;
  /** Called with each error that the publisher retries. */
  onRetry(error: unknown): void;
}

export type Published = Outcome["published"];

/** A destination for results. The orchestrator has already validated `params`. */
export interface Publisher<Params = unknown> {
  /** Whether to advertise this publisher, checked at each heartbeat. The default is true. */
  isUsable?(): Promise<boolean>;
  /** Called before bidding. */
  whyNot?(params: Params, info: NodeInfo): Promise<Refusal | undefined>;
  /** The form in which the publisher needs the result, if any. */
  formFor(params: Params, task: Task): "archive" | "tree" | undefined;
  /**
   * Publishes the result and returns its location. A restart may repeat the call for the same run.
   * @throws a `RunError` once it has given up.
   */
  publish(params: Params, publication: Publication): Promise<Published>;
  /** Starts to drain a triggered daemon's output queue. It is for jobs that `forwardsMessages`. */
  openSender?(params: Params, context: SenderContext): Promise<Sender | undefined>;
}

export type Publishers = Readonly<Record<string, Publisher>>;

/** Unwraps the form that `formFor` asked for. */
export function required<Form>(form: Form | undefined): Form {
  if (form === undefined) throw new Error("the result was packed in another form");
  return form;
}
