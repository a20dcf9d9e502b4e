import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { DocumentError } from "../../../core/base/problems.ts";
import { decodeInPieces } from "../../../core/base/text.ts";
import { formatBytes } from "../../../core/base/units.ts";
import type { Submission } from "../../../core/jobfile/schema/job-schema.ts";
import { type JobText, placeInFile, splitJobs } from "../../../core/jobfile/split-jobs.ts";
import {
  BATCH_BYTES_MAX,
  BATCH_JOB_LENGTH_MAX,
  batchTooLarge,
  checkBatchCount,
} from "../../../core/model/batch-limits.ts";
import type { Pacer } from "../../../core/platform/pacer.ts";
import { readBody } from "../../http/request-body.ts";
import type { RouteContext } from "../framework/context.ts";
import { readForm } from "../framework/form.ts";
import type { Uploads } from "./inline-content.ts";
import { readJob, uploadsOf } from "./job-body.ts";

export interface BatchBody {
  texts: JobText[];
  /** Every job may name any of these. */
  uploads: Uploads;
}

/** Reads many jobs sent under any Content-Type, or as a form with their files. No job is parsed yet. */
export async function readBatchBody(c: RouteContext, pacer: Pacer): Promise<BatchBody> {
  const body = await readBody(c.env.incoming, BATCH_BYTES_MAX).catch((error: unknown) => {
    throw error instanceof DunlinError && error.code === "TooLarge" ? batchTooLarge() : error;
  });
  await pacer.pause();
  const form = await readForm(c.req.header("Content-Type"), body);
  const parts = form ?? [{ field: "jobs", bytes: body }];
  const files = parts.filter(({ field }) => /^jobs?$/i.test(field));
  if (files.length === 0)
    throw invalid("The form has no field named jobs", "Add -F jobs=@jobs.yaml.");
  const texts: JobText[] = [];
  for (const { bytes } of files) {
    const text = await decodeInPieces(bytes, "The batch", () => pacer.pause());
    if (text.trim() === "")
      throw invalid("The batch is empty", "Send a JSON array, JSON Lines, or YAML documents.");
    for (const job of splitJobs(text)) {
      if (job) checkBatchCount(texts.push(job));
      await pacer.pause();
    }
  }
  return { texts, uploads: uploadsOf(parts.filter((part) => !files.includes(part))) };
}

/** Reads one of the jobs. A mistake gets its position in the whole batch. */
export function readJobOfBatch(job: JobText, namespace: string | undefined): Submission {
  if (job.text.length > BATCH_JOB_LENGTH_MAX)
    throw new DunlinError(
      "TooLarge",
      `The job is longer than the ${formatBytes(BATCH_JOB_LENGTH_MAX)} that it may have in a batch`,
      "Send its files beside it, in a form, and name them with File.",
    );
  try {
    return readJob(job.text, namespace);
  } catch (error) {
    if (!(error instanceof DocumentError)) throw error;
    throw new DocumentError(
      error.problems.map(({ place, ...problem }) => ({
        ...problem,
        place: place && placeInFile(job, place),
      })),
    );
  }
}
