import { DunlinError } from "../../../core/base/errors.ts";
import { encodeFrame, STDERR, STDOUT } from "../../../core/base/frames.ts";
import { quote, suggest } from "../../../core/base/messages.ts";
import { integer, oneOf, reading, text } from "../../../core/jobfile/schema/fields.ts";
import { type Execution, type ExecutionRef, refOf } from "../../../core/model/execution.ts";
import type { Job } from "../../../core/model/job.ts";
import { LogPlaces, PLACES_LENGTH_MAX, SOURCE } from "../../../core/model/log-places.ts";
import { partsOfRuns } from "../../../core/model/workflow.ts";
import { streamResponse, TEXT_HEADERS } from "../../http/streams.ts";
import { webSocketResponse } from "../../http/websocket.ts";
import { wantsWebSocket } from "../../http/websocket-upgrade.ts";
import { logMessages } from "../bacalhau/log-messages.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import { jobParam, ONE_JOB, STEP, stepParam } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { flagParameter, parameter } from "../framework/parameters.ts";
import { type LogPiece, type LogQuery, readJobLog } from "../logs/log-reader.ts";
import { readWorkflowLog } from "../logs/workflow-log.ts";

const STREAMS = { stdout: STDOUT, stderr: STDERR };

const EXECUTION = parameter("execution_id", text(64), "The start of an execution's ID");
const TASK = parameter("task", text(256), "The name of a task; by default the main task");
const STREAM = parameter("stream", oneOf(["stdout", "stderr"]), "By default both");
const FOLLOW = flagParameter("follow", "Streams until the job ends");
const TAIL = flagParameter("tail", "Skips the existing output");
const FORMAT = parameter("format", oneOf(["text", "frames", "resumable"]), "By default text");
const FROM = parameter(
  "from",
  text(PLACES_LENGTH_MAX).transform(reading(LogPlaces.parse)),
  "For resumable, how far each source has been read",
);
const FINAL_OUTPUT = flagParameter(
  "final_output",
  "For a workflow, only the last steps give their stdout",
);
const OFFSET = parameter("offset", integer(0, Number.MAX_SAFE_INTEGER), "Bytes to skip");

