import { realpath } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { DunlinError } from "../../core/base/errors.ts";
import { groupBy } from "../../core/base/group-by.ts";
import { wrongField } from "../../core/base/problems.ts";
import { Document } from "../../core/jobfile/document.ts";
import {
  checkIsOneJob,
  kindOf,
  type QueueDefinition,
  readApplySetName,
  readQueue,
  resemblesDefinition,
} from "../../core/jobfile/schema/definition-schema.ts";
import { type FileProblem, problemsIn } from "../input/file-problems.ts";
import { type JobInFile, JobReader } from "../input/job-file.ts";
import type { TemplateFlags } from "../input/template-variables.ts";
import { readUserFile } from "../input/user-files.ts";
import { forEachAtOnce } from "./at-once.ts";
import { type FoundFile, findFiles } from "./find-files.ts";

/** Where a document starts. */
export interface Origin {
  File: string;
  Line?: number;
}

export interface JobDefinition extends JobInFile {
  name: string;
  origin: Origin;
}

/** What the files of one apply say. */
export interface Definitions {
  setName?: string;
  queues: { queue: QueueDefinition; origin: Origin }[];
  jobs: JobDefinition[];
  /** The YAML and JSON files that define nothing, and that no job names. */
  ignored: string[];
  problems: FileProblem[];
}

interface FileContent extends Pick<Definitions, "queues" | "jobs" | "problems"> {
  file: FoundFile;
  sets: { name: string; origin: Origin }[];
  isIgnored: boolean;
}

type ReadFlags = TemplateFlags & { namespace?: string };

/** Reads files and folders, and collects the problems of all of them. */
export async function readDefinitions(paths: string[], flags: ReadFlags): Promise<Definitions> {
  const found = await findFiles(paths);
  const reader = new JobReader(flags);
  // A file that the user named must hold definitions, even if a named folder has it too.
  const named = new Map(found.flatMap((file) => (file.folder ? [] : [[file.realPath, file]])));
  const files = [...groupBy(found, ({ realPath }) => realPath)].flatMap(
    ([realPath, same]) => named.get(realPath) ?? same.slice(0, 1),
  );
  const byRealPath = new Map<string, FileContent>();
  await forEachAtOnce(files, async (file) => {
    byRealPath.set(file.realPath, await contentOf(file, reader));
  });
  reader.warnOfUnusedVariables(paths.join(", "));

  for (const upload of await uploadsOf([...byRealPath.values()]))
    if (!named.has(upload)) byRealPath.delete(upload);
  const contents = files.flatMap(({ realPath }) => byRealPath.get(realPath) ?? []);
  for (const path of paths) {
    const defines = ({ folder, realPath }: FoundFile): boolean =>
      folder === path && byRealPath.get(realPath)?.isIgnored === false;
    if (![...named.values()].some((file) => file.path === path) && !found.some(defines))
      throw new DunlinError(
        "NotFound",
        `${path} has no job and no queue`,
        "Check the path. Their files end in .yaml, .yml or .json. Nothing was changed.",
      );
  }

  const [sets, queues, jobs] = [
    contents.flatMap((each) => each.sets),
    contents.flatMap((each) => each.queues),
    contents.flatMap((each) => each.jobs),
  ];
  return {
    setName: sets[0]?.name,
    queues,
    jobs,
    ignored: contents.filter(({ isIgnored }) => isIgnored).map(({ file }) => file.path),
    problems: [
      ...contents.flatMap(({ problems }) => problems),
      ...repeats(sets, () => "An apply set", "Apply the files of one set at a time."),
      ...repeats(queues, ({ queue }) => `The queue ${queue.Name}`, "Keep one of them."),
      ...repeats(
        jobs,
        ({ name, spec }) => `The job ${JSON.stringify(name)} of the namespace ${spec.Namespace}`,
        "Rename one of them, or remove it.",
      ),
    ],
  };
}

async function contentOf(file: FoundFile, reader: JobReader): Promise<FileContent> {
  const { path, folder } = file;
  const content: FileContent = {
    file,
    sets: [],
    queues: [],
    jobs: [],
    problems: [],
    isIgnored: false,
  };
  let bytes: Uint8Array | undefined;
  let documents: Document[];
  try {
    bytes = await readUserFile(path);
    documents = reader.documentsIn(bytes);
  } catch (error) {
    const problems = problemsIn(path, error);
    const isOther = bytes ? isOtherFile(bytes) : (error as DunlinError).code === "TooLarge";
    return folder && isOther ? { ...content, isIgnored: true } : { ...content, problems };
  }
  if (folder && !documents.some(({ value }) => kindOf(value)))
    return { ...content, isIgnored: true };

  for (const document of documents) {
    const origin = { File: path, Line: document.start?.line };
    const kind = kindOf(document.value);
    try {
      if (kind === "queue") content.queues.push({ queue: document.read(readQueue), origin });
      else if (kind === "apply-set")
        content.sets.push({ name: document.read(readApplySetName), origin });
      else {
        document.read(checkIsOneJob);
        const job = await reader.jobIn(document, dirname(path));
        content.jobs.push({
          ...job,
          name: job.spec.Name ?? document.refuse(nameMissing()),
          origin,
        });
      }
    } catch (error) {
      content.problems.push(...problemsIn(path, error));
    }
  }
  return content;
}

/** Whether a file that could not be read as definitions is meant to be something else. */
function isOtherFile(bytes: Uint8Array): boolean {
  try {
    // The file may be a template of another tool, whose braces are what failed.
    return !Document.allIn(bytes).some(({ value }) => kindOf(value));
  } catch (error) {
    if (!(error instanceof DunlinError)) throw error;
    // Its encoding may be the mistake, and without NUL bytes the words of UTF-16 can be found too.
    return !resemblesDefinition(Buffer.from(bytes).toString("latin1").replaceAll("\0", ""));
  }
}

function nameMissing(): DunlinError {
  const hint =
    "Add Name, by which the next apply finds the job. To run it once, use `dunlin job run`.";
  return wrongField(["Name"], "is missing", hint);
}

/** The real paths of the files that jobs name. Such a file is data, whatever it looks like. */
async function uploadsOf(contents: FileContent[]): Promise<Set<string>> {
  const uploads = new Set<string>();
  await forEachAtOnce(contents, async ({ file, jobs }) => {
    for (const name of new Set(jobs.flatMap((job) => [...job.uploads.keys()]))) {
      const path = resolve(dirname(file.path), name);
      // A pipe has no real path, and is no file of a folder either.
      const realPath = await realpath(path).catch(() => path);
      if (realPath !== file.realPath) uploads.add(realPath);
    }
  });
  return uploads;
}

function repeats<Item extends { origin: Origin }>(
  items: Item[],
  subjectOf: (item: Item) => string,
  Hint: string,
): FileProblem[] {
  const firsts = new Map<string, Origin>();
  return items.flatMap((item) => {
    const subject = subjectOf(item);
    const first = firsts.get(subject);
    if (!first) firsts.set(subject, item.origin);
    const Message = `${subject} is already defined in ${first?.File}:${first?.Line}`;
    return first ? { ...item.origin, Message, Hint } : [];
  });
}
