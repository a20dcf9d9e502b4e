import { messageOf } from "../../core/base/errors.ts";
import { refOf } from "../../core/model/execution.ts";
import type { Logger } from "../../core/platform/logger.ts";
import type { Plan } from "../scheduler/plan/evaluation.ts";
import type { BlobStore } from "./blob-store.ts";

/** Removes a run's live log once its complete log is recorded. */
export function discardStaleUploads(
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
