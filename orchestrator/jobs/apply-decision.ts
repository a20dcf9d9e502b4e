import type { ApplyReply } from "../../core/api/replies/index.ts";
import { differences } from "../../core/base/diff.ts";
import { describeRevert, goesOn, type Job } from "../../core/model/job.ts";
import { goesOnUntilStopped, type JobSpec } from "../../core/model/job-spec.ts";
import { ARCHIVE_MEDIA_TYPE } from "../../core/model/task/data-url.ts";
import type { Spec } from "../../core/model/task/task.ts";
import { type FileDigest, inlineSourcesOf, scriptsOf } from "../../core/model/uploads.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { fingerprintOf } from "./fingerprint.ts";

/** What was last applied under a job's name. It outlasts the job, so that a finished job is not run again. */
export interface AppliedJob {
  namespace: string;
  name: string;
  /** The key of its apply set. */
  set?: string;
  /** The fingerprint of the job as its files gave it, without its interpreter and pinned sources. */
  given: string;
  /** The fingerprint of the job as it was written, before its scripts were compiled and `builtin:` modules looked up. */
  source?: string;
  /** The fingerprint of the spec that was stored for it. */
  stored: string;
  jobId: string;
  version: number;
  isOneOff?: boolean;
}

/** What the orchestrator holds under a job's name. */
export interface NameState {
  applied?: AppliedJob;
  job?: Job;
  /** The last revert since the job was applied. */
  revert?: Job["revert"];
}

export interface Decision {
  action: ApplyReply["Action"];
  reason?: string;
}

export function submits({ action }: Decision): boolean {
  return action === "create" || action === "update";
}

/**
 * Leaves out what the orchestrator detects in a file. Another version of Dunlin may detect more,
 * and a dry run may have only the digest of a large file.
 */
export function specFingerprintOf(spec: JobSpec): string {
  const copy = structuredClone(spec);
  for (const source of inlineSourcesOf(copy) as Spec<object>[]) {
    const { WasmFeatures: _, MediaType, ...rest } = source.Params as Record<string, unknown>;
    source.Params = { ...rest, isArchive: MediaType === ARCHIVE_MEDIA_TYPE };
  }
  return fingerprintOf(copy);
}

/**
 * Whether pruning the record stops this job. An apply overwrites other versions of a job that stays
 * up, so those are the set's too. It leaves another version of a one-off job to whoever submitted it.
 */
export function isPrunable(applied: AppliedJob, job: Job): boolean {
  return !applied.isOneOff || isAppliedVersion(applied, job);
}

/** `job move` changes a stored priority without making a version, and a rerun makes one of the same spec. */
function isAppliedVersion({ jobId, version, stored }: AppliedJob, job: Job): boolean {
  return (jobId === job.id && version === job.version) || stored === specFingerprintOf(job.spec);
}

/** An upgrade of Dunlin may change what a job is turned into, but not this. */
export function sourceFingerprintOf(
  spec: JobSpec,
  uploads: ReadonlyMap<string, Uint8Array | FileDigest>,
  scriptsDigest: string | undefined,
): string {
  const scripts = new Set(scriptsDigest === undefined ? [] : scriptsOf(spec));
  const files = [...uploads]
    .filter(([name]) => !scripts.has(name))
    .map(([name, file]) => [name, file instanceof Uint8Array ? sha256(file) : file.SHA256]);
  return fingerprintOf({ spec, files: Object.fromEntries(files), scriptsDigest });
}

/**
 * Decides what applying a job does. While its files stay the same, an apply never undoes a stop or a
 * revert and never runs a finished job again, because CI applies every file on each commit.
 */
export function decide(
  { applied, job, revert }: NameState,
  { spec, given, source, force }: { spec: JobSpec; given: string; source: string; force: boolean },
): Decision {
  // An upgrade changes only `given`, and an edit that does not reach the job changes only `source`.
  const isSameFile =
    applied !== undefined && (applied.given === given || applied.source === source);
  const staysUp = goesOnUntilStopped(spec);
  const skipUnlessForced = (reason: string): Decision => ({
    action: force ? (job ? "update" : "create") : "skip",
    reason,
  });
  if (!job) {
    if (!isSameFile) return { action: "create" };
    const reason = "It has ended, and retention has removed it";
    return staysUp ? skipUnlessForced(reason) : { action: "unchanged", reason };
  }

  const { state } = job.ending ?? job;
  const isAsApplied = isSameFile && isAppliedVersion(applied, job);
  const isSameJob = isAsApplied || differences(job.spec, spec).length === 0;
  if (isSameJob && goesOn(job)) return { action: "unchanged" };
  if (isSameJob && !staysUp) {
    const reason = `It has ended as ${state}, and \`dunlin job rerun\` runs it again`;
    return { action: "unchanged", reason: state === "Completed" ? undefined : reason };
  }
  const ended = `It has ended as ${state}`;
  if (!isSameFile) {
    const restarts = staysUp && !goesOn(job);
    return { action: "update", reason: restarts ? `${ended}, and starts again` : undefined };
  }
  if (staysUp && !goesOn(job)) return skipUnlessForced(ended);
  if (revert) return skipUnlessForced(describeRevert(revert));
  const reason = `Version ${job.version} was submitted from elsewhere`;
  return staysUp ? { action: "update", reason } : skipUnlessForced(reason);
}
