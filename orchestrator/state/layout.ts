import type { Moment, Plan } from "../../core/model/evaluation.ts";
import { type ExecutionRef, refOf } from "../../core/model/execution.ts";
import type { HistoryEvent } from "../../core/model/history.ts";
import { hasEnded, type Job } from "../../core/model/job.ts";
import { type Change, sortable } from "../../core/platform/store.ts";

/** Raise this, and migrate, whenever a key or a stored record changes its meaning. */
export const FORMAT_VERSION = 1;

/** Written with every commit, so that sequence numbers and steady time go on after a restart. */
export interface Watermark extends Moment {
  sequence: number;
}

/** Every key in the orchestrator's store. Leave out the last part to get a prefix. */
export const keys = {
  watermark: "watermark",
  node: (nodeId = ""): string => `node/${nodeId}`,
  joinToken: (secretHash: string): string => `join-token/${secretHash}`,
  job: (jobId = ""): string => `job/${jobId}`,
  supersededJob: (jobId: string, version: number): string =>
    `job-version/${jobId}/${sortable(version)}`,
  executions: (jobId: string, version?: number): string => `execution/${within(jobId, version)}`,
  execution: ({ jobId, jobVersion, executionId }: ExecutionRef): string =>
    keys.executions(jobId, jobVersion) + executionId,
  events: (jobId: string, version?: number): string => `event/${within(jobId, version)}`,
  event: ({ jobId, jobVersion, sequence }: HistoryEvent): string =>
    keys.events(jobId, jobVersion) + sortable(sequence),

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

export function changesFor({ nodes, jobs, executions, events }: Plan): Change[] {
  return [
    ...nodes.map((node) => ({ key: keys.node(node.id), value: node })),
    ...jobs.flatMap(({ before, after }) => jobChanges(before, after)),
    ...executions.map((each) => ({ key: keys.execution(refOf(each)), value: each })),
    ...events.map((event) => ({ key: keys.event(event), value: event })),
  ];
}

function jobChanges(before: Job | undefined, job: Job): Change[] {
  const { id, spec } = job;
  const changes: Change[] = before
    ? [{ key: keys.jobByChange(before), value: undefined }]
    : [
        { key: keys.jobByName(spec.Namespace, spec.Name), value: id },
        { key: keys.jobByCreation(job), value: id },
      ];
  if (before && before.version !== job.version) {
    const superseded: Job = hasEnded(before.state)
      ? before
      : { ...before, state: "Stopped", message: `Replaced by version ${job.version}` };
    changes.push({ key: keys.supersededJob(id, before.version), value: superseded });
  }
  return [
    ...changes,
    { key: keys.job(id), value: job },
    { key: keys.jobByChange(job), value: id },
    { key: keys.liveJob(id), value: hasEnded(job.state) ? undefined : id },
  ];
}
