import { WORST_FIRST } from "../../../core/api/outcome-states.ts";
import { fields, flag, integer, text } from "../../../core/jobfile/schema/fields.ts";
import type { Services } from "../framework/context.ts";
import { JOB_CHANGE, jobParam, ONE_JOB } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, PAGING } from "../framework/paging.ts";
import { outcomesOf, restOf } from "../results/outcomes.ts";
import { submitReply } from "../views/jobs.ts";
import { summarise } from "../views/node-outcomes.ts";

// The ignored fields are those that Bacalhau's clients add.
const rerunSchema = fields(
  {
    JobVersion: integer(0, Number.MAX_SAFE_INTEGER).default(0),
    OnlyFailed: flag.default(false),
    Reason: text().optional(),
  },
  ["JobID", "JobIDOrName", "Namespace", "IdempotencyToken", "Credential", "Headers"],
);

/** A job's state on each node, and reruns on all nodes or only the failed ones. */
export function jobNodeRoutes(add: AddRoute, services: Services): void {
  const { jobs, records } = services;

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
      const rest = OnlyFailed ? await restOf(services, job) : undefined;
      return submitReply(await jobs.rerun(job, rest, c.var.caller.name));
    },
  });
}
