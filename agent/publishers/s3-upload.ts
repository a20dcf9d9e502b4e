import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { RunError } from "../../core/base/failure.ts";
import type { Chunks } from "../../core/base/frames.ts";
import { MiB } from "../../core/base/units.ts";
import { readJsonFile, readPart } from "../../core/platform/files.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { forEachConcurrently } from "../../core/platform/promises.ts";
import { type Reply, STALL_FACTOR_MAX, textBody } from "../../core/remote/http.ts";
import { brokenTransfer } from "../../core/remote/refusals.ts";
import type { S3Bucket } from "../../core/remote/s3/bucket.ts";
import { escapeXml, textOf } from "../../core/remote/s3/xml.ts";
import { furthestOnly, type WithRetry } from "../link/transfer-retry.ts";
import type { Publication } from "./publisher.ts";

/** A dropped link loses one part. S3 needs parts of at least 5 MiB, and at most 10,000 of them. */
const PART_BYTES_MIN = 8 * MiB;
const PARTS_MAX = 10_000;

/** Parts are sent in parallel only on a fast link, because a drop loses every part in flight. */
const PARTS_AT_ONCE = 4;
const QUICK_PART_MS = 4000;

const ABORT_MS_MAX = 5000;

export interface ObjectUpload extends Pick<Publication, "workspace" | "signal" | "onRetry"> {
  bucket: S3Bucket;
  key: string;
  file: { path: string; size: number };
  withRetry: WithRetry;
}

/** The progress of a multipart upload. If this record is lost, the upload starts over. */
interface Progress {
  uploadId: string;
  etags: (string | null)[];
}

/** Uploads a file, with no checksum unless the server requires one. Returns its version, if any. */
export async function uploadObject(upload: ObjectUpload): Promise<string | undefined> {
  const { size } = upload.file;
  const reply = await (size > PART_BYTES_MIN ? uploadInParts(upload) : putRange(upload, 0, size));
  return reply.headers["x-amz-version-id"]?.toString();
}

async function uploadInParts(upload: ObjectUpload): Promise<Reply> {
  const { bucket, key, workspace, withRetry, signal } = upload;
  const progressPath = join(workspace, `upload-${sha256(key)}.json`);
  const start = async (): Promise<Progress> => {
    const body = textBody("");
    const request = { method: "POST", key, query: { uploads: "" }, body, signal } as const;
    const { reply, root } = await withRetry(upload, () =>
      bucket.call(request, "InitiateMultipartUploadResult"),
    );
    const uploadId = textOf(root, "UploadId");
    if (uploadId) return { uploadId, etags: [] };
    throw brokenTransfer(reply.url, "it gave the upload no ID");
  };

  let progress =
    (await readJsonFile<Progress>(progressPath).catch(() => undefined)) ?? (await start());
  // A full disk must not stop the upload that will free it.
  const saveProgress = (): Promise<void> =>
    writeFile(progressPath, JSON.stringify(progress)).catch(() => {});
  for (let isRepeat = false; ; isRepeat = true) {
    try {
      await sendParts(upload, progress, saveProgress);
      return await withRetry(upload, () => complete(upload, progress));
    } catch (error) {
      signal.throwIfAborted();
      await rm(progressPath, { force: true });
      // The server has discarded the upload, or its reply to the completion was lost.
      if (!isRepeat && error instanceof RunError && error.failure.code === "NotFound")
        progress = await start();
      else {
        await abort(upload, progress);
        throw error;
      }
    }
  }
}

async function sendParts(
  upload: ObjectUpload,
  progress: Progress,
  saveProgress: () => Promise<void>,
): Promise<void> {
  const { file } = upload;
  const { uploadId, etags } = progress;
  const partBytes = Math.max(PART_BYTES_MIN, Math.ceil(file.size / PARTS_MAX));
  let saving = saveProgress();
  const send = async (index: number, signal: AbortSignal): Promise<void> => {
    const query = { partNumber: String(index + 1), uploadId };
    const reply = await putRange({ ...upload, signal }, index * partBytes, partBytes, query);
    etags[index] = reply.headers.etag ?? null;
    saving = saving.then(saveProgress);
    await saving;
  };

  await saving;
  const all = Array.from({ length: Math.ceil(file.size / partBytes) }, (_, index) => index);
  const [first, ...rest] = all.filter((index) => !etags[index]);
  const startMs = performance.now();
  if (first !== undefined) await send(first, upload.signal);
  const concurrency = performance.now() - startMs < QUICK_PART_MS ? PARTS_AT_ONCE : 1;
  await forEachConcurrently(rest, concurrency, upload.signal, send);
}

async function complete(
  { bucket, key, signal }: ObjectUpload,
  { uploadId, etags }: Progress,
): Promise<Reply> {
  const parts = etags.map(
    (etag, index) =>
      `<Part><PartNumber>${index + 1}</PartNumber><ETag>${escapeXml(etag ?? "")}</ETag></Part>`,
  );
  const body = textBody(`<CompleteMultipartUpload>${parts.join("")}</CompleteMultipartUpload>`);
  const request = { method: "POST", key, query: { uploadId }, body, signal } as const;
  return (await bucket.call(request, "CompleteMultipartUploadResult")).reply;
}

/** Abandoned parts are billed until a lifecycle rule removes them. */
async function abort({ bucket, key }: ObjectUpload, { uploadId }: Progress): Promise<void> {
  const signal = AbortSignal.timeout(ABORT_MS_MAX);
  const reply = await bucket
    .send({ method: "DELETE", key, query: { uploadId }, signal })
    .catch(() => undefined);
  reply?.discard();
}

function putRange(
  upload: ObjectUpload,
  start: number,
  bytesMax: number,
  query?: Record<string, string>,
): Promise<Reply> {
  const { bucket, key, file, withRetry, signal } = upload;
  const size = Math.min(bytesMax, file.size - start);
  const body = { size, read: () => readPart(file.path, start, size) };
  const furthest = furthestOnly();
  // Each try may stall for longer, because a proxy may buffer the body and forward it silently.
  let stallFactor = 0.5;
  return withRetry(upload, (madeProgress) => {
    stallFactor = Math.min(2 * stallFactor, STALL_FACTOR_MAX);
    const watched = (chunks: Chunks): Chunks => furthest(chunks, madeProgress);
    return bucket.put({ key, query, body, watched, stallFactor, signal });
  });
}
