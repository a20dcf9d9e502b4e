import type { ResultView, UndownloadedView } from "../../../core/api/replies/index.ts";
import { DunlinError, messageOf } from "../../../core/base/errors.ts";
import { parseInstant } from "../../../core/base/instant.ts";
import { reading, text } from "../../../core/jobfile/schema/fields.ts";
import { type Execution, isKept } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { outputEntries, packArchive } from "../../../core/platform/archive.ts";
import { requestResult } from "../../fleet/request-result.ts";
import { blobResponse, requireBlob, streamResponse } from "../../http/streams.ts";
import type { Undownloaded } from "../../retention/undownloaded-results.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import {
  ALL_VERSIONS,
  JOB_VERSION,
  jobParam,
  latestJobParam,
  ONE_JOB,
} from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, optionalPagingParams, PAGING, pageByKey } from "../framework/paging.ts";
import {
  flagParameter,
  NAMESPACE,
  namespaceFilter,
  parameter,
  wordsParameter,
} from "../framework/parameters.ts";
import { RESULTS_PATH } from "../framework/result-links.ts";
import { readLog } from "../logs/log-reader.ts";
import { resultsOf, type StoredResult } from "../results/job-results.ts";

const ARCHIVE_PATH = `${RESULTS_PATH}/:jobId/:jobVersion/:archive`;

const SIGNING = ["expires", "token_id", "signature"].map((name) =>
  parameter(name, text(256), "As in the link that the job's /results gave"),
);
const CONFIRMS = flagParameter(
  "confirms",
  "The result counts as downloaded only after a POST to the link",
);
const NODES = wordsParameter("node", text(1024), "Only the results of these nodes");

