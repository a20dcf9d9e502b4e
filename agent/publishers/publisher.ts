import type { Spec, Task } from "../../core/model/task.ts";
import type { UploadRef } from "../../core/protocol/transfers.ts";
import type { BlobClient, BlobFile } from "../link/blob-client.ts";

export interface Publication {
  upload: UploadRef;
  /** The output and the result directories as a tar.gz, if the publisher asked for one. */
  archive: BlobFile | undefined;
  blobs: BlobClient;
  signal: AbortSignal;
}

/** One place for results to go. */
export interface Publisher {
  needsArchive(task: Task): boolean;
  /** Says where the result now is. It may be called again for the same run after a restart. */
  publish(publication: Publication): Promise<Spec<Record<string, string>> | undefined>;
}

export type Publishers = Readonly<Record<string, Publisher>>;
