import type { QueryReply } from "../../../core/api/replies/index.ts";
import { DunlinError } from "../../../core/base/errors.ts";
import { RunError } from "../../../core/base/failure.ts";
import type { Chunks } from "../../../core/base/frames.ts";
import { type QueryRequest, queryFields, queryJob } from "../../../core/jobfile/query-job.ts";
import { readSubmission } from "../../../core/jobfile/schema/job-schema.ts";
import { streamResponse } from "../../http/streams.ts";
import type { Merged } from "../../query/merger.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import type { AddRoute } from "../framework/operation.ts";
import { NAMESPACE, oneNamespace } from "../framework/parameters.ts";
import { type Answered, collect, type Outcomes, unreadableIn } from "../query/collect.ts";
import { checkFailures, statementError } from "../query/failures.ts";
import { askWithSameTypes } from "../query/same-types.ts";
import { waitForNodes } from "../query/wait-for-nodes.ts";
import { submit } from "../submit/submission.ts";

export function queryRoutes(add: AddRoute, services: Services): void {
  const { jobs, merger, writer } = services;

  add("POST /api/v1/query", {
    id: "runQuery",
    summary: "Runs SQL on each node, and answers with the merged rows",
    parameters: [NAMESPACE],
    fields: queryFields,
    reply: "QueryReply",
    async handle(c, request) {
      const signal = disconnectSignal(c);
      try {
        return await answer(c, request, signal);
      } catch (error) {
        if (!signal.aborted) throw error;
        throw new DunlinError("BadRequest", "The client has gone", "Send the query again.");
      }
    },
  });

  async function answer(
    c: RouteContext,
    request: QueryRequest,
    signal: AbortSignal,
  ): Promise<Response> {
    const submissionOf = (asked: QueryRequest): ReturnType<typeof readSubmission> =>
      readSubmission(queryJob(asked, oneNamespace(c)));
    // A request that makes no valid job is refused before it takes a turn in the sandbox.
    submissionOf(request);
    merger.admit(signal);
    const check = async (field: "Query" | "Merge", columns?: string[]): Promise<void> => {
      const statement = request[field];
      const mistake = statement && (await merger.findMistake(statement, columns, signal));
      if (mistake) throw statementError(field, mistake);
    };
    await check("Query");
    await check("Merge");

    const jobIds: string[] = [];
    const checkMerge = request.Merge ? (columns: string[]) => check("Merge", columns) : undefined;
    const ask = async (asked: QueryRequest): Promise<Outcomes> => {
      const submission = submissionOf(asked);
      const submitted = await submit(services, c, { submission, uploads: new Map() });
      jobIds.push(submitted.jobId);
      return waitForNodes(services, submitted, checkMerge, signal)
        .then((job) => collect(services, job, signal))
        .finally(() => stopIfLive(submitted.jobId));
    };
    const { answered, missing } = await askWithSameTypes(request, ask);
    if (answered.length + missing.length === 0)
      throw new DunlinError(
        "NotFound",
        "No node matches this query",
        "See the nodes and their labels with `dunlin node list`.",
      );
    checkFailures(missing, answered.length > 0);

    const { columns, rows } = await merge(request, answered, signal);
    const reply: Omit<QueryReply, "Rows"> = {
      JobID: jobIds[0] as string,
      Answered: answered.map(({ Node }) => Node),
      Missing: missing.map(({ Node, Reason }) => ({ Node, Reason })),
      Unreadable: unreadableIn(answered),
      Columns: columns,
    };
    return streamResponse(withRows(reply, rows), {
      headers: { "Content-Type": "application/json" },
    });
  }

  async function stopIfLive(jobId: string): Promise<void> {
    if (!writer.state.job(jobId)) return;
    // The job may have just ended. If the store has failed, the job's own time limit ends it.
    await jobs.beginStop(jobId, "the query no longer waits for it").catch(() => {});
  }

  async function merge(
    { Merge, MaxRows }: QueryRequest,
    answered: Answered[],
    signal: AbortSignal,
  ): Promise<Merged> {
    const own = answered[0]?.columns;
    if (!own) return { columns: [], rows: [] };
    const Query = Merge ?? withoutLabels(own.length);
    try {
      const merged = await merger.merge({ Query, MaxRows }, answered, signal);
      return Merge ? merged : { ...merged, columns: ["node", ...own] };
    } catch (error) {
      if (!(error instanceof RunError)) throw error;
      throw statementError(Merge ? "Merge" : "All nodes together", error.failure);
    }
  }
}

/** Selects the columns by position, so that no name from a node becomes part of a statement. */
function withoutLabels(count: number): string {
  const names = Array.from({ length: count }, (_, index) => `c${index}`).join();
  return `WITH r(node, ${names}, labels) AS (SELECT * FROM results) SELECT node, ${names} FROM r`;
}

async function* withRows(reply: object, rows: Chunks): AsyncGenerator<Uint8Array> {
  yield Buffer.from(`${JSON.stringify(reply).slice(0, -1)},"Rows":[`);
  yield* rows;
  yield Buffer.from("]}\n");
}