export function resultRoutes(add: AddRoute, services: Services): void {
  const { records, blobs, links, undownloaded, retention, logger, now } = services;
  const instant = text(64).transform(reading((typed) => parseInstant(typed, now().wallMs)));
  const forms = "ISO 8601, Unix seconds, or a duration such as 24h for that long ago";
  const since = parameter("since", instant, `Only the runs from this time on: ${forms}`);
  const until = parameter("until", instant, "Only the runs before this time");

  /** A result that its node still keeps will be the only copy as soon as it is sent. */
  async function isUndownloaded(execution: Execution): Promise<boolean> {
    if (await undownloaded.has(execution)) return true;
    const digest = execution.published?.Params.Blob ?? "";
    return isKept(execution) && (await blobs.size(digest)) === undefined;
  }

  async function viewOf(
    c: RouteContext,
    { execution, atMs, directory }: StoredResult,
  ): Promise<ResultView[]> {
    const result = await links.resultOf(execution, c.req.url, c.var.caller);
    if (!result) return [];
    return [
      {
        ...result,
        ExecutionID: execution.id,
        NodeID: execution.nodeId,
        PartitionIndex: execution.partition,
        JobID: execution.jobId,
        Directory: directory,
        JobVersion: execution.jobVersion,
        Time: new Date(atMs).toISOString(),
        State: execution.state,
        FileWarnings: execution.filesLeft,
        Undownloaded: (await isUndownloaded(execution)) || undefined,
      },
    ];
  }

  /** `authenticateLink` has checked the link. */
  async function linkedExecution(c: RouteContext): Promise<Execution> {
    const { jobId = "", jobVersion, archive = "" } = c.req.param();
    const executionId = archive.replace(/\.tar\.gz$/, "");
    const stored = await records.execution({ jobId, jobVersion: Number(jobVersion), executionId });
    const [execution] = await undownloaded.withResults(stored ? [stored] : []);
    if (!execution?.published) throw resultIsGone();
    return execution;
  }

  /** Wraps a response so that the result is marked as downloaded once the last byte is sent. */
  function countingDownload(c: RouteContext, execution: Execution, response: Response): Response {
    let isRead = false;
    c.env.outgoing.once("finish", () => {
      if (!isRead) return;
      undownloaded.markDownloaded(execution).catch((error: unknown) => {
        logger.warn({ error: messageOf(error) }, "Could not record a result's download");
      });
    });
    async function* chunks(): AsyncGenerator<Uint8Array> {
      yield* response.body as AsyncIterable<Uint8Array>;
      isRead = true;
    }
    return streamResponse(chunks(), { headers: response.headers });
  }

  add("GET jobs/:id/results", {
    id: "listResults",
    summary: "A job's results, including those of a trigger's stored runs. Paged only on request",
    parameters: [...ONE_JOB, ALL_VERSIONS, since, until, NODES, ...PAGING],
    reply: "ResultListing",
    async handle(c) {
      const job = await jobParam(c, records);
      const results = await resultsOf(services, job, {
        allVersions: ALL_VERSIONS.of(c) || (job.spec.Trigger !== undefined && !JOB_VERSION.of(c)),
        sinceMs: since.of(c) ?? Number.NEGATIVE_INFINITY,
        untilMs: until.of(c) ?? Number.POSITIVE_INFINITY,
        nodeIds: NODES.of(c),
      });
      const { items, token } = pageByKey(results, optionalPagingParams(c));
      const Items: ResultView[] = [];
      for (const result of items) Items.push(...(await viewOf(c, result)));
      return { Items, NextToken: token };
    },
  });

  add(`GET ${ARCHIVE_PATH}`, {
    id: "downloadResult",
    summary: "A result's archive, for whoever has its signed link",
    role: "anyone",
    parameters: [...SIGNING, CONFIRMS],
    streams: ["application/gzip"],
    also: { 206: "The requested Range", 302: "The result is in S3, at the Location" },
    async handle(c) {
      const execution = await linkedExecution(c);
      if (execution.published?.Type !== "local") {
        const url = await links.redirectFor(execution);
        if (url === undefined) throw resultIsGone();
        return c.redirect(url);
      }
      if (isKept(execution)) await requestResult(services, execution, disconnectSignal(c));
      const Blob = execution.published.Params.Blob;
      if (Blob) {
        const response = await blobResponse(blobs, Blob, c.req.header("Range"), "application/gzip");
        const counts =
          response.status === 200 && !CONFIRMS.of(c) && (await undownloaded.has(execution));
        return counts ? countingDownload(c, execution, response) : response;
      }

      // A task without result directories uploads no archive, so one is built from its log.
      if (!execution.output) throw resultIsGone();
      if (execution.output.blob) await requireBlob(blobs, execution.output.blob);
      const entries = outputEntries(execution.output, () => readLog(services, execution));
      const chunks = { [Symbol.asyncIterator]: () => packArchive(entries)[Symbol.asyncIterator]() };
      return streamResponse(chunks, { headers: { "Content-Type": "application/gzip" } });
    },
  });

  add(`POST ${ARCHIVE_PATH}`, {
    id: "confirmDownload",
    summary: "Says that the result at this signed link is saved, so that retention may remove it",
    role: "anyone",
    parameters: SIGNING,
    reply: "Empty",
    async handle(c) {
      await undownloaded.markDownloaded(await linkedExecution(c));
      return {};
    },
  });

  add("GET undownloaded", {
    id: "listUndownloaded",
    summary: "The jobs with results that are kept until they are downloaded, the largest first",
    parameters: [NAMESPACE, ...PAGING],
    reply: "UndownloadedListing",
    async handle(c) {
      const isListed = namespaceFilter(c);
      await undownloaded.load();
      const views: UndownloadedView[] = [];
      for (const jobId of undownloaded.jobIds()) {
        const job = await records.job(jobId);
        if (job && isListed(job.spec.Namespace))
          views.push(undownloadedView(job, undownloaded.ofJob(jobId)));
      }
      views.sort((a, b) => b.Size - a.Size);
      return listing(c, views);
    },
  });

  add("DELETE jobs/:id/undownloaded", {
    id: "discardUndownloaded",
    summary: "Permanently removes the undownloaded results of all of a job's versions",
    parameters: [NAMESPACE],
    reply: "UndownloadedView",
    async handle(c) {
      const job = await latestJobParam(c, records);
      return undownloadedView(job, await retention.discardUndownloaded(job.id, c.var.caller.name));
    },
  });
}

function undownloadedView({ id, spec }: Job, results: Undownloaded[]): UndownloadedView {
  return {
    JobID: id,
    Name: spec.Name,
    Namespace: spec.Namespace,
    Count: results.length,
    Size: results.reduce((sum, { bytes }) => sum + bytes, 0),
  };
}

function resultIsGone(): DunlinError {
  return new DunlinError("NotFound", "That result is gone", "Run the job again.");
}
