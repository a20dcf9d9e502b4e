import { DunlinError } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import type { Job } from "../../core/model/job.ts";

/** What a submitter expects of the stored job with the same name. */
export interface Precondition {
  /** The latest version, or 0 if the name is unused. */
  version?: number;
  /** A job that was removed and submitted again has a new ID, and counts its versions from 1 again. */
  jobId?: string;
}

/** @throws unless the stored job is the one that the submitter expects to replace. */
export function checkPrecondition(expected: Precondition, stored: Job | undefined): void {
  const mismatch = mismatchOf(expected, stored);
  if (mismatch)
    throw new DunlinError(
      "ResourceInUse",
      mismatch,
      "Nothing was changed. Look at the job as it is now, and then submit again.",
    );
}

function mismatchOf({ version, jobId }: Precondition, stored: Job | undefined): string | undefined {
  if (!stored) return version || jobId ? "There is no job of this name to replace" : undefined;
  const name = quote(stored.spec.Name);
  if (version === 0) return `A job named ${name} already exists`;
  if (jobId !== undefined && jobId !== stored.id) return `${name} now names another job`;
  if (version !== undefined && version !== stored.version)
    return `The latest version of ${name} is ${stored.version}, not ${version}`;
  return undefined;
}
