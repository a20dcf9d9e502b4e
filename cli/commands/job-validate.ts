import { DunlinError, type ErrorCode } from "../../core/model/errors.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import { DocumentError, type Problem } from "../../core/model/problems.ts";
import { jobFileSchema } from "../../core/model/schema/job-file-schema.ts";
import { KNOWN_TYPES } from "../../core/model/schema/spec-schema.ts";
import { plural, quote, suggest } from "../../core/model/wording.ts";
import { readJobFile } from "../input/job-file.ts";
import type { ClientFlags } from "../settings/options.ts";
import { EXIT_CODES } from "../terminal/exit-codes.ts";
import type { OutputFlags } from "../terminal/output.ts";
import { answer, printData } from "../terminal/output.ts";
import { clientFor } from "./connect.ts";

const FAULTS_OF_THE_FILE: ErrorCode[] = ["BadRequest", "ValidationError", "TooLarge", "NotFound"];

type ValidateFlags = ClientFlags & { online?: boolean };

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
    const jobs = await readJobFile(File);
    if (flags.online)
      for (const { text, uploads } of jobs) await clientFor(flags).validate(text, uploads);
    return {
      File,
      Jobs: jobs.length,
      Warnings: jobs.flatMap(({ spec, warnings }) => [...warnings, ...unknownTypesIn(spec)]),
      Problems: [],
    };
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

/** A newer agent may offer such a type, so the job is valid. More often it is a slip. */
function unknownTypesIn({ Tasks }: JobSpec): string[] {
  const check = (kind: keyof typeof KNOWN_TYPES, type: string): string[] =>
    KNOWN_TYPES[kind].includes(type)
      ? []
      : [
          `This version of Dunlin has no ${kind} ${quote(type)}. ${suggest(type, KNOWN_TYPES[kind])}`,
        ];
  return Tasks.flatMap(({ Engine, InputSources, Publisher }) => [
    ...check("engine", Engine.Type),
    ...InputSources.flatMap(({ Source }) => check("source", Source.Type)),
    ...check("publisher", Publisher.Type),
  ]);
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
