import { createReadStream } from "node:fs";
import { writeFile } from "node:fs/promises";
import { ARCHIVE_MEDIA_TYPE, parseDataUrl } from "../../core/model/data-url.ts";
import { codeOf, DunlinError, messageOf } from "../../core/model/errors.ts";
import { RunError } from "../../core/model/failure.ts";
import type { InlineParams } from "../../core/model/task.ts";
import { unpackArchive } from "../../core/platform/archive.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { abortable } from "../../core/platform/promises.ts";
import type { BlobCache, Wanted } from "./blob-cache.ts";
import type { Source, StagingContext } from "./source.ts";

/** Data that came with the job: a file, or a tar.gz that becomes a directory. */
export function inlineSource(cache: BlobCache): Source<InlineParams> {
  return {
    async stage(params, context) {
      const { mediaType, ...wanted } = contentOf(params, context);
      context.workspace.hold(cache.pin(wanted.sha256));
      const hostPath = await abortable(cache.fetch(wanted), context.signal);
      if (mediaType !== ARCHIVE_MEDIA_TYPE)
        return { hostPath, writable: false, sha256: wanted.sha256 };
      return { hostPath: await unpack(hostPath, context), writable: false };
    },
  };
}

function contentOf(
  params: InlineParams,
  { execution, blobs, signal }: StagingContext,
): Wanted & { mediaType: string } {
  if ("URL" in params) {
    const { mediaType, bytes } = parseDataUrl(params.URL);
    return {
      mediaType,
      sha256: sha256(bytes),
      size: bytes.length,
      fill: (path) => writeFile(path, bytes),
    };
  }
  if ("File" in params) throw new Error(`the upload ${params.File} was never stored`);
  const blob = { sha256: params.Blob, size: params.Size };
  const fill = (path: string): Promise<void> =>
    blobs.download(execution, { ...blob, path }, signal);
  return { ...blob, mediaType: params.MediaType, fill };
}

async function unpack(
  archive: string,
  { workspace, charge, signal }: StagingContext,
): Promise<string> {
  const directory = workspace.newDirectory();
  try {
    await unpackArchive(createReadStream(archive), directory, { charge, signal });
    return directory;
  } catch (error) {
    if (error instanceof RunError || codeOf(error) === "ENOSPC") throw error;
    if (error instanceof DunlinError) {
      throw new RunError("InvalidInput", error.message, error.hint);
    }
    throw new RunError(
      "InvalidInput",
      `An inline input of type ${ARCHIVE_MEDIA_TYPE} is not a tar.gz archive: ${messageOf(error)}`,
      "Pack it with tar -czf, or give it another media type to mount it as a file.",
    );
  }
}
