import type { NodeOutcome } from "../../../core/api/replies/index.ts";
import { invalid } from "../../../core/base/errors.ts";
import { STDERR, STDOUT, type Stream } from "../../../core/base/frames.ts";
import { quickJob } from "../../../core/jobfile/quick-job.ts";
import { readSubmission } from "../../../core/jobfile/schema/job-schema.ts";
import type { Execution } from "../../../core/model/execution.ts";
import { hasEnded, type Job, statusLine } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import { onlyNodeOf } from "../../../core/model/job-spec.ts";
import { LogPlaces } from "../../../core/model/log-places.ts";
import { countedRuns } from "../../../core/model/slots.ts";
import { UPLOAD_BYTES_MAX } from "../../../core/model/uploads.ts";
import { readBody } from "../../http/request-body.ts";
import { streamResponse, TEXT_HEADERS } from "../../http/streams.ts";
import { disconnectSignal, type Services } from "../framework/context.ts";
import { readForm } from "../framework/form.ts";
import type { AddRoute } from "../framework/operation.ts";
import { durationSchema, NAMESPACE, parameter } from "../framework/parameters.ts";
import { readJobLog } from "../logs/log-reader.ts";
import { outcomesOf } from "../results/outcomes.ts";
import { readRunForm, USAGE } from "../submit/run-form.ts";
import { IDEMPOTENCY_KEY, submit } from "../submit/submission.ts";

const DEFAULT_WAIT_MS = 300_000;
const RUN_WAIT = parameter("wait", durationSchema, "How long to wait for its end; by default 5m");

export function runRoutes(add: AddRoute, services: Services): void {
  const { jobs, records } = services;

  add("POST /api/v1/run", {
    id: "runModule",
    summary: "Runs one script or module, and answers with what it printed",
    parameters: [RUN_WAIT, NAMESPACE, IDEMPOTENCY_KEY],
    takes: "module",
    streams: ["text/plain"],
    also: {
      408: "The job is still running",
      422: "The job did not complete. The body has stdout, stderr and the cause",
    },
    async handle(c) {
      const waitMs = RUN_WAIT.of(c) ?? DEFAULT_WAIT_MS;
      const body = await readBody(c.env.incoming, UPLOAD_BYTES_MAX);
      const parts = await readForm(c.req.header("Content-Type"), body);
      if (!parts) throw invalid("The body is not a multipart form", USAGE);
      const { run, uploads } = readRunForm(parts);
      const submission = readSubmission(quickJob({ ...run, namespace: NAMESPACE.of(c) }));
      const submitted = await submit(services, c, { submission, uploads });
      const job = await jobs.waitForEnd(submitted, waitMs, disconnectSignal(c));
      const runs = countedRuns(job.spec, await records.executionsOf(job));
      const exitCode = exitCodeOf(job, runs);
      const outcomes = traitsOf(job.spec).skipsNodes ? await outcomesOf(services, job) : [];
      const unfinished = outcomes.filter(({ State }) => State !== "Completed");
      const skipped = unfinished.filter(({ State }) => State === "Skipped").length;
      return streamResponse(answer(services, job, unfinished, disconnectSignal(c)), {
        status: job.state === "Completed" ? 200 : hasEnded(job.state) ? 422 : 408,
        headers: {
          ...TEXT_HEADERS,
          "Dunlin-Job-Id": job.id,
          ...(exitCode !== undefined && { "Dunlin-Exit-Code": String(exitCode) }),
          ...(skipped > 0 && { "Dunlin-Skipped-Nodes": String(skipped) }),
        },
      });
    },
  });
}

/** With several nodes, the code is that of a run that failed. */
function exitCodeOf(job: Job, runs: Execution[]): number | undefined {
  const decisive = job.state === "Completed" ? runs[0] : runs.findLast(({ failure }) => failure);
  return decisive?.output?.exitCode;
}

/** Success gives only stdout, so that it can be piped. Otherwise stderr and the cause follow. */
async function* answer(
  services: Services,
  job: Job,
  unfinished: NodeOutcome[],
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const streams: Stream[] = job.state === "Completed" ? [STDOUT] : [STDOUT, STDERR];
  for (const stream of streams) {
    let endsLine = true;
    const query = { job, follow: false, tail: false, from: new LogPlaces(), signal };
    for await (const { type, bytes } of readJobLog(services, query)) {
      if (type !== stream || bytes.length === 0) continue;
      endsLine = bytes.at(-1) === 0x0a;
      yield bytes;
    }
    if (job.state !== "Completed" && !endsLine) yield Buffer.from("\n");
  }
  if (job.state === "Completed") return;
  const hint = hasEnded(job.state)
    ? job.failure?.hint
    : `The job goes on. Follow it with \`dunlin job logs -f ${job.id}\`, or raise ?wait=.`;
  const lines = [
    // The failure of a job for one named node is that node's own.
    ...(hasEnded(job.state) && onlyNodeOf(job.spec) ? [] : unfinished).map(
      ({ NodeID, State, Reason }) => `${State} on ${NodeID}${Reason && `: ${Reason}`}\n`,
    ),
    `${statusLine(job.state, job.message)}\n`,
    hint ? `Hint: ${hint}\n` : "",
  ];
  yield Buffer.from(lines.join(""));
}
