import type { ExecutionView, JobReply } from "../../../core/api/replies/index.ts";
import { parseDocument } from "../../../core/jobfile/document.ts";
import { integer, isMap, oneOf, text, validate } from "../../../core/jobfile/schema/fields.ts";
import { type Execution, isLive } from "../../../core/model/execution.ts";
import { hasEnded, JOB_STATES, type Job } from "../../../core/model/job.ts";
import { JOB_TYPES } from "../../../core/model/job-spec.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { matchesAll } from "../../../core/model/selectors.ts";
import { readBody, SMALL_BODY_BYTES_MAX } from "../../http/request-body.ts";
import type { HistoryEvent } from "../../scheduler/plan/history.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import { ExecutionPages } from "../framework/execution-pages.ts";
import { ALL_VERSIONS, JOB_CHANGE, jobParam, ONE_JOB } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { PAGING, pageToken, pagingParams } from "../framework/paging.ts";
import {
  LABELS,
  NAMESPACE,
  namespaceFilter,
  parameter,
  SEARCH_TERMS,
  WAIT,
  wordsParameter,
} from "../framework/parameters.ts";
import { readJobBody } from "../submit/job-body.ts";
import {
  EXPECTED_JOB_ID,
  EXPECTED_VERSION,
  IDEMPOTENCY_KEY,
  submit,
} from "../submit/submission.ts";
import { eventView, executionView, jobViewer, submitReply } from "../views/jobs.ts";

const INCLUDED_EVENTS = { limit: 1000, reverse: true };

const shortText = text(1024);

const JOB_SET = parameter("job_set", shortText, "Only the jobs of this set");
const QUEUE = parameter("queue", shortText, "Only the jobs of this queue");
const STATES = wordsParameter("state", oneOf(JOB_STATES), "Only jobs in these states");
const TYPES = wordsParameter("type", oneOf(JOB_TYPES), "Only jobs of these types");
const SEARCH = parameter("search", shortText, "A part of the name, or the start of the ID");
const ORDER = parameter("order_by", oneOf(["created_at", "modified_at"]), "By default created_at");
const INCLUDE = wordsParameter(
  "include",
  oneOf(["executions", "history"]),
  "What to include in the reply",
);
const REASON = parameter("reason", shortText, "For the job's history");
const EVENT_TYPE = parameter("event_type", oneOf(["all", "job", "execution"]), "By default all");
const SINCE = parameter("since", integer(0, Number.MAX_SAFE_INTEGER), "In Unix seconds");
const EXECUTION = parameter("execution_id", shortText, "The start of an execution's ID");

