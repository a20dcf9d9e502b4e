import type { ExecutionRef } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import { sortable } from "../../core/platform/store.ts";
import type { Moment } from "../scheduler/plan/evaluation.ts";
import type { HistoryEvent } from "../scheduler/plan/history.ts";

/** Raise this, migrate, and add a sample to test/stored, whenever a key or a record changes its meaning. */
export const FORMAT_VERSION = 1;

export const STORE_DIRECTORY = "store";

/** Written with every commit, so that sequence numbers and steady time go on after a restart. */
export interface Watermark extends Moment {
  sequence: number;
  endedCount: number;
  commits: number;
}

export interface JobVersion {
  jobId: string;
  version: number;
  endedSteadyMs: number;
}

export interface Expiry extends JobVersion {
  dueSteadyMs: number;
}

/** Every key in the orchestrator's store. Leave out the last part to get a prefix. */
export const keys = {
  watermark: "watermark",
  /** Each commit adds its own and deletes the one before, so a commit that is lost leaves two. */
  commit: (number?: number): string => `commit/${number === undefined ? "" : sortable(number)}`,
  node: (nodeId = ""): string => `node/${nodeId}`,
  joinToken: (secretHash = ""): string => `join-token/${secretHash}`,
  apiToken: (secretHash = ""): string => `api-token/${secretHash}`,
  /** By a node's key ID or a token's hash. Kept apart, so that a restore can carry these over. */
  revocation: (id = ""): string => `revocation/${id}`,
  forgotten: (keyId: string): string => `forgotten/${keyId}`,
  /** The name of a node that was removed. It is never taken for the start of another name. */
  formerName: (name: string): string => `former-name/${name}`,
  lastAuditEntry: "last-audit-entry",
  auditEntry: (number?: number): string => `audit/${number === undefined ? "" : sortable(number)}`,
  secret: (namespace?: string, name = ""): string =>
    `secret/${namespace === undefined ? "" : `${namespace}/${name}`}`,
  /** Holds the fingerprint of the value that the node with this key was last given. */
  secretHeld: (keyId: string, secretKey = ""): string => `secret-held/${keyId}/${secretKey}`,
  /** By the number of its last event. */
  feedPage: (number?: number): string => `feed/${number === undefined ? "" : sortable(number)}`,
  /** The node has been reported as offline, and has not come back. */
  offline: (keyId = ""): string => `offline/${keyId}`,
  /** How the node's last connection ended. */
  contact: (keyId = ""): string => `contact/${keyId}`,
  bundle: (version?: string, platform = ""): string =>
    `bundle/${version === undefined ? "" : `${version}/${platform}`}`,
  /** Holds a digest, and owns that blob as a `blobOf` key does. */
  bundlePart: (version?: string, part = ""): string =>
    `bundle-part/${version === undefined ? "" : `${version}/${part}`}`,
  upgrade: (number?: number): string => `upgrade/${number === undefined ? "" : sortable(number)}`,
  upgradeTarget: (number: number, keyId = ""): string =>
    `upgrade-target/${sortable(number)}/${keyId}`,
  /** Holds the number of one that has a node still to hear from. */
  openUpgrade: (number?: number): string =>
    `open-upgrade/${number === undefined ? "" : sortable(number)}`,
  lastNotification: "last-notification",
  notification: (number?: number): string =>
    `notification/${number === undefined ? "" : sortable(number)}`,

  pendingNotification: (number?: number): string =>
    `pending-notification/${number === undefined ? "" : sortable(number)}`,
  /** Holds how often the key has been changed. */
  signingKey: (namespace: string): string => `signing-key/${namespace}`,
  idempotency: (day?: number, name = ""): string =>
    `idempotency/${day === undefined ? "" : `${sortable(day)}/${name}`}`,
  queue: (name = ""): string => `queue/${name}`,
  job: (jobId = ""): string => `job/${jobId}`,
  supersededJob: (jobId?: string, version?: number): string =>
    `job-version/${jobId === undefined ? "" : `${jobId}/${version === undefined ? "" : sortable(version)}`}`,
  executions: (jobId: string, version?: number): string => `execution/${within(jobId, version)}`,
  execution: ({ jobId, jobVersion, executionId }: ExecutionRef): string =>
    keys.executions(jobId, jobVersion) + executionId,
  events: (jobId: string, version?: number): string => `event/${within(jobId, version)}`,
  event: ({ jobId, jobVersion, sequence }: HistoryEvent): string =>
    keys.events(jobId, jobVersion) + sortable(sequence),

  /** Holds a {@link JobVersion}. In the order in which they ended. */
  ended: (steadyMs?: number, job?: Pick<Job, "id" | "version">): string =>
    `ended/${job ? `${sortable(steadyMs ?? 0)}/${within(job.id, job.version)}` : ""}`,
  /** The same, in the order in which their `TTLAfterFinished` runs out. */
  expiry: (steadyMs?: number, job?: Job): string =>
    `expiry/${job ? `${sortable(steadyMs ?? 0)}/${within(job.id, job.version)}` : ""}`,
  /** Holds a digest. An owner is a part of a job's spec, or a run's log or result. */
  blobOf: (jobId?: string, version?: number, owner = ""): string =>
    `blob-of/${jobId === undefined ? "" : within(jobId, version)}${owner}`,
  /** The same the other way round. A blob without one of these is garbage. */
  blobUse: (digest: string, blobOfKey = ""): string => `blob-use/${digest}/${blobOfKey}`,
  /**
   * Names a result that may be the only copy of its files, and says whether it has been downloaded.
   * A result that was stored without this key is judged by its job and its archive.
   */
  undownloaded: (ref?: ExecutionRef): string =>
    `undownloaded/${ref ? within(ref.jobId, ref.jobVersion) + ref.executionId : ""}`,
  // The indexes below each hold a job's ID.
  liveJob: (jobId = ""): string => `live-job/${jobId}`,
  jobByName: (namespace: string, name: string): string =>
    `job-by-name/${namespace}/${Buffer.from(name).toString("base64url")}`,
  jobByCreation: (job?: Job): string =>
    `job-by-creation/${job ? sortable(job.createdSequence) : ""}`,
  jobByChange: (job?: Job): string =>
    `job-by-change/${job ? `${sortable(job.modifiedAtMs)}/${job.id}` : ""}`,
};

/** One version's records lie together, so a name that is run often costs no more to read. */
function within(jobId: string, version: number | undefined): string {
  return version === undefined ? `${jobId}/` : `${jobId}/${sortable(version)}/`;
}
