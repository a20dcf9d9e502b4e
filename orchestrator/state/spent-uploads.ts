import { messageOf } from "../../core/model/errors.ts";
import type { Plan } from "../../core/model/evaluation.ts";
import { refOf } from "../../core/model/execution.ts";
import type { Logger } from "../../core/platform/logger.ts";
import type { BlobStore } from "./blob-store.ts";

/** What a node sent while a task ran is of no more use once the whole log is recorded. */
export function discardSpentUploads(
  plans: readonly Plan[],
  blobs: BlobStore,
  logger: Logger,
): void {
  const executions = plans.flatMap((plan) => plan.executions).filter(({ output }) => output);
  for (const execution of executions) {
    for (let run = 1; run <= execution.run; run++) {
      blobs.discard({ ...refOf(execution), run, kind: "log" }).catch((error: unknown) => {
        logger.warn(
          { executionId: execution.id, error: messageOf(error) },
          "Could not remove a live log",
        );
      });
    }
  }
}
