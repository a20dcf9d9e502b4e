import type { Postponement } from "./evaluation.ts";

/** The jobs whose look has been put off, and the room that is not handed out until then. */
export class DeferredEvaluations {
  readonly jobIds: Set<string> = new Set();
  readonly nodeIds: Set<string> = new Set();
  /** Those with room under their quotas. */
  readonly queues: Set<string> = new Set();

  add({ jobId, nodeIds, queues }: Postponement): void {
    this.jobIds.add(jobId);
    for (const nodeId of nodeIds) this.nodeIds.add(nodeId);
    for (const queue of queues) this.queues.add(queue);
  }
}
