import type { FleetEvent } from "../../core/api/fleet-event.ts";
import { isPlaced } from "../../core/model/execution.ts";
import { describeRevert, hasEnded, type Job } from "../../core/model/job.ts";
import type { NotificationRule } from "../../core/model/job-spec.ts";
import type { Node } from "../../core/model/node.ts";
import { aboutJob } from "../feed/events.ts";
import type { Plan } from "../scheduler/plan/evaluation.ts";
import type { Snapshot } from "../scheduler/plan/snapshot.ts";

export type NotificationType = Exclude<NotificationRule["On"], "Done">;

/** Something that a webhook may be called for. Without a job, it is for the fleet's own. */
export interface NotificationEvent {
  type: NotificationType;
  job?: Job;
  event: FleetEvent;
}

const ENDS: Partial<Record<Job["state"], NotificationType>> = {
  Completed: "Succeeded",
  Failed: "Failed",
  Stopped: "Stopped",
};

export function notificationEventsIn({ jobs }: Plan): NotificationEvent[] {
  return jobs.flatMap(({ before, after: job }) => {
    const occasions: NotificationEvent[] = [];
    const isNew = before?.version !== job.version;
    if (isNew && job.revert) {
      const event = jobEvent(job, describeRevert(job.revert));
      // The version that failed is the one whose owner asked to be told.
      const Notifications = [job, before].flatMap((each) => each?.spec.Notifications ?? []);
      occasions.push(
        { type: "Reverted", event },
        { type: "Reverted", job: { ...job, spec: { ...job.spec, Notifications } }, event },
      );
    }
    const type = ENDS[job.state];
    if (type && (isNew || !hasEnded(before.state)))
      occasions.push({ type, job, event: jobEvent(job, job.message) });
    return occasions;
  });
}

/** For the fleet, and for each job that the node runs. */
export function notificationEventsOfOutage(
  state: Snapshot,
  { id }: Node,
  event: FleetEvent,
): NotificationEvent[] {
  const jobIds = new Set([...state.executionsOn(id)].filter(isPlaced).map(({ jobId }) => jobId));
  const jobs = [...jobIds].flatMap((jobId) => state.job(jobId) ?? []);
  return [{ type: "NodeOffline", event }, ...jobs.map((job) => outageFor(job, event))];
}

export function outageFor(job: Job, event: FleetEvent): NotificationEvent {
  return { type: "NodeOffline", job, event: { ...event, ...aboutJob(job) } };
}

/** Each address once, however many rules name it. */
export function addressesFor(
  { type, job }: NotificationEvent,
  fleets: readonly string[],
): string[] {
  const isEnd = Object.values(ENDS).includes(type);
  const rules = job?.spec.Notifications?.filter(
    ({ On }) => On === type || (On === "Done" && isEnd),
  );
  return [...new Set(job ? rules?.map(({ URL }) => URL) : fleets)];
}

function jobEvent(job: Job, Message: string): FleetEvent {
  const { state, modifiedAtMs, failure } = job;
  return {
    Kind: "job",
    Time: new Date(modifiedAtMs).toISOString(),
    State: state,
    Message,
    ...aboutJob(job),
    ErrorCode: failure?.code,
    Hint: failure?.hint,
  };
}
