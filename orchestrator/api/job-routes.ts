import { Hono } from "hono";
import { parseDocument } from "../../core/model/document.ts";
import type { Execution } from "../../core/model/execution.ts";
import type { HistoryEvent } from "../../core/model/history.ts";
import { hasEnded, type Job } from "../../core/model/job.ts";
import { integer, isMap, oneOf, text, validate } from "../../core/model/schema/fields.ts";
import { matchesAll } from "../../core/model/selectors.ts";
import { countedRuns } from "../../core/model/shares.ts";
import type { Spec } from "../../core/model/task.ts";
import { readBody, SMALL_BODY_BYTES_MAX } from "../http/request-body.ts";
import type { Receipt } from "../jobs.ts";
import { departureOf, type Env, type RouteContext, type Services } from "./context.ts";
import { storeInlineContent } from "./inline-content.ts";
import { readJobBody } from "./job-body.ts";
import {
  durationSchema,
  flagParam,
  jobParam,
  labelsParam,
  namespaceParam,
  pageOf,
  pageToken,
  pagingParams,
  param,
} from "./query.ts";
import {
  type EventView,
  type ExecutionView,
  eventView,
  executionView,
  type JobView,
  jobView,
} from "./views.ts";

const USUAL_WAIT_MS = 30_000;
const INCLUDED_EVENTS_MAX = 1000;

export interface Listing<T> {
  Items: T[];
  NextToken: string;
}

export interface JobReply {
  Job: JobView;
  Executions?: { Items: ExecutionView[] };
  History?: { Items: EventView[] };
}

export interface SubmitReply extends Partial<JobReply> {
  JobID: string;
  JobVersion: number;
  EvaluationID: string;
  Warnings: string[];
  /** These two appear when the name was in use. */
  Changes?: string[];
  NodesTouched?: number;
}

export type ResultView = Spec & {
  ExecutionID: string;
  NodeID: string;
  PartitionIndex: number;
};

const orderSchema = oneOf(["created_at", "modified_at"]);
const eventTypeSchema = oneOf(["all", "job", "execution"]);
const includeSchema = oneOf(["executions", "history"]);
const sinceSchema = integer(0, Number.MAX_SAFE_INTEGER);
const shortText = text(1024);

