import type {
  JobReply,
  JobSetStopReply,
  PreemptionReply,
  QueueListing,
  QueueReply,
  ScalingReply,
} from "../../core/api/replies/index.ts";
import { itemPath, jobPath } from "./base-client.ts";
import type * as input from "./inputs.ts";
import { TriggersClient } from "./triggers-client.ts";

/** The calls that share the fleet between jobs. */
export class QueuesClient extends TriggersClient {
  queues(): Promise<QueueListing> {
    return this.api.json("GET", "queues");
  }

  queue(name: string): Promise<QueueReply> {
    return this.api.json("GET", itemPath("queues", name));
  }

  /** Updates a queue, or creates it. */
  setQueue(name: string, fields: input.QueueFields = {}): Promise<QueueReply> {
    return this.api.submit("PUT", itemPath("queues", name), fields);
  }

  async deleteQueue(name: string): Promise<void> {
    await this.api.json("DELETE", itemPath("queues", name));
  }

  move(id: string, move: input.JobMove): Promise<JobReply> {
    return this.api.submit("PUT", `${jobPath(id)}/move`, move);
  }

  preempt(id: string, Reason?: string): Promise<PreemptionReply> {
    return this.api.submit("PUT", `${jobPath(id)}/preempt`, { Reason });
  }

  stopJobSet(name: string, query: input.JobSetStop = {}): Promise<JobSetStopReply> {
    return this.api.json("DELETE", itemPath("job-sets", name), query);
  }

  scaling(query: input.ScalingQuery = {}): Promise<ScalingReply["Items"]> {
    return this.api.unpaged("scaling", query);
  }
}
