import type { FleetEvent } from "../../core/api/fleet-event.ts";
import { isoTime } from "../../core/base/iso-time.ts";
import { listSome } from "../../core/base/messages.ts";
import type { Job } from "../../core/model/job.ts";
import type { NodeOverrides } from "../../core/model/node.ts";
import { listTaints } from "../../core/model/taints.ts";
import type { Cause, Plan } from "../scheduler/plan/evaluation.ts";
import { keys } from "../state/layout.ts";
import type { Transaction } from "../state/transaction.ts";

const ENTRIES_NAMED_MAX = 8;

export function aboutJob({ id, version, spec }: Job): Partial<FleetEvent> {
  return {
    Namespace: spec.Namespace,
    JobID: id,
    JobName: spec.Name,
    JobSet: spec.JobSet,
    JobVersion: version,
  };
}

export function nodeEvent(
  atMs: number,
  NodeID: string,
  State: string,
  what: string,
  By?: string,
): FleetEvent {
  return {
    Kind: "node",
    Time: isoTime(atMs),
    State,
    Message: `${NodeID} ${what}`,
    NodeID,
    By,
  };
}

/** The events for what a transaction has done so far, in order. */
export async function eventsOf(transaction: Transaction): Promise<FleetEvent[]> {
  const events: FleetEvent[] = [];
  for (const { evaluation, plan } of transaction.decisions) {
    const change = nodeEventIn(evaluation.cause);
    if (change) events.push(nodeEvent(transaction.now().wallMs, ...change, evaluation.by));
    for (const event of await jobEventsIn(plan, transaction)) events.push(event);
  }
  return events;
}

async function jobEventsIn(
  { events, executions }: Plan,
  transaction: Transaction,
): Promise<FleetEvent[]> {
  const nodeIds = new Map(executions.map(({ id, nodeId }) => [id, nodeId]));
  const result: FleetEvent[] = [];
  for (const { jobId, jobVersion, executionId, atMs, newState, message, failure, by } of events) {
    const job = transaction.state.job(jobId) ?? (await transaction.get<Job>(keys.job(jobId)));
    if (!job) continue;
    result.push({
      Kind: executionId === undefined ? "job" : "execution",
      Time: isoTime(atMs),
      State: newState,
      Message: message,
      ...aboutJob(job),
      JobVersion: jobVersion,
      ExecutionID: executionId,
      NodeID: nodeIds.get(executionId ?? ""),
      ErrorCode: failure?.code,
      Hint: failure?.hint,
      By: by,
    });
  }
  return result;
}

function nodeEventIn(cause: Cause): [nodeId: string, state: string, what: string] | undefined {
  switch (cause.type) {
    case "node-enrolled":
      return cause.node.membership === "PENDING"
        ? [cause.node.id, "Pending", "waits for approval"]
        : [cause.node.id, "Joined", "has joined"];
    case "node-membership-set":
      return cause.membership === "APPROVED"
        ? [cause.nodeId, "Approved", "was approved"]
        : [cause.nodeId, "Rejected", "was rejected"];
    case "node-removed":
      return [cause.nodeId, cause.successor ? "Replaced" : "Removed", `was ${cause.how}`];
    case "node-connected":
      return [cause.nodeId, "Connected", "is connected"];
    case "node-disconnected":
      return [cause.nodeId, "Disconnected", "is disconnected"];
    case "node-overrides-set":
      return [cause.nodeId, "Changed", `was changed, and is ${describe(cause.arrangement)}`];
    default:
      return undefined;
  }
}

function describe(overrides: NodeOverrides): string {
  const { isCordoned, drainBySteadyMs, labels = {} } = overrides;
  const status =
    drainBySteadyMs !== undefined ? "being drained" : isCordoned ? "cordoned" : "open to work";
  const Labels = Object.entries(labels).map(([key, value]) => (value ? `${key}=${value}` : key));
  const given = Object.entries({ Labels, Taints: listTaints(overrides) }).flatMap(
    ([kind, words]) =>
      words.length > 0 ? `${kind} set: ${listSome(words, ENTRIES_NAMED_MAX)}` : [],
  );
  return [status, ...given].join(". ");
}
