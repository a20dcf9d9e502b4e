import type { JobUploadsReply } from "../../core/api/replies/index.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { SMALL_FILES_BYTES_MAX, UPLOAD_BYTES_MAX } from "../../core/model/uploads.ts";
import type { ApiConnection, Content, Query } from "./connection.ts";
import type { JobSource, SubmitOptions, Uploads } from "./inputs.ts";
import { bytesOf, type Digests, digestsOfLarge, formOf, withOpenFiles } from "./job-form.ts";
import type { LocalFile } from "./local-file.ts";
import { uploadEach } from "./resuming-upload.ts";

/** A dry run sends this much of its files, which leaves space in the form for the rest. */
const FORM_BYTES_MAX = UPLOAD_BYTES_MAX / 2;
/** Retention may remove one of a job's files while another is being sent. */
const ROUNDS_MAX = 3;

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
  return withOpenFiles(uploads, async (files) => {
    const digests: Digests =
      bytesOf(files) > SMALL_FILES_BYTES_MAX
        ? await sendLargeFiles(api, job, files, options)
        : new Map();
    const { headers, body } = await formOf(job, files, digests);
    for (const file of files) await file.checkUnchanged();
    return api.json<T>(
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
  });
}

/** Uploads what the job's namespace lacks. Returns the files that the job is to name by their digests. */
async function sendLargeFiles(
  api: ApiConnection,
  job: JobSource,
  files: LocalFile[],
  { stores, checksFirst: check, onSent, onInterrupted }: SendOptions,
): Promise<Digests> {
  const digests = await digestsOfLarge(files);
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
    await uploadEach(api, missing, { namespace: reply.Namespace, onSent, onInterrupted });
    if (missing.length === 0 || reply.Items.length === 1) break;
  }
  return digests;
}
