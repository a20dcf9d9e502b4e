import { randomUUID } from "node:crypto";
import type {
  AppliedJobView,
  ApplyReply,
  BatchReply,
  ComparisonReply,
  JobReply,
  PlanReply,
  QueryReply,
  SubmitReply,
  ValidationReply,
} from "../../core/api/replies/index.ts";
import { itemPath, NO_TIMEOUT, NODE_QUERY } from "./base-client.ts";
import type * as input from "./inputs.ts";
import { JobsClient } from "./jobs-client.ts";
import { sendBatch } from "./send-batch.ts";
import { sendJob } from "./send-job.ts";

/** The calls that take a job file or a query. */
export class SubmissionsClient extends JobsClient {
  /** Submits a job with its files. If the reply is lost, the request is repeated with the same key. */
  submit(
    job: input.JobSource,
    uploads?: input.Uploads,
    { idempotencyKey = randomUUID(), ...options }: input.SubmitOptions = {},
  ): Promise<SubmitReply> {
    return sendJob(this.api, "jobs", job, uploads, {
      idempotencyKey,
      ...options,
      isRepeatable: true,
      stores: true,
      checksFirst: true,
    });
  }

  /** Submits many jobs in one request. A job that is refused does not throw: its item has an `Error`. */
  submitBatch(
    jobs: input.BatchSource,
    uploads: input.Uploads = [],
    options: input.BatchOptions = {},
  ): Promise<BatchReply> {
    return sendBatch(this.api, jobs, uploads, options);
  }

  /** Submits a job, and waits until it has ended, however it ends. */
  async run(job: input.JobSource, uploads?: input.Uploads): Promise<JobReply> {
    const { JobID, JobVersion } = await this.submit(job, uploads);
    return this.waitForEnd(JobID, { job_version: JobVersion });
  }

  /** Runs SQL on the fleet. The reply lists the nodes that it lacks. An abort stops the query. */
  query(request: input.QueryInput, { signal }: { signal?: AbortSignal } = {}): Promise<QueryReply> {
    const content = { ...NO_TIMEOUT, body: Buffer.from(JSON.stringify(request)), signal };
    return this.api.json<QueryReply>("POST", "/api/v1/query", {}, content).catch((error) => {
      throw signal?.aborted ? signal.reason : error;
    });
  }

  validate(job: input.JobSource, uploads?: input.Uploads): Promise<ValidationReply> {
    return sendJob(this.api, "jobs/validate", job, uploads);
  }

  /** Compares a job with the stored job of the same name. */
  compare(job: input.JobSource, uploads?: input.Uploads): Promise<ComparisonReply> {
    return sendJob(this.api, "jobs/diff", job, uploads);
  }

  /** For a workflow, this plans one step, by default the first. */
  plan(job: input.JobSource, uploads?: input.Uploads, step?: string): Promise<PlanReply> {
    return sendJob(this.api, "jobs/plan", job, uploads, { ...NODE_QUERY, query: { step } });
  }

  /** Submits a named job, unless it has been applied in this form. */
  apply(
    job: input.JobSource,
    uploads?: input.Uploads,
    {
      applySet,
      dryRun,
      force,
      adopt,
      plannedQueues,
      scriptsDigest,
      ...options
    }: input.ApplyOptions = {},
  ): Promise<ApplyReply> {
    const query = {
      apply_set: applySet,
      dry_run: dryRun,
      force,
      adopt,
      planned_queues: plannedQueues,
      scripts_digest: scriptsDigest,
    };
    return sendJob(this.api, "jobs/apply", job, uploads, {
      ...options,
      query,
      isRepeatable: true,
      stores: !dryRun,
    });
  }

  /** The jobs that an apply set has applied and not pruned. */
  appliedJobs(applySet: string): Promise<AppliedJobView[]> {
    return this.api.items(itemPath("apply-sets", applySet));
  }

  /** Stops a job that the set applied, and takes it out of the set. */
  prune(
    applySet: string,
    job: { Namespace: string; Name: string; JobVersion?: number },
  ): Promise<{ EvaluationID: string }> {
    return this.api.submit("POST", `${itemPath("apply-sets", applySet)}/prune`, job);
  }
}
