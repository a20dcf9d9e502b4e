import * as z from "zod";
import { invalid } from "../../../core/model/errors.ts";
import type { Execution } from "../../../core/model/execution.ts";
import { bytesOf, STDERR, STDOUT, type Stream } from "../../../core/model/frames.ts";
import { hasEnded, type Job, statusLine } from "../../../core/model/job.ts";
import { type QuickRun, quickJob } from "../../../core/model/quick-job.ts";
import { readSubmission } from "../../../core/model/schema/job-schema.ts";
import { outlined } from "../../../core/model/schema/json-schema.ts";
import { countedRuns } from "../../../core/model/shares.ts";
import { READY_MADE_PREFIX, UPLOAD_BYTES_MAX } from "../../../core/model/uploads.ts";
import { quote, suggest } from "../../../core/model/wording.ts";
import { readBody } from "../../http/request-body.ts";
import { streamResponse } from "../../http/streams.ts";
import { departureOf, type Services } from "../context.ts";
import { type Part, readForm } from "../form.ts";
import type { Uploads } from "../inline-content.ts";
import { readLog } from "../log-reader.ts";
import { durationSchema, NAMESPACE, parameter } from "../parameters.ts";
import type { AddRoute } from "../routes.ts";
import { IDEMPOTENCY_KEY, submit } from "../submission.ts";
import { TEXT_HEADERS } from "./logs.ts";

const USUAL_WAIT_MS = 300_000;
const RUN_WAIT = parameter("wait", durationSchema, "How long to wait for its end; by default 5m");
const word = z.string().optional();
const words = z.array(z.string()).optional();
const file = outlined(z.unknown().nonoptional(), () => ({
  contentMediaType: "application/octet-stream",
}));

/** The form's parts. Their values are checked as those of the job that they make. */
export const runFormSchema = z.object({
  module: file.describe("A file, or a name such as builtin:grep"),
  input: z.array(file).optional().describe("Each is mounted at /inputs/<its name>"),
  arg: words,
  selector: words,
  env: words.describe("Each is KEY=VALUE"),
  entrypoint: word,
  cpu: word,
  memory: word,
  timeout: word,
});
const RUN_FIELDS = Object.keys(runFormSchema.shape);
const USAGE = "Send a form: curl -F module=@x.wasm -F arg=hello -F input=@data.csv …/api/v1/run";

export function runRoutes(add: AddRoute, services: Services): void {
  const { jobs, records } = services;

  add("POST /api/v1/run", {
    id: "runModule",
    summary: "Runs one module, and answers with what it printed",
    parameters: [RUN_WAIT, NAMESPACE, IDEMPOTENCY_KEY],
    takes: "module",
    streams: ["text/plain"],
    also: {
      408: "It has not ended, and goes on",
      422: "It did not complete: stdout, stderr and the cause",
    },
    async handle(c) {
      const waitMs = RUN_WAIT.of(c) ?? USUAL_WAIT_MS;
      const body = await readBody(c.env.incoming, UPLOAD_BYTES_MAX);
      const parts = await readForm(c.req.header("Content-Type"), body);
      if (!parts) throw invalid("The body is not a multipart form", USAGE);
      const { run, uploads } = readRunForm(parts);
      const submission = readSubmission(quickJob({ ...run, namespace: NAMESPACE.of(c) }));
      const receipt = await submit(services, c, { submission, uploads });
      const job = await jobs.waitForEnd(receipt, waitMs, departureOf(c));
      const [execution] = countedRuns(job.spec, await records.executionsOf(job));
      const exitCode = execution?.output?.exitCode;
      return streamResponse(answer(services, job, execution), {
        status: job.state === "Completed" ? 200 : hasEnded(job.state) ? 422 : 408,
        headers: {
          ...TEXT_HEADERS,
          "Dunlin-Job-Id": job.id,
          ...(exitCode !== undefined && { "Dunlin-Exit-Code": String(exitCode) }),
        },
      });
    },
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
  const stray = parts.find(({ field }) => !RUN_FIELDS.includes(field));
  if (stray)
    throw invalid(
      `The form has an unknown field, ${quote(stray.field)}`,
      suggest(stray.field, RUN_FIELDS),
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
