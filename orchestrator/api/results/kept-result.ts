import { DunlinError } from "../../../core/base/errors.ts";
import type { Execution } from "../../../core/model/execution.ts";
import type { Services } from "../framework/context.ts";

const PRESENCE_CHECK_MS = 1000;

/** Asks a node for the result that it keeps, and waits for it for as long as the node is connected. */
export async function requestResult(
  { resultRequests, watchers, blobs, blobOwners, writer }: Services,
  execution: Execution,
  signal: AbortSignal,
): Promise<void> {
  const { jobId, nodeId } = execution;
  const watch = watchers.watch(jobId, signal);
  try {
    // Even if another run has sent the same bytes: the node frees its copy only when asked.
    const recall = resultRequests.ask(execution);
    // The digest is only the node's word, so another namespace's copy does not count.
    const { sha256 } = recall.result;
    const hasArrived = async (): Promise<boolean> =>
      (await blobs.size(sha256)) !== undefined && blobOwners.include(sha256, [execution.namespace]);
    while (!signal.aborted && !(await hasArrived())) {
      if (recall.problem !== undefined) {
        const message = `${nodeId} could not send the result that it kept: ${recall.problem}`;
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
          "It will send it when it is back. Ask again then.",
        );
      }
      await watch.changed(PRESENCE_CHECK_MS);
    }
  } finally {
    watch.close();
  }
}
