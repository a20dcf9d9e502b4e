import { DunlinError } from "../base/errors.ts";
import { formatBytes, GiB, MiB } from "../base/units.ts";
import { allTasksOf, type JobSpec } from "./job-spec.ts";
import { descriptorOf, modulesOf } from "./task/engines/engines.ts";
import { scriptEngineOf } from "./task/engines/script.ts";
import { type InlineParams, isInline, type Spec, sourcesOf, type Task } from "./task/task.ts";

/** The limit for one request that holds a job and its files. */
export const UPLOAD_BYTES_MAX = 64 * MiB;
/** The limit for a file that is uploaded before its job. */
export const FILE_BYTES_MAX = 4 * GiB;
/** Files that come to no more than this are sent with their job, in one request. */
export const SMALL_FILES_BYTES_MAX = 1 * MiB;

/** A file that is uploaded before its job, which then names it by its digest. */
export interface FileDigest {
  SHA256: string;
  Size: number;
}

/** The field of a job's form that maps file names to digests, as JSON. */
export const DIGESTS_FIELD = "dunlin:digests";

/** `builtin:grep` names a file that the orchestrator already has. */
export const READY_MADE_PREFIX = "builtin:";
export const READY_MADE_MODULES = ["grep", "tail", "copy"];

/**
 * A copy of the job in which each module path that leads into no input names an upload instead.
 * Other modules can import it by that file's name, less `.wasm`.
 */
export function withUploadedModules(spec: JobSpec): JobSpec {
  const copy = structuredClone(spec);
  for (const task of allTasksOf(copy)) {
    descriptorOf(task.Engine).replaceModules?.(task.Engine.Params, (module) => {
      if (typeof module !== "string" || isMounted(task, module)) return module;
      const Alias = module.replace(/^.*[\\/]|\.wasm$/g, "");
      return { Source: { Type: "inline", Params: { File: module } }, Alias };
    });
  }
  return copy;
}

/** The names of the files that must be sent along with a job. */
export function uploadsNamedBy(spec: JobSpec): string[] {
  return uploadsAmong(allTasksOf(withUploadedModules(spec)).flatMap(sourcesOf));
}

/** The uploads that hold only the tasks' code. One that is an input too must arrive unchanged. */
function programsOf(spec: JobSpec): string[] {
  const Tasks = allTasksOf(withUploadedModules(spec));
  const programs = Tasks.flatMap(({ Engine }) => modulesOf(Engine)).flatMap((module) =>
    typeof module === "string" ? [] : module.Source,
  );
  const inputs = uploadsAmong(Tasks.flatMap(sourcesOf).filter((each) => !programs.includes(each)));
  return uploadsAmong(programs).filter((name) => !inputs.includes(name));
}

/** The programs that the command compiles or packs before it sends them. */
export function scriptsOf(spec: JobSpec): string[] {
  return programsOf(spec).filter((name) => scriptEngineOf(name) !== undefined);
}

export function uploadsAmong(sources: Spec[]): string[] {
  const files = sources
    .filter(isInline)
    .flatMap(({ Params }) => ("File" in Params ? [Params.File] : []));
  return [...new Set(files)].filter((file) => !file.startsWith(READY_MADE_PREFIX));
}

function isMounted({ InputSources }: Task, path: string): boolean {
  if (path.startsWith(READY_MADE_PREFIX)) return false;
  const absolute = `/${path.replace(/^(\.?\/)+/, "")}/`;
  return InputSources.some(({ Target }) => Target === "/" || absolute.startsWith(`${Target}/`));
}

/** The sources whose content comes with the job. */
export function inlineSourcesOf(spec: JobSpec): Spec<InlineParams>[] {
  return allTasksOf(spec).flatMap(sourcesOf).filter(isInline);
}

/** The digests of the files that the orchestrator holds for a job. */
export function blobsNamedBy(spec: JobSpec): string[] {
  return inlineSourcesOf(spec).flatMap(({ Params }) => ("Blob" in Params ? [Params.Blob] : []));
}

export function checkUploadSize(what: string, bytes: number): void {
  if (bytes <= UPLOAD_BYTES_MAX) return;
  throw new DunlinError(
    "TooLarge",
    `${what} is larger than the ${formatBytes(UPLOAD_BYTES_MAX)} that can be sent with a job`,
    LARGE_FILE_HINT,
  );
}

export const LARGE_FILE_HINT = `Send a file of up to ${formatBytes(FILE_BYTES_MAX)} with \`dunlin run --upload\` or \`dunlin job run\`.`;

export function checkFileSize(what: string, bytes: number): void {
  if (bytes <= FILE_BYTES_MAX) return;
  throw new DunlinError(
    "TooLarge",
    `${what} is larger than the ${formatBytes(FILE_BYTES_MAX)} that can be uploaded`,
    "Split it, or have the nodes read it from S3, a web server or their own disks.",
  );
}
