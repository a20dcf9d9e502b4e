import { DunlinError } from "../../core/base/errors.ts";
import type { Execution } from "../../core/model/execution.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import type { BlobOwners } from "../blobs/owners.ts";
import type { Watchers } from "../state/watchers.ts";
import type { Writer } from "../state/writer.ts";
import type { ResultRequests } from "./result-requests.ts";

interface Services {
  resultRequests: ResultRequests;
  watchers: Watchers;
  blobs: BlobStore;
  blobOwners: BlobOwners;
  writer: Writer;
}

const PRESENCE_CHECK_MS = 1000;

/** Asks a node to upload the result that it keeps, and waits for the upload while the node is connected. */
export async function requestResult(
  { resultRequests, watchers, blobs, blobOwners, writer }: Services,
  execution: Execution,
  signal: AbortSignal,
): Promise<void> {
  const { jobId, nodeId } = execution;
  const watch = watchers.watch(jobId, signal);
  try {
    // The node frees its copy only when asked, so it is asked even if another run uploaded the same bytes.
    const request = resultRequests.ask(execution);
    // The node could claim any digest, so a blob of another namespace does not count.
    const { sha256 } = request.result;
    const hasArrived = async (): Promise<boolean> =>
      (await blobs.size(sha256)) !== undefined && blobOwners.include(sha256, [execution.namespace]);
    while (!signal.aborted && !(await hasArrived())) {
      if (request.problem !== undefined) {
        const message = `${nodeId} could not send the result that it kept: ${request.problem}`;
        throw new DunlinError(
          "NotFound",
          message,
          "If its data directory was emptied, run the job again.",
        );
      }
      if (!writer.state.presence(nodeId).connected) {
        throw new DunlinError(
          "ServiceUnavailable",
          `The result is kept on ${nodeId}, which is disconnected`,
          "Try again when the node has reconnected.",
        );
      }
      await watch.changed(PRESENCE_CHECK_MS);
    }
  } finally {
    watch.close();
  }
}
