import { Hono } from "hono";
import { parseDocument } from "../../core/model/document.ts";
import { DunlinError, invalid } from "../../core/model/errors.ts";
import { hasEnded, type Job } from "../../core/model/job.ts";
import { fields, flag, integer, text, validate } from "../../core/model/schema/fields.ts";
import { readBody, SMALL_BODY_BYTES_MAX } from "../http/request-body.ts";
import { explainWaiting } from "../scheduler/explain.ts";
import type { Env, Services } from "./context.ts";
import { submitReply } from "./job-routes.ts";
import {
  type NodeOutcome,
  nodeOutcomes,
  type OutcomeGroup,
  summarise,
  WORST_FIRST,
} from "./node-outcomes.ts";
import { jobParam, pageOf, pagingParams } from "./query.ts";

export interface OutcomeListing {
  Summary: OutcomeGroup[];
  Items: NodeOutcome[];
  NextToken: string;
}

// The ignored fields are those that Bacalhau's clients add.
const rerunSchema = fields(
  {
    JobVersion: integer(0, Number.MAX_SAFE_INTEGER).default(0),
    OnlyFailed: flag.default(false),
    Reason: text().optional(),
  },
  ["JobID", "JobIDOrName", "Namespace", "IdempotencyToken", "Credential", "Headers"],
);

/** A job node by node, and running it again on all of them or on some. */
export function jobNodeRoutes({ jobs, records, writer, now }: Services): Hono<Env> {
  const app = new Hono<Env>();

  async function outcomesOf(job: Job): Promise<NodeOutcome[]> {
    const executions = await records.executions(job.id, job.version);
    return nodeOutcomes(
      job,
      executions,
      hasEnded(job.state) ? undefined : explainWaiting(writer.state, job.id, now()),
    );
  }

  async function nodesToRedo(job: Job): Promise<string[]> {
    if (job.spec.Type !== "ops")
      throw invalid("OnlyFailed: is for ops jobs", "Rerun the whole job.");
    const nodeIds = (await outcomesOf(job))
      .filter(({ State }) => State !== "Completed")
      .map(({ NodeID }) => NodeID);
    if (nodeIds.length > 0) return nodeIds;
    throw new DunlinError(
      "ResourceInUse",
      "The job has no node that failed or was skipped",
      "Rerun the whole job.",
    );
  }

  app.get("/:id/nodes", async (c) => {
    const outcomes = await outcomesOf(await jobParam(c, records));
    const { items, token } = pageOf(outcomes, pagingParams(c));
    return c.json({
      Summary: summarise(outcomes, WORST_FIRST),
      Items: items,
      NextToken: token,
    } satisfies OutcomeListing);
  });

  app.on(["PUT", "POST"], "/:id/rerun", async (c) => {
    const body = parseDocument(await readBody(c.env.incoming, SMALL_BODY_BYTES_MAX)) ?? {};
    const { JobVersion, OnlyFailed } = validate(rerunSchema, body, "The request");
    const job = await jobParam(c, records, JobVersion);
    const targets = OnlyFailed ? await nodesToRedo(job) : undefined;
    return c.json(submitReply(await jobs.rerun(job, targets)));
  });

  return app;
}
