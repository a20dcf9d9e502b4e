import { Hono } from "hono";
import { invalid } from "../../core/model/errors.ts";
import type { Execution } from "../../core/model/execution.ts";
import { bytesOf, STDERR, STDOUT, type Stream } from "../../core/model/frames.ts";
import { hasEnded, type Job, statusLine } from "../../core/model/job.ts";
import { type QuickRun, quickJob } from "../../core/model/quick-job.ts";
import { readSubmission } from "../../core/model/schema/job-schema.ts";
import { countedRuns } from "../../core/model/shares.ts";
import { READY_MADE_PREFIX, UPLOAD_BYTES_MAX } from "../../core/model/uploads.ts";
import { quote, suggest } from "../../core/model/wording.ts";
import { readBody } from "../http/request-body.ts";
import { streamResponse } from "../http/streams.ts";
import { departureOf, type Env, type Services } from "./context.ts";
import { type Part, readForm } from "./form.ts";
import { storeInlineContent, type Uploads } from "./inline-content.ts";
import { readLog } from "./log-reader.ts";
import { TEXT_HEADERS } from "./output-routes.ts";
import { durationSchema, param } from "./query.ts";

const USUAL_WAIT_MS = 300_000;
const FIELDS = [
  "module",
  "arg",
  "input",
  "selector",
  "env",
  "entrypoint",
  "cpu",
  "memory",
  "timeout",
];
const USAGE = "Send a form: curl -F module=@x.wasm -F arg=hello -F input=@data.csv …/api/v1/run";

/** Runs one module from a form, and answers with what it printed. */
export function runRoute(services: Services): Hono<Env> {
  const { jobs, records, blobs } = services;

  return new Hono<Env>().post("/", async (c) => {
    const waitMs = param(c, "wait", durationSchema) ?? USUAL_WAIT_MS;
    const body = await readBody(c.env.incoming, UPLOAD_BYTES_MAX);
    const parts = await readForm(c.req.header("Content-Type"), body);
    if (!parts) throw invalid("The body is not a multipart form", USAGE);
    const { run, uploads } = readRunForm(parts);
    const submission = readSubmission(quickJob(run));
    const spec = await storeInlineContent(submission.spec, uploads, blobs);

    const receipt = await jobs.submit({ ...submission, spec });
    const job = await jobs.waitForEnd(receipt, waitMs, departureOf(c));
    const [execution] = countedRuns(job.spec, await records.executions(job.id, job.version));
    const exitCode = execution?.output?.exitCode;
    return streamResponse(answer(services, job, execution), {
      status: job.state === "Completed" ? 200 : hasEnded(job.state) ? 422 : 408,
      headers: {
        ...TEXT_HEADERS,
        "Dunlin-Job-Id": job.id,
        ...(exitCode !== undefined && { "Dunlin-Exit-Code": String(exitCode) }),
      },
    });
  });
}

/** Stdout alone after success, so that it can be piped. Otherwise stderr and the cause follow. */
async function* answer(
  services: Services,
  job: Job,
  execution?: Execution,
): AsyncGenerator<Uint8Array> {
  let endsLine = true;
  const streams: Stream[] = job.state === "Completed" ? [STDOUT] : [STDOUT, STDERR];
  for (const stream of streams) {
    for await (const bytes of execution ? bytesOf(readLog(services, execution), stream) : []) {
      endsLine = bytes.at(-1) === 0x0a;
      yield bytes;
    }
  }
  if (job.state === "Completed") return;
  const hint = hasEnded(job.state)
    ? job.failure?.hint
    : `The job goes on. Follow it with \`dunlin job logs -f ${job.id}\`, or raise ?wait=.`;
  const lines = [
    `${endsLine ? "" : "\n"}${statusLine(job.state, job.message)}\n`,
    hint ? `Hint: ${hint}\n` : "",
  ];
  yield Buffer.from(lines.join(""));
}

function readRunForm(parts: Part[]): { run: QuickRun; uploads: Uploads } {
  const stray = parts.find(({ field }) => !FIELDS.includes(field));
  if (stray)
    throw invalid(
      `The form has an unknown field, ${quote(stray.field)}`,
      suggest(stray.field, FIELDS),
    );
  const named = (name: string): Part[] => parts.filter(({ field }) => field === name);
  const texts = (name: string): string[] =>
    named(name).map(({ bytes }) => Buffer.from(bytes).toString());

  const [module, ...more] = named("module");
  if (!module || more.length > 0) throw invalid("The form needs exactly one module", USAGE);
  const files = [module, ...named("input")];
  const typed = module.fileName === undefined ? Buffer.from(module.bytes).toString() : "";
  const readyMade = typed.startsWith(READY_MADE_PREFIX) ? typed : undefined;
  const notFile = files.slice(readyMade ? 1 : 0).find(({ fileName }) => fileName === undefined);
  if (notFile)
    throw invalid(
      `${notFile.field}: is text, not a file`,
      `Write -F ${notFile.field}=@FILE, with the @.`,
    );

  return {
    uploads: new Map(files.map(({ bytes }, index) => [String(index), bytes])),
    run: {
      module: readyMade ?? "0",
      inputs: files.slice(1).map(({ fileName }, index) => ({
        Source: { Type: "inline", Params: { File: String(index + 1) } },
        Target: `/inputs/${fileName}`,
      })),
      args: texts("arg"),
      env: texts("env"),
      selectors: texts("selector"),
      entrypoint: texts("entrypoint").at(-1),
      cpu: texts("cpu").at(-1),
      memory: texts("memory").at(-1),
      timeout: texts("timeout").at(-1),
    },
  };
}
