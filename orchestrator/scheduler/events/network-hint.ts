import type { FailureCode } from "../../../core/base/failure.ts";
import type { Execution, Outcome } from "../../../core/model/execution.ts";
import { jobAt } from "../../../core/model/rollout.ts";
import { modulesOf } from "../../../core/model/task/engines/engines.ts";
import type { Task } from "../../../core/model/task/task.ts";
import { READY_MADE_PREFIX } from "../../../core/model/uploads.ts";
import type { Draft } from "../plan/draft.ts";

const NETWORK_HINT =
  "The task had no network. If it needs one, set Network to {Type: HTTP, Domains: [example.com]} or {Type: Full}.";

/** A program that can't connect exits, crashes, or keeps trying. */
const POSSIBLE_SYMPTOMS: readonly string[] = [
  "NonZeroExit",
  "Trap",
  "ExecutionTimeout",
] satisfies FailureCode[];

/** Extends the hint of a failure that a missing network could explain, for every engine and agent version. */
export function withNetworkHint(draft: Draft, execution: Execution, outcome: Outcome): Outcome {
  const { failure, receipt } = outcome;
  // A run that was denied a host has a receipt, and its hint already names the exact setting.
  if (!failure || receipt || !POSSIBLE_SYMPTOMS.includes(failure.code)) return outcome;
  const job = draft.liveJob(execution.jobId);
  const tasks = job ? jobAt(job, execution.jobVersion).spec.Tasks : [];
  const task = tasks.find(({ Name }) => Name === (failure.task ?? execution.taskName));
  if (task?.Network.Type !== "None" || isReadyMade(task)) return outcome;
  return { ...outcome, failure: { ...failure, hint: `${failure.hint} ${NETWORK_HINT}` } };
}

/** The ready-made modules only read and write files. */
function isReadyMade({ Engine }: Task): boolean {
  const [entry] = modulesOf(Engine);
  return typeof entry === "object" && entry.Alias?.startsWith(READY_MADE_PREFIX) === true;
}
