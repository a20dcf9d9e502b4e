import type { Deferral } from "./evaluation.ts";

/** Jobs whose evaluation is deferred, and the capacity that is held back until it runs. */
export class DeferredEvaluations {
  readonly jobIds: Set<string> = new Set();
  readonly nodeIds: Set<string> = new Set();
  /** The queues whose freed quota is held back. */
  readonly queues: Set<string> = new Set();

  add({ jobId, nodeIds, queues }: Deferral): void {
    this.jobIds.add(jobId);
    for (const nodeId of nodeIds) this.nodeIds.add(nodeId);
    for (const queue of queues) this.queues.add(queue);
  }
}
