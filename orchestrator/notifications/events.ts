import type { FleetEvent } from "../../core/api/fleet-event.ts";
import { isPlaced } from "../../core/model/execution.ts";
import { describeRevert, hasEnded, type Job } from "../../core/model/job.ts";
import type { NotificationRule } from "../../core/model/job-spec.ts";
import type { Node } from "../../core/model/node.ts";
import { aboutJob } from "../feed/events.ts";
import type { Plan } from "../scheduler/plan/evaluation.ts";
import type { Snapshot } from "../scheduler/plan/snapshot.ts";

export type NotificationType = Exclude<NotificationRule["On"], "Done">;

/** An event that may trigger a webhook. An event without a job goes to the fleet's webhooks. */
export interface NotificationEvent {
  type: NotificationType;
  job?: Job;
  event: FleetEvent;
}

const TYPE_BY_END_STATE: Partial<Record<Job["state"], NotificationType>> = {
  Completed: "Succeeded",
  Failed: "Failed",
  Stopped: "Stopped",
};

export function notificationEventsIn({ jobs }: Plan): NotificationEvent[] {
  return jobs.flatMap(({ before, after: job }) => {
    const events: NotificationEvent[] = [];
    const isNew = before?.version !== job.version;
    if (isNew && job.revert) {
      const event = jobEvent(job, describeRevert(job.revert));
      // The failed version's rules apply too, because its owner asked to be notified.
      const Notifications = [job, before].flatMap((each) => each?.spec.Notifications ?? []);
      events.push(
        { type: "Reverted", event },
        { type: "Reverted", job: { ...job, spec: { ...job.spec, Notifications } }, event },
      );
    }
    const type = TYPE_BY_END_STATE[job.state];
    if (type && (isNew || !hasEnded(before.state)))
      events.push({ type, job, event: jobEvent(job, job.message) });
    return events;
  });
}

/** One event for the fleet, and one for each job that the node runs. */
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

/** The URLs to call for an event. Each appears once, however many rules name it. */
export function addressesFor(
  { type, job }: NotificationEvent,
  fleetUrls: readonly string[],
): string[] {
  const isEnd = Object.values(TYPE_BY_END_STATE).includes(type);
  const rules = job?.spec.Notifications?.filter(
    ({ On }) => On === type || (On === "Done" && isEnd),
  );
  return [...new Set(job ? rules?.map(({ URL }) => URL) : fleetUrls)];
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
