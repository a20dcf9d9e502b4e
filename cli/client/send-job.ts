import type { JobUploadsReply } from "../../core/api/replies/index.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { KiB } from "../../core/base/units.ts";
import {
  checkUploadSize,
  DIGESTS_FIELD,
  type FileDigest,
  SMALL_FILES_BYTES_MAX,
  UPLOAD_BYTES_MAX,
} from "../../core/model/uploads.ts";
import type { ApiConnection, Content, Query } from "./connection.ts";
import { encodeForm, type FormPart } from "./form.ts";
import type { JobSource, SubmitOptions, Uploads } from "./inputs.ts";
import { LocalFile } from "./local-file.ts";
import { resumingUpload } from "./resuming-upload.ts";

/** A file up to this size always goes with its job, since a request of its own would cost more. */
const TINY_FILE_BYTES_MAX = 64 * KiB;
/** A dry run sends this much of its files, which leaves space in the form for the rest. */
const FORM_BYTES_MAX = UPLOAD_BYTES_MAX / 2;
/** Retention may remove one of a job's files while another is being sent. */
const ROUNDS_MAX = 3;

type Digests = Map<LocalFile, FileDigest>;

interface SendOptions extends SubmitOptions, Pick<Content, "graceMs" | "isRepeatable"> {
  query?: Query;
  /** Without this, the request is a dry run, and nothing is uploaded. */
  stores?: boolean;
  /** The job is checked before any upload, so that a mistake in it costs none. */
  checksFirst?: boolean;
}

/** Sends a job to one of the routes that take one. Small files go with it, and large ones before it. */
export async function sendJob<T>(
  api: ApiConnection,
  path: string,
  job: JobSource,
  uploads: Uploads = [],
  options: SendOptions = {},
): Promise<T> {
  const { idempotencyKey, expectedVersion, onSent, graceMs, query, isRepeatable } = options;
  const files: LocalFile[] = [];
  try {
    for (const [name, upload] of uploads) files.push(await LocalFile.open(name, upload));
    const digests: Digests =
      bytesOf(files) > SMALL_FILES_BYTES_MAX
        ? await sendLargeFiles(api, job, files, options)
        : new Map();
    const { headers, body } = await formOf(job, files, digests);
    for (const file of files) await file.checkUnchanged();
    return await api.json(
      "POST",
      path,
      { expected_version: expectedVersion?.toString(), ...query },
      {
        headers: { ...headers, ...(idempotencyKey && { "Idempotency-Key": idempotencyKey }) },
        body,
        onSent: digests.size > 0 ? undefined : onSent,
        graceMs,
        isRepeatable,
      },
    );
  } finally {
    for (const file of files) await file.close();
  }
}

/** Uploads what the job's namespace lacks. Returns the files that the job is to name by their digests. */
async function sendLargeFiles(
  api: ApiConnection,
  job: JobSource,
  files: LocalFile[],
  { stores, checksFirst: check, onSent, onInterrupted }: SendOptions,
): Promise<Digests> {
  const digests: Digests = new Map();
  for (const file of files)
    if (file.size > TINY_FILE_BYTES_MAX)
      digests.set(file, { SHA256: await file.sha256(), Size: file.size });
  const form = { ...(await formOf(job, files, digests)), isRepeatable: true };
  for (let round = 0; round < ROUNDS_MAX; round++) {
    const reply = await api
      .json<JobUploadsReply>("POST", "jobs/uploads", { check }, form)
      .catch((error) => {
        // An older orchestrator lacks the route, and takes the files with the job.
        const isUnknown = error instanceof DunlinError && error.code === "NotFound";
        if (!isUnknown || bytesOf(files) > UPLOAD_BYTES_MAX) throw error;
      });
    if (!reply) return new Map();
    const missing = [...digests].flatMap(([file, { SHA256 }]) => {
      const state = reply.Items.find((each) => each.SHA256 === SHA256);
      return state && !state.IsStored ? [{ file, state }] : [];
    });
    if (!stores) {
      // With the bytes, a dry run can also tell what a module needs of a node.
      let leftBytes = FORM_BYTES_MAX;
      for (const { file } of missing) {
        if (file.size > leftBytes) continue;
        leftBytes -= file.size;
        digests.delete(file);
      }
      break;
    }
    const totalBytes = bytesOf(missing.map(({ file }) => file));
    let doneBytes = 0;
    for (const { file, state } of missing) {
      await resumingUpload(api, file, state, {
        namespace: reply.Namespace,
        onSent: (bytes) => onSent?.(doneBytes + bytes, totalBytes),
        onInterrupted,
      });
      doneBytes += file.size;
    }
    if (missing.length === 0 || reply.Items.length === 1) break;
  }
  return digests;
}

async function formOf(
  job: JobSource,
  files: LocalFile[],
  digests: Digests,
): Promise<Pick<Content, "headers" | "body">> {
  const source = typeof job === "string" || job instanceof Uint8Array ? job : JSON.stringify(job);
  const parts: FormPart[] = [{ field: "job", fileName: "job", content: source }];
  for (const file of files.filter((each) => !digests.has(each)))
    parts.push({ field: file.name, fileName: "upload", content: await file.read(0, file.size) });
  if (digests.size > 0) {
    const byName = Object.fromEntries([...digests].map(([{ name }, digest]) => [name, digest]));
    parts.push({ field: DIGESTS_FIELD, content: JSON.stringify(byName) });
  }
  const { headers, body } = encodeForm(parts);
  checkUploadSize("What the job names", body.length);
  return { headers, body };
}

function bytesOf(files: LocalFile[]): number {
  return files.reduce((sum, { size }) => sum + size, 0);
}