export function logRoutes(add: AddRoute, services: Services): void {
  const { records, logger } = services;

  async function executionParam(c: RouteContext, job: Job): Promise<ExecutionRef | undefined> {
    const prefix = EXECUTION.of(c);
    if (prefix === undefined) return undefined;
    const matching = async (jobId: string, version?: number): Promise<Execution[]> =>
      (await records.executions(jobId, version)).filter(({ id }) => id.startsWith(prefix));
    const current: Execution[] = [];
    for (const { jobId, version } of job.stepRuns
      ? partsOfRuns(job.stepRuns)
      : [{ jobId: job.id, version: job.version }])
      current.push(...(await matching(jobId, version)));
    const found = current.length > 0 ? current : await matching(job.id);
    if (found.length === 1 && found[0]) return refOf(found[0]);
    throw new DunlinError(
      found.length === 0 ? "NotFound" : "BadRequest",
      `${found.length === 0 ? "No" : "More than one"} execution of the job starts with ${quote(prefix)}`,
      "See their IDs with `dunlin job describe`.",
    );
  }

  async function taskParam(
    c: RouteContext,
    job: Job,
    step: string | undefined,
  ): Promise<string | undefined> {
    const name = TASK.of(c);
    if (name === undefined) return undefined;
    const specs =
      job.spec.Steps?.filter(({ Name }) => Name === (step ?? Name)) ??
      [job, ...(job.carried ?? [])].map(({ spec }) => spec);
    const names = specs.flatMap(({ Tasks }) => Tasks.map(({ Name }) => Name));
    if (names.includes(name)) return name;
    const hint = suggest(name, [...new Set(names)]);
    const owner = step === undefined ? "The job" : `The step ${step}`;
    throw new DunlinError("NotFound", `${owner} has no task ${quote(name)}`, hint);
  }

  async function logOf(
    c: RouteContext,
    job: Job,
    signal: AbortSignal,
    more: Pick<LogQuery, "isResumable" | "onGap"> = {},
  ): Promise<AsyncIterable<LogPiece>> {
    const stream = STREAM.of(c);
    const execution = await executionParam(c, job);
    const selection = { step: stepParam(c, job), isFinalOutput: FINAL_OUTPUT.of(c) };
    const ofExecution = execution && (await records.jobOf(execution));
    const query = {
      // A workflow's executions belong to the jobs of its steps.
      job: (job.stepRuns && ofExecution) ?? job,
      execution,
      task: await taskParam(c, ofExecution ?? job, selection.step),
      follow: FOLLOW.of(c),
      tail: TAIL.of(c),
      from: FROM.of(c) ?? new LogPlaces(),
      signal,
      ...more,
    };
    const pieces = query.job.stepRuns
      ? readWorkflowLog(services, query, selection)
      : readJobLog(services, query);
    return only(stream && STREAMS[stream], pieces);
  }

  /** Bacalhau's `job run --follow` shows only the log, so the log must say why a job never ran. */
  async function* logOrFailure(c: RouteContext, signal: AbortSignal): AsyncGenerator<LogPiece> {
    const asked = await jobParam(c, records);
    let isSilent = true;
    for await (const piece of await logOf(c, asked, signal)) {
      isSilent = false;
      yield piece;
    }
    const job = isSilent ? await jobParam(c, records, asked.version) : undefined;
    if (job?.state === "Failed" && !TAIL.of(c) && !STREAM.of(c))
      throw new DunlinError(
        "NotFound",
        `The job failed and printed nothing: ${job.message}`,
        job.failure?.hint ?? "See its history.",
      );
  }

  add("GET jobs/:id/logs", {
    id: "getLogs",
    summary: "What a job's runs have printed. It is also served as a websocket",
    parameters: [
      ...ONE_JOB,
      STEP,
      FINAL_OUTPUT,
      EXECUTION,
      TASK,
      STREAM,
      FOLLOW,
      TAIL,
      FORMAT,
      FROM,
      OFFSET,
    ],
    streams: ["text/plain", "application/octet-stream"],
    async handle(c) {
      const { incoming } = c.env;
      if (wantsWebSocket(incoming))
        return webSocketResponse(incoming, (signal) =>
          logMessages(logOrFailure(c, signal), logger),
        );
      const job = await jobParam(c, records);
      const format = FORMAT.of(c) ?? "text";
      const skip = { bytes: OFFSET.of(c) ?? 0 };
      const pieces = await logOf(c, job, disconnectSignal(c), {
        isResumable: format === "resumable",
        // The offset counts output that rotation dropped, so skipping further could hide new output.
        onGap: () => {
          skip.bytes = 0;
        },
      });
      const chunks = skipping(skip, render(pieces, format));
      const framedHeaders = { "Content-Type": "application/octet-stream" };
      return streamResponse(chunks, { headers: format === "text" ? TEXT_HEADERS : framedHeaders });
    },
  });
}

async function* only(
  stream: number | undefined,
  pieces: AsyncIterable<LogPiece>,
): AsyncGenerator<LogPiece> {
  for await (const piece of pieces)
    if (piece.type === SOURCE || (piece.bytes.length > 0 && (stream ?? piece.type) === piece.type))
      yield piece;
}

async function* render(
  pieces: AsyncIterable<LogPiece>,
  format: "text" | "frames" | "resumable",
): AsyncGenerator<Uint8Array> {
  let source = "";
  for await (const piece of pieces) {
    if (format === "resumable" && piece.source !== source)
      yield encodeFrame({ type: SOURCE, bytes: Buffer.from(piece.source) });
    source = piece.source;
    yield format === "text" ? piece.bytes : encodeFrame(piece);
  }
}

async function* skipping(
  skip: { bytes: number },
  chunks: AsyncIterable<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunks) {
    const left = skip.bytes;
    skip.bytes = Math.max(0, left - chunk.length);
    if (chunk.length > left) yield chunk.subarray(left);
  }
}
