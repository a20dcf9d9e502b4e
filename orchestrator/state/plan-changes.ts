import { parseDuration } from "../../core/base/duration.ts";
import { refOf } from "../../core/model/execution.ts";
import { hasEnded, type Job } from "../../core/model/job.ts";
import { replacedBy } from "../../core/model/status-messages.ts";
import { blobsNamedBy } from "../../core/model/uploads.ts";
import { type JobVersionRef, partsOfRuns } from "../../core/model/workflow.ts";
import type { Change } from "../../core/platform/store.ts";
import type { Plan } from "../scheduler/plan/evaluation.ts";
import { type Expiry, type JobVersion, keys } from "./layout.ts";

export function changesFor(
  { nodes, acks, removedNodeIds, queues, jobs, executions, events }: Plan,
  steadyMs: number,
): Change[] {
  return [
    ...nodes.map((node) => ({ key: keys.node(node.id), value: node })),
    ...removedNodeIds.map((id) => ({ key: keys.node(id), value: undefined })),
    ...[...nodes.map(({ id }) => id), ...removedNodeIds].map((id) => ({
      key: keys.reportsAcked(id),
      value: undefined,
    })),
    ...acks.map(({ nodeId, acked }) => ({ key: keys.reportsAcked(nodeId), value: acked })),
    ...[...queues].map(([name, queue]) => ({ key: keys.queue(name), value: queue })),
    ...jobs.flatMap(({ before, after }) => jobChanges(before, after)),
    ...jobs.flatMap(({ before, after }) => stepChanges(before, after)),
    ...endedIn(jobs).flatMap((job) => endChanges(job, steadyMs)),
    ...executions.map((each) => ({ key: keys.execution(refOf(each)), value: each })),
    ...events.map((event) => ({ key: keys.event(event), value: event })),
  ];
}

/** The versions that a plan ends or replaces. */
export function endedIn(jobs: Plan["jobs"]): Job[] {
  return jobs.flatMap(({ before, after }) => [
    ...(before && before.version !== after.version && !hasEnded(before.state) ? [before] : []),
    ...(hasEnded(after.state) ? [after] : []),
  ]);
}

/** A replaced version has no TTL, because its job continues and may be reverted to it. */
export function ttlMsOf({ state, spec }: Job): number | undefined {
  return hasEnded(state) && spec.TTLAfterFinished
    ? parseDuration(spec.TTLAfterFinished)
    : undefined;
}

function endChanges(job: Job, endedSteadyMs: number): Change[] {
  const value: JobVersion = { jobId: job.id, version: job.version, endedSteadyMs };
  const changes: Change[] = [{ key: keys.ended(endedSteadyMs, job), value }];
  const ttlMs = ttlMsOf(job);
  if (ttlMs === undefined) return changes;
  const expiry: Expiry = { ...value, dueSteadyMs: endedSteadyMs + ttlMs };
  return [...changes, { key: keys.expiry(expiry.dueSteadyMs, job), value: expiry }];
}

export function blobUseChanges(
  blobOfKey: string,
  digest: string,
  { isUsed }: { isUsed: boolean },
): Change[] {
  return [
    { key: blobOfKey, value: isUsed ? digest : undefined },
    { key: keys.blobUse(digest, blobOfKey), value: isUsed || undefined },
  ];
}

/** Indexes the jobs that a workflow's version has just submitted, or has kept from an earlier version. */
function stepChanges(before: Job | undefined, { id, version, stepRuns }: Job): Change[] {
  if (!stepRuns) return [];
  const indexed = before?.version === version ? partsOfRuns(before.stepRuns ?? []) : [];
  const indexedIds = new Set(indexed.map(({ jobId }) => jobId));
  const value: JobVersionRef = { jobId: id, version };
  return partsOfRuns(stepRuns)
    .filter(({ jobId }) => !indexedIds.has(jobId))
    .map(({ jobId }) => ({ key: keys.workflowOfStep(jobId), value }));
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
      : {
          ...before,
          state: "Stopped",
          message: replacedBy(`version ${job.version}`),
          ...before.ending,
          ending: undefined,
          carried: undefined,
          rollout: undefined,
          monitoring: undefined,
        };
    changes.push({ key: keys.supersededJob(id, before.version), value: superseded });
  }
  for (const digest of before?.version === job.version ? [] : blobsNamedBy(spec))
    changes.push(...blobUseChanges(keys.blobOf(id, job.version, digest), digest, { isUsed: true }));
  if (!before || hasEnded(before.state) !== hasEnded(job.state))
    changes.push({ key: keys.liveJob(id), value: hasEnded(job.state) ? undefined : id });
  return [...changes, { key: keys.job(id), value: job }, { key: keys.jobByChange(job), value: id }];
}
