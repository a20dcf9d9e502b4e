import type { ExecutionRef } from "../../core/model/execution.ts";
import type { Job } from "../../core/model/job.ts";
import { sortable } from "../../core/platform/store.ts";
import type { Moment } from "../scheduler/plan/evaluation.ts";
import type { HistoryEvent } from "../scheduler/plan/history.ts";

/** Raise this, migrate, and add a sample to test/stored, whenever a key or a record changes its meaning. */
export const FORMAT_VERSION = 1;

export const STORE_DIRECTORY = "store";

/** Written with every commit, so that sequence numbers and steady time continue after a restart. */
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

/** A file that a user is uploading, or has uploaded and no job has used yet. */
export interface UnusedUpload {
  namespace: string;
  digest: string;
  size: number;
  touchedSteadyMs: number;
}

/** Every key in the orchestrator's store. Leave out the last part to get a prefix. */
export const keys = {
  watermark: "watermark",
  /** Each commit adds its key and deletes the previous one, so a lost commit leaves two keys. */
  commit: (number?: number): string => numbered("commit", number),
  node: (nodeId = ""): string => `node/${nodeId}`,
  /** Holds a number that overrides the node's `reportsAcked`, so that a report need not rewrite the node. */
  reportsAcked: (nodeId = ""): string => `acked/${nodeId}`,
  joinToken: (secretHash = ""): string => `join-token/${secretHash}`,
  apiToken: (secretHash = ""): string => `api-token/${secretHash}`,
  /** By a node's key ID or a token's hash. Revocations have their own keys, so a restore can keep them. */
  revocation: (id = ""): string => `revocation/${id}`,
  forgotten: (keyId: string): string => `forgotten/${keyId}`,
  /** The name of a node that was removed. Lookups never treat it as a prefix of another name. */
  formerName: (name: string): string => `former-name/${name}`,
  lastAuditEntry: "last-audit-entry",
  auditEntry: (number?: number): string => numbered("audit", number),
  secret: (namespace?: string, name = ""): string =>
    `secret/${namespace === undefined ? "" : `${namespace}/${name}`}`,
  /** Holds the fingerprint of the value that the node with this key was last given. */
  secretHeld: (keyId: string, secretKey = ""): string => `secret-held/${keyId}/${secretKey}`,
  /** By the number of the page's last event. */
  feedPage: (number?: number): string => numbered("feed", number),
  /** The node has been reported as offline, and has not come back. */
  offline: (keyId = ""): string => `offline/${keyId}`,
  /** How the node's last connection ended. */
  contact: (keyId = ""): string => `contact/${keyId}`,
  bundle: (version?: string, platform = ""): string =>
    `bundle/${version === undefined ? "" : `${version}/${platform}`}`,
  /** Holds a digest, and owns that blob as a `blobOf` key does. */
  bundlePart: (version?: string, part = ""): string =>
    `bundle-part/${version === undefined ? "" : `${version}/${part}`}`,
  interpreter: (name = ""): string => `interpreter/${name}`,
  /** Holds a digest, and owns that blob as a `blobOf` key does. */
  interpreterBlob: (name?: string): string =>
    `interpreter-blob/${name === undefined ? "" : `${name}/`}`,
  /** Holds an {@link UnusedUpload}. Once the file is verified, this key has a `blobUse` key too. */
  upload: (namespace?: string, digest = ""): string =>
    `upload/${namespace === undefined ? "" : `${namespace}/${digest}`}`,
  upgrade: (number?: number): string => numbered("upgrade", number),
  upgradeTarget: (number: number, keyId = ""): string =>
    `upgrade-target/${sortable(number)}/${keyId}`,
  /** Holds the number of an upgrade that still waits for a node. */
  openUpgrade: (number?: number): string => numbered("open-upgrade", number),
  lastNotification: "last-notification",
  notification: (number?: number): string => numbered("notification", number),
  pendingNotification: (number?: number): string => numbered("pending-notification", number),
  /** Holds how often the key has been changed. */
  signingKey: (namespace: string): string => `signing-key/${namespace}`,
  idempotency: (day?: number, name = ""): string =>
    `idempotency/${day === undefined ? "" : `${sortable(day)}/${name}`}`,
  queue: (name = ""): string => `queue/${name}`,
  /** What `dunlin apply` last applied under a job's name. */
  appliedJob: (namespace?: string, name = ""): string =>
    `applied-job/${namespace === undefined ? "" : `${namespace}/${Buffer.from(name).toString("base64url")}`}`,
  /** Holds the number of `appliedJob` keys. */
  appliedJobCount: "applied-job-count",
  job: (jobId = ""): string => `job/${jobId}`,
  supersededJob: (jobId?: string, version?: number): string =>
    `job-version/${jobId === undefined ? "" : `${jobId}/${version === undefined ? "" : sortable(version)}`}`,
  executions: (jobId: string, version?: number): string => `execution/${within(jobId, version)}`,
  execution: ({ jobId, jobVersion, executionId }: ExecutionRef): string =>
    keys.executions(jobId, jobVersion) + executionId,
  events: (jobId: string, version?: number): string => `event/${within(jobId, version)}`,
  event: ({ jobId, jobVersion, sequence }: HistoryEvent): string =>
    keys.events(jobId, jobVersion) + sortable(sequence),

  /** Holds a {@link JobVersion}. Keys sort by the time at which the version ended. */
  ended: (steadyMs?: number, job?: Pick<Job, "id" | "version">): string =>
    `ended/${job ? `${sortable(steadyMs ?? 0)}/${within(job.id, job.version)}` : ""}`,
  /** Holds an {@link Expiry}. Keys sort by the time at which `TTLAfterFinished` expires. */
  expiry: (steadyMs?: number, job?: Job): string =>
    `expiry/${job ? `${sortable(steadyMs ?? 0)}/${within(job.id, job.version)}` : ""}`,
  /** Holds a digest. An owner is a part of a job's spec, or a run's log or result. */
  blobOf: (jobId?: string, version?: number, owner = ""): string =>
    `blob-of/${jobId === undefined ? "" : within(jobId, version)}${owner}`,
  /** The reverse index of `blobOf`. A blob with no such key is garbage. */
  blobUse: (digest: string, blobOfKey = ""): string => `blob-use/${digest}/${blobOfKey}`,
  /**
   * Names a result that may be the only copy of its files, and says whether it has been downloaded.
   * For a result that was stored without this key, its job and its archive decide that.
   */
  undownloaded: (ref?: ExecutionRef): string =>
    `undownloaded/${ref ? within(ref.jobId, ref.jobVersion) + ref.executionId : ""}`,
  /** Holds the latest version of a workflow that has this job as a run of one of its steps. */
  workflowOfStep: (jobId: string): string => `workflow-of-step/${jobId}`,
  // The indexes below each hold a job's ID.
  liveJob: (jobId = ""): string => `live-job/${jobId}`,
  jobByName: (namespace: string, name: string): string =>
    `job-by-name/${namespace}/${Buffer.from(name).toString("base64url")}`,
  jobByCreation: (job?: Job): string =>
    `job-by-creation/${job ? sortable(job.createdSequence) : ""}`,
  jobByChange: (job?: Job): string =>
    `job-by-change/${job ? `${sortable(job.modifiedAtMs)}/${job.id}` : ""}`,
};

/** A version's records are adjacent, so reading them costs the same however many versions there are. */
function within(jobId: string, version: number | undefined): string {
  return version === undefined ? `${jobId}/` : `${jobId}/${sortable(version)}/`;
}

function numbered(prefix: string, number: number | undefined): string {
  return `${prefix}/${number === undefined ? "" : sortable(number)}`;
}
