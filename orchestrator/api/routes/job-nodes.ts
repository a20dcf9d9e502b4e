import { WORST_FIRST } from "../../../core/api/outcome-states.ts";
import type { NodeOutcome } from "../../../core/api/replies/index.ts";
import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { fields, flag, integer, text } from "../../../core/jobfile/schema/fields.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { runTraitsOf } from "../../../core/model/job-kinds.ts";
import { explainWaiting } from "../../scheduler/queries/explain.ts";
import type { Services } from "../framework/context.ts";
import { JOB_CHANGE, jobParam, ONE_JOB } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, PAGING } from "../framework/paging.ts";
import { submitReply } from "../views/jobs.ts";
import { nodeOutcomes, summarise } from "../views/node-outcomes.ts";

// The ignored fields are those that Bacalhau's clients add.
const rerunSchema = fields(
  {
    JobVersion: integer(0, Number.MAX_SAFE_INTEGER).default(0),
    OnlyFailed: flag.default(false),
    Reason: text().optional(),
  },
  ["JobID", "JobIDOrName", "Namespace", "IdempotencyToken", "Credential", "Headers"],
);

export async function outcomesOf(
  { records, writer, now }: Services,
  job: Job,
): Promise<NodeOutcome[]> {
  const executions = await records.executionsOf(job);
  return nodeOutcomes(
    job,
    executions,
    (nodeId) => writer.state.presence(nodeId).connected,
    hasEnded(job.state) ? undefined : explainWaiting(writer.state, job.id, now()),
  );
}

/** A job's state on each node, and reruns on all nodes or only the failed ones. */
export function jobNodeRoutes(add: AddRoute, services: Services): void {
  const { jobs, records } = services;

  async function nodesToRedo(job: Job): Promise<string[]> {
    if (!runTraitsOf(job.spec).skipsNodes)
      throw invalid("OnlyFailed: is for ops jobs", "Rerun the whole job.");
    const nodeIds = (await outcomesOf(services, job))
      .filter(({ State }) => State !== "Completed")
      .map(({ NodeID }) => NodeID);
    if (nodeIds.length > 0) return nodeIds;
    throw new DunlinError(
      "ResourceInUse",
      "The job has no node that failed or was skipped",
      "Rerun the whole job.",
    );
  }

  add("GET jobs/:id/nodes", {
    id: "listJobNodes",
    summary: "A job's state on each node, and why it waits",
    parameters: [...ONE_JOB, ...PAGING],
    reply: "OutcomeListing",
    async handle(c) {
      const outcomes = await outcomesOf(services, await jobParam(c, records));
      return { Summary: summarise(outcomes, WORST_FIRST), ...listing(c, outcomes) };
    },
  });

  add("PUT|POST jobs/:id/rerun", {
    id: "rerunJob",
    summary: "Runs a version again, as the next one",
    parameters: JOB_CHANGE,
    reply: "SubmitReply",
    fields: rerunSchema,
    async handle(c, { JobVersion, OnlyFailed }) {
      const job = await jobParam(c, records, JobVersion);
      const targets = OnlyFailed ? await nodesToRedo(job) : undefined;
      return submitReply(await jobs.rerun(job, targets, c.var.caller.name));
    },
  });
}
