import { plural } from "../../core/base/messages.ts";
import { DocumentError } from "../../core/base/problems.ts";
import { withoutPlaceholderWarning } from "../../core/jobfile/placeholder-warning.ts";
import { jobFileSchema } from "../../core/jobfile/schema/job-file-schema.ts";
import type { DunlinClient } from "../client/client.ts";
import { type FileProblem, linesOfProblem, problemsIn } from "../input/file-problems.ts";
import { type JobInFile, readJobFile } from "../input/job-file.ts";
import type { TemplateFlags } from "../input/template-variables.ts";
import { unknownTypesIn } from "../input/unknown-types.ts";
import type { ClientFlags } from "../settings/options.ts";
import { colouredDiff } from "../terminal/diff.ts";
import { EXIT_CODES } from "../terminal/exit-codes.ts";
import { type OutputFlags, printData, printOutput } from "../terminal/output.ts";
import { printPlan } from "../terminal/plan.ts";
import { print, printStderr, printWarnings } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

type ValidateFlags = ClientFlags & TemplateFlags & { online?: boolean };

interface FileReport {
  File: string;
  Jobs: number;
  Warnings: string[];
  Problems: Omit<FileProblem, "File">[];
}

export async function validateJobs(paths: string[], flags: ValidateFlags): Promise<void> {
  const reports: FileReport[] = [];
  for (const path of paths) reports.push(await validateFile(path, flags));
  printOutput(flags, reports, reports.flatMap(linesOf));
  if (reports.some(({ Problems }) => Problems.length > 0))
    process.exitCode = EXIT_CODES.ValidationError;
}

async function validateFile(File: string, flags: ValidateFlags): Promise<FileReport> {
  try {
    const jobs = await readJobFile(File, flags);
    const Warnings: string[] = [];
    for (const job of jobs)
      Warnings.push(
        ...(flags.online ? await checkOnline(job, clientFor(flags)) : offlineWarnings(job)),
      );
    return { File, Jobs: jobs.length, Warnings, Problems: [] };
  } catch (error) {
    const Problems = problemsIn(File, error).map(({ File: _, ...problem }) => problem);
    return { File, Jobs: 0, Warnings: [], Problems };
  }
}

/** A newer agent may offer an unknown type, so without the fleet that is only a warning. */
function offlineWarnings({ spec, warnings }: JobInFile): string[] {
  return [...warnings, ...unknownTypesIn(spec).map(({ message, hint }) => `${message}. ${hint}`)];
}

/** Returns the orchestrator's warnings. */
async function checkOnline(
  { spec, document, text, uploads }: JobInFile,
  client: DunlinClient,
): Promise<string[]> {
  if (unknownTypesIn(spec).length > 0) {
    const nodes = (await client.nodes()).map(({ Info }) => Info.ComputeNodeInfo);
    const problems = unknownTypesIn(spec, {
      engine: nodes.flatMap(({ ExecutionEngines }) => ExecutionEngines),
      source: nodes.flatMap(({ StorageSources }) => StorageSources),
      publisher: nodes.flatMap(({ Publishers }) => Publishers),
    });
    if (problems.length > 0) document.refuse(new DocumentError(problems));
  }
  return withoutPlaceholderWarning((await client.validate(text, uploads)).Warnings);
}

function linesOf({ File, Jobs, Warnings, Problems }: FileReport): string[] {
  return [
    ...Problems.flatMap((problem) => linesOfProblem({ File, ...problem })),
    ...Warnings.map((warning) => `${File}: Warning: ${warning}`),
    ...(Jobs > 0 ? [`${File}: ${plural(Jobs, "valid job")}`] : []),
  ];
}

export function showSchema(flags: OutputFlags): void {
  printData(flags, jobFileSchema());
}

export async function planJob(path: string, flags: ClientFlags & TemplateFlags): Promise<void> {
  const jobs = await readJobFile(path, flags);
  const parts = jobs.flatMap((job) =>
    (job.spec.Steps ?? [undefined]).map((step) => ({ ...job, step })),
  );
  for (const { text, uploads, step } of parts) {
    const plan = await clientFor(flags).plan(text, uploads, step?.Name);
    if (flags.output !== "table") printData(flags, plan, { isStream: parts.length > 1 });
    else printPlan({ ...plan, Warnings: withoutPlaceholderWarning(plan.Warnings) });
  }
}

export async function compareJob(path: string, flags: ClientFlags & TemplateFlags): Promise<void> {
  const jobs = await readJobFile(path, flags);
  for (const { text, uploads, spec } of jobs) {
    const reply = await clientFor(flags).compare(text, uploads);
    printWarnings(withoutPlaceholderWarning(reply.Warnings));
    if (flags.output !== "table") printData(flags, reply, { isStream: jobs.length > 1 });
    else if (reply.Diff === "") printStderr(`Nothing would change in ${spec.Name}.`);
    else
      print(
        ...(jobs.length > 1 ? [`=== ${spec.Name ?? "A new job"}`] : []),
        ...colouredDiff(reply.Items),
      );
  }
}