export function jobRoutes({ jobs, records, blobs, links, storage }: Services): Hono<Env> {
  const app = new Hono<Env>();

  const viewsOf = (c: RouteContext, executions: Execution[]): Promise<ExecutionView[]> =>
    Promise.all(
      executions.map(async (each) => executionView(each, await links.resultOf(each, c.req.url))),
    );

  async function describe(c: RouteContext, job: Job, include: string[]): Promise<JobReply> {
    const reply: JobReply = { Job: jobView(job) };
    if (include.includes("executions")) {
      reply.Executions = { Items: await viewsOf(c, await records.executions(job.id, job.version)) };
    }
    if (include.includes("history")) {
      const { items } = await records.history(job.id, job.version, {
        limit: INCLUDED_EVENTS_MAX,
        reverse: true,
      });
      reply.History = { Items: items.reverse().map(eventView) };
    }
    return reply;
  }

  app.on(["POST", "PUT"], "/", async (c) => {
    const waitMs = waitParam(c);
    const { submission, uploads } = await readJobBody(c);
    storage.checkPublisher(submission.spec);
    const spec = await storeInlineContent(submission.spec, uploads, blobs);
    const receipt = await jobs.submit({ ...submission, spec });
    const reply = submitReply(receipt);
    if (waitMs === undefined) return c.json(reply);
    const job = await jobs.waitForEnd(receipt, waitMs, departureOf(c));
    return c.json({ ...reply, ...(await describe(c, job, ["executions"])) });
  });

  app.get("/", async (c) => {
    const [namespace, labels] = [namespaceParam(c), labelsParam(c)];
    const { items, cursor, hasMore } = await records.jobs(
      param(c, "order_by", orderSchema) ?? "created_at",
      {
        ...pagingParams(c),
        accept: ({ spec }) =>
          (!namespace || spec.Namespace === namespace) && matchesAll(spec.Labels, labels),
      },
    );
    const NextToken = hasMore ? pageToken(cursor) : "";
    return c.json({ Items: items.map(jobView), NextToken } satisfies Listing<JobView>);
  });

  app.get("/:id", async (c) => {
    const include = (c.req.query("include") ?? "")
      .split(",")
      .filter((part) => part !== "")
      .map((part) => validate(includeSchema, part, "include"));
    const waitMs = waitParam(c);
    const found = await jobParam(c, records);
    const version = { jobId: found.id, version: found.version };
    const job =
      waitMs === undefined ? found : await jobs.waitForEnd(version, waitMs, departureOf(c));
    return c.json(await describe(c, job, include));
  });

  app.delete("/:id", async (c) => {
    const job = await jobParam(c, records);
    const body = parseDocument(await readBody(c.env.incoming, SMALL_BODY_BYTES_MAX));
    const given = (isMap(body) && (body.reason || body.Reason)) || c.req.query("reason");
    const reason = given
      ? `Stopped: ${validate(shortText, given, "reason")}`
      : "Stopped on request";
    return c.json({ EvaluationID: await jobs.stop(job.id, reason) });
  });

  app.get("/:id/executions", async (c) => {
    const job = await jobParam(c, records);
    const executions = await records.executions(job.id, versionParam(c, job));
    if (param(c, "order_by", orderSchema) === "modified_at") {
      executions.sort((a, b) => a.modifiedAtMs - b.modifiedAtMs);
    }
    const { items, token } = pageOf(executions, pagingParams(c));
    return c.json({
      Items: await viewsOf(c, items),
      NextToken: token,
    } satisfies Listing<ExecutionView>);
  });

  app.get("/:id/history", async (c) => {
    const job = await jobParam(c, records);
    const paging = pagingParams(c);
    const page = await records.history(job.id, versionParam(c, job), {
      ...paging,
      accept: eventFilter(c),
    });
    // A client follows a job by asking for the next page until there is none.
    const goesOn = page.hasMore || (!paging.reverse && !hasEnded(job.state));
    const NextToken = goesOn ? pageToken(page.cursor) : "";
    return c.json({ Items: page.items.map(eventView), NextToken } satisfies Listing<EventView>);
  });

  app.get("/:id/results", async (c) => {
    const job = await jobParam(c, records);
    const Items: ResultView[] = [];
    for (const execution of countedRuns(job.spec, await records.executions(job.id, job.version))) {
      const result = await links.resultOf(execution, c.req.url);
      const { id: ExecutionID, nodeId: NodeID, partition: PartitionIndex } = execution;
      if (result) Items.push({ ...result, ExecutionID, NodeID, PartitionIndex });
    }
    return c.json({ Items, NextToken: "" } satisfies Listing<ResultView>);
  });

  return app;
}

export function submitReply({
  jobId,
  version,
  evaluationId,
  warnings,
  update,
}: Receipt): SubmitReply {
  return {
    JobID: jobId,
    JobVersion: version,
    EvaluationID: evaluationId,
    Warnings: warnings,
    Changes: update?.changes,
    NodesTouched: update?.nodesTouched,
  };
}

function waitParam(c: RouteContext): number | undefined {
  const value = c.req.query("wait")?.toLowerCase();
  if (value === undefined || value === "false") return undefined;
  return value === "" || value === "true" ? USUAL_WAIT_MS : validate(durationSchema, value, "wait");
}

function versionParam(c: RouteContext, job: Job): number | undefined {
  return flagParam(c, "all_job_versions") ? undefined : job.version;
}

function eventFilter(c: RouteContext): (event: HistoryEvent) => boolean {
  const type = param(c, "event_type", eventTypeSchema) ?? "all";
  const sinceMs = (param(c, "since", sinceSchema) ?? 0) * 1000;
  const prefix = param(c, "execution_id", shortText);
  return ({ executionId, atMs }) =>
    (type === "all" || type === (executionId ? "execution" : "job")) &&
    (prefix === undefined || executionId?.startsWith(prefix) === true) &&
    atMs >= sinceMs;
}
