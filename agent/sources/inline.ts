import { createReadStream } from "node:fs";
import { writeFile } from "node:fs/promises";
import { DunlinError, messageOf } from "../../core/base/errors.ts";
import { isDiskFull, RunError } from "../../core/base/failure.ts";
import { ARCHIVE_MEDIA_TYPE, parseDataUrl } from "../../core/model/task/data-url.ts";
import type { InlineParams } from "../../core/model/task/task.ts";
import { sha256OfFile, sizeOf, unlessMissing } from "../../core/platform/files.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { unpackArchive } from "../../core/platform/unpack-archive.ts";
import type { CachedFile } from "../cache/cached-file.ts";
import type { FileCache } from "../cache/file-cache.ts";
import type { BlobFile } from "../link/blob-client.ts";
import { costOf, type Source, type StagingContext } from "./source.ts";

/** A resumed download may include bytes that a power cut corrupted. */
const FILL_ATTEMPTS = 2;

interface Content {
  mediaType: string;
  sha256: string;
  size: number;
  /** Completes the file at `path`, which may be partial. Returns the number of bytes fetched. */
  fill(path: string, heldBytes: number): Promise<number>;
}

/** Data that came with the job: a file, or a tar.gz that becomes a directory. */
export function inlineSource(cache: FileCache): Source<InlineParams> {
  return {
    async estimateCost(params) {
      if (!("Blob" in params)) return costOf(0);
      return costOf(Math.max(0, params.Size - cache.bytesUnder(params.Blob)));
    },
    async stage(params, context) {
      const { workspace, traffic, signal } = context;
      const content = contentOf(params, context);
      workspace.hold(cache.pin(content.sha256));
      const hostPath = await cache.use(content.sha256, signal, async (file) => {
        await cache.requireDisk(content.size - file.bytes);
        const fetchedBytes = await fillVerified(file, content);
        traffic.fetchedBytes += fetchedBytes;
        traffic.localBytes += Math.max(0, content.size - fetchedBytes);
        await file.permitTasks();
        return file.path;
      });
      if (content.mediaType !== ARCHIVE_MEDIA_TYPE)
        return { hostPath, writable: false, sha256: content.sha256 };
      return { hostPath: await unpack(hostPath, context), writable: false };
    },
  };
}

function contentOf(
  params: InlineParams & Pick<BlobFile, "resultOf">,
  { execution, blobs, signal }: StagingContext,
): Content {
  if ("URL" in params) {
    const { mediaType, bytes } = parseDataUrl(params.URL);
    const fill = (path: string): Promise<number> => writeFile(path, bytes).then(() => 0);
    return { mediaType, sha256: sha256(bytes), size: bytes.length, fill };
  }
  if ("File" in params) throw new Error(`the upload ${params.File} was never stored`);
  const blob = { sha256: params.Blob, size: params.Size, resultOf: params.resultOf };
  const fill = async (path: string, heldBytes: number): Promise<number> => {
    await blobs.download(execution, { ...blob, path }, signal);
    return Math.max(0, blob.size - heldBytes);
  };
  return { ...blob, mediaType: params.MediaType, fill };
}

/** Nothing is synced, because the digest shows whether a file is still valid after a restart. */
async function fillVerified(file: CachedFile, content: Content): Promise<number> {
  let fetchedBytes = 0;
  file.sha256 ??= await unlessMissing(sha256OfFile(file.path));
  for (let attempt = 0; file.sha256 !== content.sha256; attempt++) {
    if (attempt > 0) await file.remove();
    if (attempt === FILL_ATTEMPTS)
      throw new Error(`the data for ${content.sha256} arrived damaged`);
    try {
      fetchedBytes += await content.fill(file.path, file.bytes);
    } finally {
      file.bytes = (await sizeOf(file.path)) ?? 0;
    }
    file.sha256 = await sha256OfFile(file.path);
  }
  file.isWhole = true;
  return fetchedBytes;
}

export async function unpack(
  archive: string,
  { workspace, charge, changes, permissions, signal }: StagingContext,
  what = `An inline input of type ${ARCHIVE_MEDIA_TYPE}`,
): Promise<string> {
  const directory = workspace.newDirectory();
  try {
    const options = { charge, changes, permissions, signal };
    await unpackArchive(createReadStream(archive), directory, options);
    return directory;
  } catch (error) {
    if (error instanceof RunError || error instanceof DunlinError || isDiskFull(error)) throw error;
    throw new RunError(
      "InvalidInput",
      `${what} is not a tar.gz archive: ${messageOf(error)}`,
      "Pack it with tar -czf, or give it another media type to mount it as a file.",
    );
  }
}
