import { setImmediate } from "node:timers/promises";
import { invalid } from "../../../core/base/errors.ts";
import { RunError } from "../../../core/base/failure.ts";
import { allTasksOf, type JobSpec } from "../../../core/model/job-spec.ts";
import { ARCHIVE_MEDIA_TYPE, parseDataUrl } from "../../../core/model/task/data-url.ts";
import type { FilesParams, ManagedFile } from "../../../core/model/task/engines/files.ts";
import { isInline, type Task } from "../../../core/model/task/task.ts";
import { FileTemplate } from "../../../core/platform/file-template.ts";

/** Returns nothing in a dry run, for a file that has yet to be uploaded. */
type BlobReader = (digest: string) => Promise<Uint8Array | undefined>;

/** Refuses the content of a files task that would fail on every node. Only a node sees a remote source's. */
export async function checkManagedFiles(spec: JobSpec, readBlob: BlobReader): Promise<void> {
  for (const task of allTasksOf(spec).filter(({ Engine }) => Engine.Type === "files"))
    for (const file of (task.Engine.Params as FilesParams).Files)
      await checkFile(file, task, readBlob).catch((error: unknown) => {
        throw error instanceof RunError ? invalid(error.message, error.failure.hint) : error;
      });
}

async function checkFile(
  { File, To, Template }: ManagedFile,
  { Env }: Task,
  readBlob: BlobReader,
): Promise<void> {
  if (!File || !isInline(File.Source)) return;
  const { Params } = File.Source;
  if ("File" in Params) throw new Error(`the upload ${Params.File} has not been stored`);
  const given = "URL" in Params ? parseDataUrl(Params.URL) : undefined;
  if (("URL" in Params ? given?.mediaType : Params.MediaType) === ARCHIVE_MEDIA_TYPE)
    throw invalid(`The content for ${To} is a directory`, "List each of its files.");
  if (!Template) return;
  if ("Blob" in Params) FileTemplate.checkSize(Params.Size, To);
  const content = "Blob" in Params ? await readBlob(Params.Blob) : given?.bytes;
  if (content) new FileTemplate(content, To, Env);
  // Other requests are served between a job's templates.
  await setImmediate();
}
