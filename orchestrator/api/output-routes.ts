import { Hono } from "hono";
import { DunlinError } from "../../core/model/errors.ts";
import { type Execution, type ExecutionRef, isKept, refOf } from "../../core/model/execution.ts";
import { encodeFrame, type Frame, STDERR, STDOUT } from "../../core/model/frames.ts";
import type { Job } from "../../core/model/job.ts";
import { oneOf, text } from "../../core/model/schema/fields.ts";
import { quote } from "../../core/model/wording.ts";
import { outputEntries, packArchive } from "../../core/platform/archive.ts";
import { blobResponse, requireBlob, streamResponse } from "../http/streams.ts";
import { departureOf, type Env, type RouteContext, type Services } from "./context.ts";
import { recallResult } from "./kept-result.ts";
import { readJobLog, readLog } from "./log-reader.ts";
import { flagParam, jobParam, param } from "./query.ts";
import { RESULTS_PATH } from "./result-links.ts";

/** A guest's output must never be taken for a page. */
export const TEXT_HEADERS = {
  "Content-Type": "text/plain; charset=utf-8",
  "X-Content-Type-Options": "nosniff",
};

const STREAMS = { stdout: STDOUT, stderr: STDERR };
const streamSchema = oneOf(["stdout", "stderr"]);
const formatSchema = oneOf(["text", "frames"]);
const prefixSchema = text(64);

export function outputRoutes(services: Services): Hono<Env> {
  const { records, blobs, links } = services;
  const app = new Hono<Env>();

  async function executionParam(c: RouteContext, job: Job): Promise<ExecutionRef | undefined> {
    const prefix = param(c, "execution_id", prefixSchema);
    if (prefix === undefined) return undefined;
    const matching = async (version?: number): Promise<Execution[]> =>
      (await records.executions(job.id, version)).filter(({ id }) => id.startsWith(prefix));
    const current = await matching(job.version);
    const found = current.length > 0 ? current : await matching();
    if (found.length === 1 && found[0]) return refOf(found[0]);
    throw new DunlinError(
      found.length === 0 ? "NotFound" : "BadRequest",
      `${found.length === 0 ? "No" : "More than one"} execution of the job starts with ${quote(prefix)}`,
      "See their IDs with `dunlin job describe`.",
    );
  }

  app.get("/api/v1/orchestrator/jobs/:id/logs", async (c) => {
    const job = await jobParam(c, records);
    const stream = param(c, "stream", streamSchema);
    const isFramed = param(c, "format", formatSchema) === "frames";
    const frames = readJobLog(services, {
      job,
      execution: await executionParam(c, job),
      follow: flagParam(c, "follow"),
      tail: flagParam(c, "tail"),
      signal: departureOf(c),
    });
    const chunks = render(frames, stream && STREAMS[stream], isFramed);
    const framedHeaders = { "Content-Type": "application/octet-stream" };
    return streamResponse(chunks, { headers: isFramed ? framedHeaders : TEXT_HEADERS });
  });

  app.get(`${RESULTS_PATH}/:jobId/:jobVersion/:archive`, async (c) => {
    links.verify(c.req.url);
    const { jobId, jobVersion, archive } = c.req.param();
    const executionId = archive.replace(/\.tar\.gz$/, "");
    const execution = await records.execution({
      jobId,
      jobVersion: Number(jobVersion),
      executionId,
    });
    if (!execution?.output || !execution.published) {
      throw new DunlinError("NotFound", "That result is gone", "Run the job again.");
    }
    if (isKept(execution)) await recallResult(services, execution, departureOf(c));
    const { Blob } = execution.published.Params;
    if (Blob) return blobResponse(blobs, Blob, c.req.header("Range"), "application/gzip");

    // A task without result directories uploads no archive: its log is all there is.
    if (execution.output.blob) await requireBlob(blobs, execution.output.blob);
    const entries = outputEntries(execution.output, () => readLog(services, execution));
    const chunks = { [Symbol.asyncIterator]: () => packArchive(entries)[Symbol.asyncIterator]() };
    return streamResponse(chunks, { headers: { "Content-Type": "application/gzip" } });
  });

  return app;
}

async function* render(
  frames: AsyncIterable<Frame>,
  stream: number | undefined,
  isFramed: boolean,
): AsyncGenerator<Uint8Array> {
  for await (const frame of frames) {
    if (frame.bytes.length === 0 || (stream !== undefined && frame.type !== stream)) continue;
    yield isFramed ? encodeFrame(frame) : frame.bytes;
  }
}
