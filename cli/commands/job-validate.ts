import { DunlinError, type ErrorCode } from "../../core/model/errors.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import { DocumentError, type Problem } from "../../core/model/problems.ts";
import { jobFileSchema } from "../../core/model/schema/job-file-schema.ts";
import { unknownTypesIn } from "../../core/model/schema/unknown-types.ts";
import { plural } from "../../core/model/wording.ts";
import { readJobFile } from "../input/job-file.ts";
import type { TemplateFlags } from "../input/template-variables.ts";
import type { ClientFlags } from "../settings/options.ts";
import { EXIT_CODES } from "../terminal/exit-codes.ts";
import type { OutputFlags } from "../terminal/output.ts";
import { answer, printData } from "../terminal/output.ts";
import { clientFor } from "./connect.ts";

const FAULTS_OF_THE_FILE: ErrorCode[] = ["BadRequest", "ValidationError", "TooLarge", "NotFound"];

type ValidateFlags = ClientFlags & TemplateFlags & { online?: boolean };

interface Verdict {
  File: string;
  Jobs: number;
  Warnings: string[];
  Problems: { Line?: number; Column?: number; Message: string; Hint: string }[];
}

export async function validateJobs(paths: string[], flags: ValidateFlags): Promise<void> {
  const verdicts: Verdict[] = [];
  for (const path of paths) verdicts.push(await verdictOn(path, flags));
  answer(flags, verdicts, ...verdicts.flatMap(linesOf));
  if (verdicts.some(({ Problems }) => Problems.length > 0))
    process.exitCode = EXIT_CODES.ValidationError;
}

async function verdictOn(File: string, flags: ValidateFlags): Promise<Verdict> {
  try {
    const jobs = await readJobFile(File, flags);
    const Warnings: string[] = [];
    for (const { text, uploads, spec, warnings } of jobs) {
      if (flags.online) Warnings.push(...(await clientFor(flags).validate(text, uploads)).Warnings);
      else Warnings.push(...warnings, ...typeWarnings(spec));
    }
    return { File, Jobs: jobs.length, Warnings, Problems: [] };
  } catch (error) {
    if (!(error instanceof DunlinError) || !FAULTS_OF_THE_FILE.includes(error.code)) throw error;
    const problems: readonly Problem[] =
      error instanceof DocumentError
        ? error.problems
        : [{ message: error.message, hint: error.hint }];
    const Problems = problems.map(({ place, message, hint }) => ({
      Line: place?.line,
      Column: place?.column,
      Message: message,
      Hint: hint,
    }));
    return { File, Jobs: 0, Warnings: [], Problems };
  }
}

/** A newer agent may offer such a type, so only the orchestrator can tell that it is a mistake. */
function typeWarnings(spec: JobSpec): string[] {
  return unknownTypesIn(spec).map(({ message, hint }) => `${message}. ${hint}`);
}

/** As a compiler writes them, so that editors can jump there. */
function linesOf({ File, Jobs, Warnings, Problems }: Verdict): string[] {
  return [
    ...Problems.flatMap(({ Line, Column, Message, Hint }) => [
      `${File}${Line ? `:${Line}:${Column}` : ""}: ${Message}`,
      `  ${Hint}`,
    ]),
    ...Warnings.map((warning) => `${File}: Warning: ${warning}`),
    ...(Jobs > 0 ? [`${File}: ${plural(Jobs, "valid job")}`] : []),
  ];
}

export function showSchema(flags: OutputFlags): void {
  printData(flags, jobFileSchema());
}
