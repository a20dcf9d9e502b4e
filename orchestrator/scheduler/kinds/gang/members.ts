import { type Backoff, backoffMs } from "../../../../core/base/backoff.ts";
import { parseDuration } from "../../../../core/base/duration.ts";
import { blameFor, type Failure, failure } from "../../../../core/base/failure.ts";
import { groupBy } from "../../../../core/base/group-by.ts";
import { type Execution, isLive } from "../../../../core/model/execution.ts";
import {
  type Formation,
  type Member,
  memberName,
  type Role,
  roleAt,
} from "../../../../core/model/gang.ts";
import type { Job } from "../../../../core/model/job.ts";
import type { GangSpec } from "../../../../core/model/job-spec.ts";
import { NEVER } from "../../job/deadlines.ts";
import type { Draft } from "../../plan/draft.ts";

const RESTART_BACKOFF: Backoff = { firstMs: 1000, maxMs: 60_000 };

/** From here up, an exit code means that a signal ended the task. */
const SIGNAL_EXIT_CODE_MIN = 128;

/** A gang member, with its executions in the current formation, oldest first. */
export interface MemberView extends Member, Role {
  runs: Execution[];
  last: Execution;
}

export function membersOf(draft: Draft, job: Job, formation: Formation): MemberView[] {
  const runs = runsByPartition(draft, job, formation);
  return formation.members.flatMap((member) => {
    const own = runs.get(member.partition) ?? [];
    const last = own.at(-1);
    return last ? [{ ...member, ...roleAt(job.spec, member.partition), runs: own, last }] : [];
  });
}

export function runsByPartition(
  draft: Draft,
  job: Job,
  { sinceSequence }: Formation,
): Map<number, Execution[]> {
  const own = draft.executionsOf(job.id).filter(({ sequence }) => sequence > sinceSequence);
  return groupBy(
    own.sort((a, b) => a.sequence - b.sequence),
    ({ partition }) => partition,
  );
}

/** A member whose role is always restarted never completes. */
export function hasCompleted({ last, task }: MemberView): boolean {
  return last.state === "Completed" && task.RestartPolicy !== "Always";
}

export function hasSucceeded({ Success }: GangSpec, members: MemberView[]): boolean {
  if (Success === "Any") return members.some(hasCompleted);
  const decides = (member: MemberView): boolean =>
    Success === "All"
      ? member.task.RestartPolicy !== "Always"
      : [member.task.Name, memberName(member)].includes(Success);
  return members.filter(decides).every(hasCompleted);
}

/** When an ended member restarts on its node, or nothing if its policy does not restart it. */
export function restartAtMs(
  { Restarts }: GangSpec,
  { last, runs, task }: MemberView,
): number | undefined {
  const { state, failure: cause, output, changedSteadyMs } = last;
  const failures = runs.filter((each) => each.failure).length;
  const isFinal =
    cause &&
    (failures > Restarts ||
      blameFor(cause) === "request" ||
      cause.code === "StartTimeout" ||
      cause.code === "UploadFailed");
  const isOwnExit = cause?.type === "NonZeroExit" && (output?.exitCode ?? 0) < SIGNAL_EXIT_CODE_MIN;
  const restarts = {
    Always: state === "Completed" || state === "Failed",
    OnFailure: state === "Failed",
    ExitCode: state === "Failed" && !isOwnExit,
    Never: false,
  }[task.RestartPolicy ?? "Never"];
  return restarts && !isFinal ? changedSteadyMs + backoffAfter(runs) : undefined;
}

export function backoffAfter(runs: Execution[]): number {
  return backoffMs(RESTART_BACKOFF, runs.length);
}

export function startDeadline(
  { StartTimeout }: GangSpec,
  { startedSteadyMs }: Formation,
  execution: Execution,
): number {
  const isStarting = isLive(execution) && !execution.isHealthy && execution.state !== "Publishing";
  if (startedSteadyMs === undefined || !isStarting) return NEVER;
  return Math.max(startedSteadyMs, execution.readySteadyMs) + parseDuration(StartTimeout);
}

export function causeOfLoss(member: MemberView): Failure {
  const { failure: cause, message } = member.last;
  const named = `${memberName(member)}: ${message}`;
  return cause
    ? { ...cause, message: named }
    : failure("MemberLost", named, "See the job's history.");
}