export function jobRoutes(add: AddRoute, services: Services): void {
  const { jobs, records, links, writer, now } = services;
  const executionPages = new ExecutionPages(records);

  const viewsOf = (c: RouteContext, executions: Execution[]): Promise<ExecutionView[]> =>
    Promise.all(
      executions.map(async (each) =>
        executionView(writer.state, each, await links.resultOf(each, c.req.url, c.var.caller)),
      ),
    );

  async function describe(c: RouteContext, job: Job, include: string[]): Promise<JobReply> {
    const reply: JobReply = { Job: jobViewer(writer.state, now())(job) };
    if (include.includes("executions")) {
      reply.Executions = { Items: await viewsOf(c, await records.executionsOf(job)) };
    }
    if (include.includes("history")) {
      const { items } = await records.history(job.id, job.version, INCLUDED_EVENTS);
      reply.History = { Items: items.reverse().map(eventView) };
    }
    return reply;
  }

  async function mayHaveMoreEvents(job: Job, executionPrefix?: string): Promise<boolean> {
    if (hasEnded(job.state)) return false;
    if (executionPrefix === undefined) return true;
    return (await records.executionsOf(job)).some(
      (each) => each.id.startsWith(executionPrefix) && isLive(each),
    );
  }

  add("POST|PUT jobs", {
    id: "submitJob",
    summary: "Submits a job, or a new version of one",
    parameters: [NAMESPACE, WAIT, EXPECTED_VERSION, EXPECTED_JOB_ID, IDEMPOTENCY_KEY],
    takes: "job",
    reply: "SubmitReply",
    async handle(c) {
      const waitMs = WAIT.of(c);
      const expected = { version: EXPECTED_VERSION.of(c), jobId: EXPECTED_JOB_ID.of(c) };
      const submitted = await submit(services, c, await readJobBody(c), expected);
      const reply = submitReply(submitted);
      if (waitMs === undefined) return reply;
      const job = await jobs.waitForEnd(submitted, waitMs, disconnectSignal(c));
      return { ...reply, ...(await describe(c, job, ["executions"])) };
    },
  });

  add("GET jobs", {
    id: "listJobs",
    summary: "Jobs, the oldest first",
    parameters: [
      NAMESPACE,
      LABELS,
      JOB_SET,
      QUEUE,
      STATES,
      TYPES,
      SEARCH,
      SEARCH_TERMS,
      ORDER,
      ...PAGING,
    ],
    reply: "JobListing",
    async handle(c) {
      const { items, cursor, hasMore } = await records.jobs(ORDER.of(c) ?? "created_at", {
        ...pagingParams(c),
        accept: jobFilter(c),
      });
      const NextToken = hasMore ? pageToken(cursor) : "";
      return { Items: items.map(jobViewer(writer.state, now(), { isList: true })), NextToken };
    },
  });

  add("GET jobs/:id", {
    id: "getJob",
    summary: "A job, by its ID, its name or the start of its ID",
    parameters: [...ONE_JOB, INCLUDE, WAIT],
    reply: "JobReply",
    async handle(c) {
      const waitMs = WAIT.of(c);
      const found = await jobParam(c, records);
      const version = { jobId: found.id, version: found.version };
      const job =
        waitMs === undefined ? found : await jobs.waitForEnd(version, waitMs, disconnectSignal(c));
      return await describe(c, job, INCLUDE.of(c));
    },
  });

  add("DELETE jobs/:id", {
    id: "stopJob",
    summary: "Stops a job",
    parameters: [...JOB_CHANGE, REASON],
    reply: "StopReply",
    async handle(c) {
      const job = await jobParam(c, records);
      const body = parseDocument(await readBody(c.env.incoming, SMALL_BODY_BYTES_MAX));
      const given = (isMap(body) && (body.reason || body.Reason)) || REASON.of(c);
      const reason = given
        ? `Stopped: ${validate(shortText, given, "reason")}`
        : "Stopped on request";
      return { EvaluationID: await jobs.stop(job.id, reason, c.var.caller.name) };
    },
  });

  add("GET jobs/:id/executions", {
    id: "listExecutions",
    summary: "A job's executions",
    parameters: [...ONE_JOB, ALL_VERSIONS, ORDER, ...PAGING],
    reply: "ExecutionListing",
    async handle(c) {
      const job = await jobParam(c, records);
      const [isAll, isByChange] = [ALL_VERSIONS.of(c), ORDER.of(c) === "modified_at"];
      const name = [job.id, job.version, isAll, isByChange].join();
      const { items, token } = await executionPages.page(name, pagingParams(c), async () => {
        const all = await (isAll ? records.executions(job.id) : records.executionsOf(job));
        return isByChange ? all.sort((a, b) => a.modifiedAtMs - b.modifiedAtMs) : all;
      });
      return { Items: await viewsOf(c, items), NextToken: token };
    },
  });

  add("GET jobs/:id/history", {
    id: "listHistory",
    summary: "A job's events. There is a next page for as long as it has not ended",
    parameters: [...ONE_JOB, ALL_VERSIONS, EVENT_TYPE, SINCE, EXECUTION, ...PAGING],
    reply: "HistoryListing",
    async handle(c) {
      const job = await jobParam(c, records);
      const paging = pagingParams(c);
      // This check precedes the read, so that a job that ends in between does not lose its last events.
      const awaitsMore = !paging.reverse && (await mayHaveMoreEvents(job, EXECUTION.of(c)));
      const version = ALL_VERSIONS.of(c) ? undefined : job.version;
      const page = await records.history(job.id, version, { ...paging, accept: eventFilter(c) });
      // A client follows a job by asking for the next page until there is none.
      const NextToken = page.hasMore || awaitsMore ? pageToken(page.cursor) : "";
      return { Items: page.items.map(eventView), NextToken };
    },
  });
}

function jobFilter(c: RouteContext): (job: Job) => boolean {
  const [isListed, labels, jobSet] = [namespaceFilter(c), LABELS.of(c), JOB_SET.of(c)];
  const [states, types, search] = [STATES.of(c), TYPES.of(c), SEARCH.of(c)?.toLowerCase() ?? ""];
  const [queue, matchesTerms] = [QUEUE.of(c), SEARCH_TERMS.of(c)];
  return ({ id, state, spec }) =>
    (queue === undefined || queueOf(spec) === queue) &&
    isListed(spec.Namespace) &&
    matchesAll(spec.Labels, labels) &&
    (jobSet === undefined || spec.JobSet === jobSet) &&
    (states.length === 0 || states.includes(state)) &&
    (types.length === 0 || types.includes(spec.Type)) &&
    (id.startsWith(search) || spec.Name.toLowerCase().includes(search)) &&
    matchesTerms({ id, name: spec.Name, labels: spec.Labels });
}

function eventFilter(c: RouteContext): (event: HistoryEvent) => boolean {
  const type = EVENT_TYPE.of(c) ?? "all";
  const sinceMs = (SINCE.of(c) ?? 0) * 1000;
  const prefix = EXECUTION.of(c);
  return ({ executionId, atMs }) =>
    (type === "all" || type === (executionId ? "execution" : "job")) &&
    (prefix === undefined || executionId?.startsWith(prefix) === true) &&
    atMs >= sinceMs;
}
