import type { BatchSettings, Encoding } from "../../core/model/task/storage.ts";

export interface Batch {
  /** A batch keeps its ID when it is sent again, and no other batch has that ID. */
  id: string;
  /** When its first message was queued. It is later for each of a job's batches on a node. */
  atMs: number;
  body: Buffer;
}

export interface Attempt {
  signal: AbortSignal;
  /** A multiplier for the stall timeout. */
  stallFactor: number;
}

/** A server that takes batches of lines. */
export interface Destination {
  encoding: Encoding;
  /** The job's settings, with the publisher's defaults. */
  settings: Required<BatchSettings>;
  /** Tries once. @throws a `RunError` unless the server has confirmed the batch. */
  send(batch: Batch, attempt: Attempt): Promise<void>;
  /** Whether a status means that the batch's content is at fault, given how often in a row it came. */
  isFinal(status: number, times: number): boolean;
}
