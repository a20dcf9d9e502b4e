import { blameFor, type Failure, failure } from "../../../../core/base/failure.ts";
import { isLive, isPlaced } from "../../../../core/model/execution.ts";
import { type Formation, type GangState, memberName } from "../../../../core/model/gang.ts";
import type { Job } from "../../../../core/model/job.ts";
import type { GangSpec } from "../../../../core/model/job-spec.ts";
import { cancelExecutions, failExecution, failJob } from "../../job/lifecycle.ts";
import { retryDelayMs } from "../../job/partitions.ts";
import { Offers } from "../../placement/offers.ts";
import type { Draft } from "../../plan/draft.ts";
import { evictingTaint } from "../../rollout/drain.ts";
import {
  causeOfLoss,
  hasCompleted,
  hasSucceeded,
  type MemberView,
  membersOf,
  restartAtMs,
  startDeadline,
} from "./members.ts";

/**
 * Restarts each ended member, continues without it, or stops the whole gang. This runs before
 * allocation, so a member that restarts keeps its capacity.
 */
export function handleEndedMembers(draft: Draft, jobId: string, gang: GangSpec): void {
  const job = draft.liveJob(jobId);
  const formation = job?.gang?.formation;
  if (!job || !formation) return;
  failLateStarters(draft, job, gang, formation);
  const members = membersOf(draft, job, formation);
  if (hasSucceeded(gang, members)) {
    cleanUp(draft, job, gang, members);
    return;
  }

  const ended = members.filter((member) => !isLive(member.last) && !hasCompleted(member));
  const [first] = ended;
  if (!first) return;
  if (formation.startedSteadyMs === undefined || members.some(({ last }) => last.eviction)) {
    // The gang can't continue, but each preempted member gets its whole grace period.
    if (!members.some(({ last }) => isLive(last) && last.eviction))
      cancelFormation(draft, job, first.last.message);
    return;
  }

  const lost = ended.filter(
    (member) => restartAtMs(gang, member) === undefined || !canRestartInPlace(draft, job, member),
  );
  const staying = members.filter((member) => !lost.includes(member));
  const canSpare = gang.Elastic && staying.length >= gang.MinAvailable;
  const fatal = lost.find(({ index }) => !canSpare || index === 0);
  if (fatal) {
    failFormation(draft, job, causeOfLoss(fatal));
    return;
  }
  const offers = new Offers(draft, job);
  for (const member of ended.filter((each) => !lost.includes(each))) {
    const view = draft.node(member.nodeId);
    const target = {
      partition: member.partition,
      previousId: member.last.id,
      readySteadyMs: restartAtMs(gang, member) ?? 0,
    };
    // The restart is a bid, which holds the member's capacity during the backoff.
    if (view) offers.make(view, target, true);
  }
  if (lost.length === 0) return;
  const remaining = formation.members.filter(({ partition }) =>
    lost.every((each) => each.partition !== partition),
  );
  const state = { ...gangStateOf(job), formation: { ...formation, members: remaining } };
  const message = `Going on without ${lost.map(memberName).join(", ")}`;
  draft.amendJob(job, { gang: state }, message, "Scheduling");
  // The lost members may have been the last ones that the gang's success waited for.
  handleEndedMembers(draft, jobId, gang);
}

export function gangStateOf({ gang, submittedSteadyMs }: Job): GangState {
  return gang ?? { failures: { task: 0, system: 0, request: 0 }, readySteadyMs: submittedSteadyMs };
}

function failLateStarters(draft: Draft, job: Job, gang: GangSpec, formation: Formation): void {
  for (const { last, nodeId } of membersOf(draft, job, formation)) {
    if (startDeadline(gang, formation, last) > draft.now.steadyMs) continue;
    const cause = failure(
      "StartTimeout",
      `${nodeId} did not start it within ${gang.StartTimeout}`,
      "If it has much to fetch, raise Gang.StartTimeout.",
    );
    failExecution(draft, last, cause);
  }
}

/** The other members know this member's address, so it restarts on the same node or not at all. */
function canRestartInPlace(draft: Draft, job: Job, { nodeId, last }: MemberView): boolean {
  const view = draft.node(nodeId);
  if (!view?.presence.connected || last.failure?.code === "NodeLost") return false;
  if (evictingTaint(draft, job, nodeId) !== undefined) return false;
  return (
    view.node.membership === "APPROVED" && view.node.arrangement?.drainBySteadyMs === undefined
  );
}

function cleanUp(draft: Draft, job: Job, { CleanUp }: GangSpec, members: MemberView[]): void {
  const mayFinish = ({ last, task }: MemberView): boolean =>
    last.state === "Publishing" ||
    (CleanUp === "Wait" && task.RestartPolicy !== "Always" && isPlaced(last));
  const others = members.filter((member) => !mayFinish(member)).map(({ last }) => last);
  cancelExecutions(draft, others, "The gang has succeeded");
  if (!members.some(mayFinish)) draft.updateJob(job, { state: "Completed", message: "Completed" });
}

function failFormation(draft: Draft, job: Job, cause: Failure): void {
  const [blame, { failures }] = [blameFor(cause), gangStateOf(job)];
  const count = failures[blame] + 1;
  const delayMs = cause.code === "UploadFailed" ? undefined : retryDelayMs(job, blame, count);
  if (delayMs === undefined) failJob(draft, job, cause);
  else
    cancelFormation(draft, job, cause.message, {
      failures: { ...failures, [blame]: count },
      readySteadyMs: draft.now.steadyMs + delayMs,
    });
}

function cancelFormation(
  draft: Draft,
  job: Job,
  reason: string,
  change?: Partial<GangState>,
): void {
  const state = gangStateOf(job);
  cancelExecutions(draft, draft.executionsOf(job.id), `The gang was stopped. ${reason}`);
  // The QueueTimeout restarts only if the gang had started.
  const readySteadyMs =
    state.formation?.startedSteadyMs === undefined ? state.readySteadyMs : draft.now.steadyMs;
  draft.amendJob(job, { gang: { ...state, formation: undefined, readySteadyMs, ...change } });
}
