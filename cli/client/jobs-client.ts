import type {
  DecisionReply,
  DiffReply,
  EventView,
  ExecutionView,
  JobReply,
  JobView,
  NodeOutcome,
  OutcomeGroup,
  OutcomeListing,
  RolloutReply,
  SubmitReply,
  VersionView,
} from "../../core/api/replies/index.ts";
import { parseDuration } from "../../core/base/duration.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { hasEnded } from "../../core/model/job.ts";
import type { RolloutAction } from "../../core/model/rollout.ts";
import { BaseClient, jobPath } from "./base-client.ts";
import type * as input from "./inputs.ts";
import { OUTAGE_BACKOFF, OUTAGE_FAILURES_MAX, type RetryPolicy, retryRequest } from "./retry.ts";

/** The calls about stored jobs, their versions and their bids. */
export class JobsClient extends BaseClient {
  async job(id: string, query: input.JobQuery = {}): Promise<JobReply> {
    return this.api.json("GET", jobPath(id), query, { graceMs: parseDuration(query.wait || "0") });
  }

  /** A `limit` of 0 lists all jobs. */
  jobs(query: input.JobsQuery = {}, limit = 0): Promise<JobView[]> {
    return this.api.items("jobs", query, limit);
  }

  /** Waits until a job has ended, even across a restart of the orchestrator. */
  async waitForEnd(id: string, version: input.OneJob = {}): Promise<JobReply> {
    const query: input.JobQuery = { ...version, include: ["executions"] };
    const policy: RetryPolicy = {
      backoff: OUTAGE_BACKOFF,
      shouldRetry: (error, failures) =>
        error instanceof DunlinError && error.retryable && failures <= OUTAGE_FAILURES_MAX,
    };
    // If this first request fails, a wrong address is more likely than an outage.
    let reply = await this.job(id, query);
    while (!hasEnded(reply.Job.State.StateType))
      reply = await retryRequest(policy, () => this.job(reply.Job.ID, { ...query, wait: "60s" }));
    return reply;
  }

  executions(id: string, query: input.VersionsQuery = {}): Promise<ExecutionView[]> {
    return this.api.items(`${jobPath(id)}/executions`, query);
  }

  /** Lists a job's events, oldest first. */
  async history(id: string, query: input.VersionsQuery = {}): Promise<EventView[]> {
    // In forward order, the API offers a next page until the job ends.
    const events = await this.api.items<EventView>(`${jobPath(id)}/history`, {
      ...query,
      reverse: true,
    });
    return events.reverse();
  }

  async outcomeSummary(id: string, query: input.OneJob = {}): Promise<OutcomeGroup[]> {
    return (
      await this.api.json<OutcomeListing>("GET", `${jobPath(id)}/nodes`, { ...query, limit: 1 })
    ).Summary;
  }

  outcomes(id: string): Promise<NodeOutcome[]> {
    return this.api.pages(`${jobPath(id)}/nodes`, {}, 0, (page: OutcomeListing) => page.Items);
  }

  async stop(id: string, reason?: string): Promise<{ EvaluationID: string }> {
    return this.api.json("DELETE", jobPath(id), { reason });
  }

  rerun(id: string, OnlyFailed = false): Promise<SubmitReply> {
    return this.api.submit("PUT", `${jobPath(id)}/rerun`, { OnlyFailed });
  }

  versions(id: string): Promise<VersionView[]> {
    return this.api.items(`${jobPath(id)}/versions`);
  }

  diff(id: string, from?: number): Promise<DiffReply> {
    return this.api.json("GET", `${jobPath(id)}/diff`, { from });
  }

  revert(id: string, JobVersion?: number): Promise<SubmitReply> {
    return this.api.submit("PUT", `${jobPath(id)}/revert`, { JobVersion });
  }

  rollout(id: string): Promise<RolloutReply> {
    return this.api.json("GET", `${jobPath(id)}/rollout`, { limit: 1000 });
  }

  steerRollout(id: string, Action: RolloutAction, All?: boolean): Promise<RolloutReply> {
    return this.api.submit("PUT", `${jobPath(id)}/rollout`, { Action, All });
  }

  heldBids(): Promise<ExecutionView[]> {
    return this.api.items("bids");
  }

  decideBids(id: string, decision: input.BidDecision): Promise<DecisionReply> {
    return this.api.submit("PUT", `${jobPath(id)}/bids`, decision);
  }
}
