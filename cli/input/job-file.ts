import { dirname, resolve } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { DocumentError, type Path, type Problem } from "../../core/base/problems.ts";
import { Document } from "../../core/jobfile/document.ts";
import { readSubmission, type Submission } from "../../core/jobfile/schema/job-schema.ts";
import {
  programsOf,
  READY_MADE_MODULES,
  READY_MADE_PREFIX,
  uploadsNamedBy,
} from "../../core/model/uploads.ts";
import { printWarnings } from "../terminal/print.ts";
import { JobTemplate } from "./job-template.ts";
import { bundled } from "./scripts.ts";
import { parseVariables, selectEnvironment, type TemplateFlags } from "./template-variables.ts";
import { readUserFile } from "./user-files.ts";

export interface JobInFile extends Submission {
  document: Document;
  text: string;
  /** The files that the job refers to. Their paths are relative to the job file. */
  uploads: Map<string, Uint8Array>;
}

/** Reads every job in a file, and reports the problems of all of them together. */
export async function readJobFile(path: string, flags: TemplateFlags = {}): Promise<JobInFile[]> {
  const jobs: JobInFile[] = [];
  const problems: Problem[] = [];
  for (const document of await documentsIn(path, flags)) {
    try {
      jobs.push(await jobIn(document, dirname(path)));
    } catch (error) {
      if (!(error instanceof DocumentError)) throw error;
      problems.push(...error.problems);
    }
  }
  if (problems.length > 0) throw new DocumentError(problems);
  return jobs;
}

async function documentsIn(path: string, flags: TemplateFlags): Promise<Document[]> {
  const given = parseVariables(flags.templateVars ?? []);
  const template = new JobTemplate(
    new Map([...selectEnvironment(flags.templateEnvs ?? [], process.env), ...given]),
  );
  const parse = flags.template === false ? undefined : (text: string) => template.parse(text);
  const documents = Document.allIn(await readUserFile(path), parse);
  // A misspelt name would otherwise go unnoticed where the variable has a default.
  const unused = [...given.keys()].filter((name) => !template.usedVariables.has(name));
  printWarnings(unused.map((name) => `The variable ${quote(name)} is not used in ${path}.`));
  return documents;
}

async function jobIn(document: Document, directory: string): Promise<JobInFile> {
  const submission = document.read(readSubmission);
  const uploads = new Map<string, Uint8Array>();
  const problems: Problem[] = [];
  for (const name of uploadsNamedBy(submission.spec)) {
    try {
      uploads.set(name, await readUserFile(resolve(directory, name)));
    } catch (error) {
      const hint = READY_MADE_MODULES.includes(name)
        ? `Did you mean ${READY_MADE_PREFIX}${name}?`
        : `The job names ${quote(name)}, which is looked for beside the job file.`;
      problems.push({ message: messageOf(error), hint, path: pathTo(name, document.value) });
    }
  }
  if (problems.length > 0) document.refuse(new DocumentError(problems));
  for (const name of programsOf(submission.spec)) {
    const bytes = uploads.get(name);
    if (bytes) uploads.set(name, await bundled(resolve(directory, name), bytes));
  }
  return { ...submission, document, text: JSON.stringify(document.value), uploads };
}

/** Finds the path of the first occurrence of `text` in a value. */
function pathTo(text: string, value: unknown): Path | undefined {
  if (typeof value !== "object" || value === null) return value === text ? [] : undefined;
  for (const [key, part] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    const rest = pathTo(text, part);
    if (rest) return [key, ...rest];
  }
  return undefined;
}
