import { stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { DunlinError, messageOf } from "../../core/base/errors.ts";
import { quote, shellWord } from "../../core/base/messages.ts";
import { DocumentError, type Path, type Problem } from "../../core/base/problems.ts";
import { remembered } from "../../core/base/remembered.ts";
import { Document } from "../../core/jobfile/document.ts";
import { readSubmission, type Submission } from "../../core/jobfile/schema/job-schema.ts";
import {
  READY_MADE_MODULES,
  READY_MADE_PREFIX,
  scriptsOf,
  uploadsNamedBy,
} from "../../core/model/uploads.ts";
import { sha256 } from "../../core/platform/ids.ts";
import type { Upload } from "../client/inputs.ts";
import { printWarnings } from "../terminal/print.ts";
import { JobTemplate } from "./job-template.ts";
import { bundled } from "./scripts.ts";
import { parseVariables, selectEnvironment, type TemplateFlags } from "./template-variables.ts";
import { bytesOf, uploadOf } from "./upload-files.ts";
import { readUserFile } from "./user-files.ts";

export interface JobInFile extends Submission {
  document: Document;
  text: string;
  /** The files that the job refers to. Their paths are relative to the job file. */
  uploads: Map<string, Upload>;
  /** A digest of the files that its scripts were made from. */
  scriptsDigest: string;
}

/** Reads every job in a file, and reports the problems of all of them together. */
export async function readJobFile(path: string, flags: TemplateFlags = {}): Promise<JobInFile[]> {
  if ((await stat(path).catch(() => undefined))?.isDirectory())
    throw new DunlinError(
      "BadRequest",
      `Can't read ${path}: it is a directory`,
      `Submit a folder of jobs with \`dunlin apply ${shellWord(path)}\`, or check it with \`dunlin diff\`.`,
    );
  const reader = new JobReader(flags);
  const documents = reader.documentsIn(await readUserFile(path));
  reader.warnOfUnusedVariables(path);
  const jobs: JobInFile[] = [];
  const problems: Problem[] = [];
  for (const document of documents) {
    try {
      jobs.push(await reader.jobIn(document, dirname(path)));
    } catch (error) {
      if (!(error instanceof DocumentError)) throw error;
      problems.push(...error.problems);
    }
  }
  if (problems.length > 0) throw new DocumentError(problems);
  return jobs;
}

/** Reads job files with one set of variables. A file that several jobs name is read and compiled once. */
export class JobReader {
  readonly #flags: TemplateFlags & { namespace?: string };
  readonly #given: ReadonlyMap<string, string>;
  readonly #template: JobTemplate;
  readonly #files = {
    read: once(uploadOf),
    bundle: once(async (path, upload: Upload) => bundled(path, await bytesOf(upload))),
  };

  constructor(flags: TemplateFlags & { namespace?: string }) {
    this.#flags = flags;
    this.#given = parseVariables(flags.templateVars ?? []);
    this.#template = new JobTemplate(
      new Map([...selectEnvironment(flags.templateEnvs ?? [], process.env), ...this.#given]),
    );
  }

  documentsIn(bytes: Uint8Array): Document[] {
    const fills = this.#flags.template !== false;
    return Document.allIn(bytes, fills ? (text) => this.#template.parse(text) : undefined);
  }

  /** A misspelt name would otherwise go unnoticed where the variable has a default. */
  warnOfUnusedVariables(where: string): void {
    const unused = [...this.#given.keys()].filter(
      (name) => !this.#template.usedVariables.has(name),
    );
    printWarnings(unused.map((name) => `The variable ${quote(name)} is not used in ${where}.`));
  }

  async jobIn(document: Document, directory: string): Promise<JobInFile> {
    const submission = document.read((value) => readSubmission(value, this.#flags.namespace));
    const uploads = new Map<string, Upload>();
    const problems: Problem[] = [];
    for (const name of uploadsNamedBy(submission.spec)) {
      try {
        uploads.set(name, await this.#files.read(resolve(directory, name)));
      } catch (error) {
        const hint = READY_MADE_MODULES.includes(name)
          ? `Did you mean ${READY_MADE_PREFIX}${name}?`
          : `The job names ${quote(name)}, which is looked for beside the job file.`;
        problems.push({ message: messageOf(error), hint, path: pathTo(name, document.value) });
      }
    }
    if (problems.length > 0) document.refuse(new DocumentError(problems));
    const digests: string[] = [];
    for (const name of scriptsOf(submission.spec)) {
      const upload = uploads.get(name);
      if (!upload) continue;
      const { bytes, sourcesDigest } = await this.#files.bundle(resolve(directory, name), upload);
      uploads.set(name, bytes);
      digests.push(sourcesDigest);
    }
    const text = JSON.stringify(document.value);
    return { ...submission, document, text, uploads, scriptsDigest: sha256(digests.join()) };
  }
}

/** Remembers what `load` gave for each path. */
function once<Rest extends unknown[], T>(
  load: (path: string, ...rest: Rest) => T,
): (path: string, ...rest: Rest) => T {
  const byPath = new Map<string, T>();
  return (path, ...rest) => remembered(byPath, path, () => load(path, ...rest));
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
