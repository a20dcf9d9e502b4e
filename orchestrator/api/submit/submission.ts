import { integer, matching, text } from "../../../core/jobfile/schema/fields.ts";
import type { Submission } from "../../../core/jobfile/schema/job-schema.ts";
import type { JobSpec } from "../../../core/model/job-spec.ts";
import { queueOf } from "../../../core/model/queue.ts";
import { blobsNamedBy, uploadsNamedBy } from "../../../core/model/uploads.ts";
import { jobsOf } from "../../../core/model/workflow.ts";
import { requireNamespace } from "../../access/caller.ts";
import { pinJobSources } from "../../jobs/job-inputs.ts";
import type { Submitted } from "../../jobs/jobs.ts";
import { checkNamedNodes } from "../../jobs/named-nodes.ts";
import type { Precondition } from "../../jobs/precondition.ts";
import { checkQueue } from "../../jobs/queues.ts";
import type { RouteContext, Services } from "../framework/context.ts";
import { parameter } from "../framework/parameters.ts";
import { type JobBlobs, storeInlineContent, type Uploads } from "./inline-content.ts";
import { readJobBody } from "./job-body.ts";

export const IDEMPOTENCY_KEY = parameter(
  "Idempotency-Key",
  matching(/^[ -~]{1,255}$/, "a key", "Use up to 255 plain characters, such as a UUID."),
  "A request that is repeated with the same key within a day starts nothing new",
  "header",
);

export const EXPECTED_VERSION = parameter(
  "expected_version",
  integer(0, Number.MAX_SAFE_INTEGER),
  "Answers 409 unless this is the latest version of the job's name. With 0, the name must be unused",
);
export const EXPECTED_JOB_ID = parameter(
  "expected_job_id",
  text(64),
  "Answers 409 unless the job's name belongs to the job with this ID",
);

/** Where a request's files go. */
export type WritableBlobs = Omit<JobBlobs, "read">;

/** Stores a job's files, and then the job. */
export async function submit(
  services: Services,
  c: RouteContext,
  { submission, uploads }: { submission: Submission; uploads: Uploads },
  expected?: Precondition,
): Promise<Submitted> {
  const key = c.var.parameters.includes(IDEMPOTENCY_KEY) ? IDEMPOTENCY_KEY.of(c) : undefined;
  await checkJob(services, c, submission.spec);
  await services.requireSpace();
  return services.blobs.holding(async (held) => {
    const spec = await completeJob(
      services,
      { submission, uploads },
      asSeenBy(c, services, held),
      held,
    );
    const { jobs, fileUploads } = services;
    const submitted = await jobs.submit({ ...submission, spec }, c.var.caller.name, key, expected);
    await fileUploads.release(spec.Namespace, blobsNamedBy(spec));
    return submitted;
  });
}

/** The request's job as it would be stored, and the names of the files that must come with it. */
export async function dryRunSubmit(
  services: Services,
  c: RouteContext,
  body?: { submission: Submission; uploads: Uploads },
): Promise<Submission & Pick<DryRunBlobs, "unsaved"> & { files: string[] }> {
  const { submission, uploads } = body ?? (await readJobBody(c));
  await checkJob(services, c, submission.spec);
  const blobs = dryRunBlobs(services);
  return {
    ...submission,
    files: uploadsNamedBy(submission.spec),
    spec: await completeJob(services, { submission, uploads }, asSeenBy(c, services, blobs), blobs),
    unsaved: blobs.unsaved,
  };
}

interface DryRunBlobs extends WritableBlobs {
  /** What a submission would have stored, by digest. */
  unsaved: Map<string, Uint8Array>;
}

export function dryRunBlobs({ blobs }: Services): DryRunBlobs {
  const unsaved = new Map<string, Uint8Array>();
  return {
    unsaved,
    isDryRun: true,
    size: (digest) => blobs.size(digest),
    async put(bytes, digest) {
      unsaved.set(digest, bytes);
      return digest;
    },
  };
}

/** Returns the job with references to its files, which must be among `seen`, and to its interpreter. */
export async function completeJob(
  services: Services,
  { submission, uploads }: { submission: Submission; uploads: Uploads },
  seen: JobBlobs,
  blobs: WritableBlobs,
): Promise<JobSpec> {
  const spec = await storeInlineContent(submission.spec, uploads, seen);
  await resolveReferences(services, spec, blobs);
  return spec;
}

/** Returns the job with references to its files. */
export function storeFiles(
  services: Services,
  c: RouteContext,
  { submission, uploads }: { submission: Submission; uploads: Uploads },
  blobs: WritableBlobs,
): Promise<JobSpec> {
  return storeInlineContent(submission.spec, uploads, asSeenBy(c, services, blobs));
}

/** Gives the job the current interpreter, and the current versions of the jobs that it reads, in place. */
export async function resolveReferences(
  services: Services,
  spec: JobSpec,
  blobs: WritableBlobs,
): Promise<void> {
  await services.interpreters.attachTo(spec, blobs);
  await pinJobSources(services.records, spec);
}

/** Hides the blobs that belong to none of the caller's namespaces. */
export function asSeenBy(
  c: RouteContext,
  { blobOwners, blobs: all }: Services,
  blobs: WritableBlobs,
): JobBlobs {
  return {
    ...blobs,
    read: (digest, offset) => all.read(digest, offset),
    async size(digest) {
      const isOwn = await blobOwners.include(digest, c.var.caller.namespaces);
      return isOwn ? blobs.size(digest) : undefined;
    },
  };
}

/** @throws if the fleet lacks something that the job names, apart from `plannedQueues`. */
export async function checkJob(
  { storage, secrets, notifier, writer }: Services,
  c: RouteContext,
  spec: JobSpec,
  plannedQueues: string[] = [],
): Promise<void> {
  requireNamespace(c.var.caller, spec.Namespace);
  for (const each of new Set([spec, ...jobsOf(spec)])) {
    if (!plannedQueues.includes(queueOf(each))) checkQueue(writer.state, each);
    checkNamedNodes(writer.state, each);
    storage.checkPublisher(each);
    notifier.check(each);
    await secrets.check(each);
  }
}
