import { differences } from "../../../core/base/diff.ts";
import type { Failure } from "../../../core/base/failure.ts";
import { plural } from "../../../core/base/messages.ts";
import { type Execution, isBidding, isLive } from "../../../core/model/execution.ts";
import { describeRevert, type Ending, type Job, type Release } from "../../../core/model/job.ts";
import { traitsOf } from "../../../core/model/job-kinds.ts";
import {
  allTasksOf,
  isLongRunning,
  isPerNode,
  isPinned,
  type JobSpec,
} from "../../../core/model/job-spec.ts";
import { definitionOf, releaseOf, updatePolicyOf } from "../../../core/model/rollout.ts";
import { replacedBy } from "../../../core/model/status-messages.ts";
import { type ResolvedTag, taggedImageOf } from "../../../core/model/task/image.ts";
import { inputKeyOf, jobSourcesOf } from "../../../core/model/task/job-source.ts";
import { taggedArtifactsOf } from "../../../core/model/task/oci.ts";
import { plannedRuns } from "../../../core/model/workflow.ts";
import type { Draft } from "../plan/draft.ts";
import type { CauseOf } from "../plan/evaluation.ts";
import { matchingNodes } from "./partitions.ts";

/** A node that misses more reverts than this may keep a reverted version's state. */
const PAST_REVERTS_MAX = 8;
/** Cancelling 100,000 executions in one commit takes seconds, and a leader would lose its lease. */
const CANCELLED_AT_ONCE_MAX = 1000;

type Submitted = CauseOf<"job-submitted">;

/** Adds a job or, if its name is in use, replaces that job's current version. */
export function submitJob(draft: Draft, submitted: Submitted): Job {
  const { jobId, spec, previous, targets, revert } = submitted;
  const version = (previous?.version ?? 0) + 1;
  const running = draft.liveJob(jobId);
  // A rollout from a version that is being stopped would start that version again.
  const inherited =
    running && !running.ending && isLongRunning(spec) && running.spec.Type === spec.Type
      ? inheritFrom(draft, running, submitted)
      : undefined;
  if (!inherited)
    cancelExecutions(draft, draft.allExecutionsOf(jobId), replacedBy(`version ${version}`));
  for (const child of running?.stepRuns ? draft.liveChildrenOf(jobId) : [])
    stopJob(draft, { jobId: child.id, reason: replacedBy(`version ${version} of its workflow`) });
  const sequence = draft.nextSequence();
  const job: Job = {
    id: jobId,
    version,
    revision: (previous?.revision ?? 0) + 1,
    spec: { ...spec, Name: spec.Name ?? jobId },
    cron: spec.Trigger &&
      running?.cron && {
        ...running.cron,
        lastSlotMs: Math.max(running.cron.lastSlotMs, draft.now.wallMs),
      },
    // A named node that does not match is a target too, so that the job says why it did not run there.
    targets: traitsOf(spec).skipsNodes
      ? (targets ?? spec.Nodes ?? matchingNodes(draft, spec))
      : undefined,
    stepRuns:
      submitted.stepRuns ?? (spec.Steps && !spec.Trigger ? plannedRuns(spec.Steps) : undefined),
    continues: submitted.continues,
    inputs: inputsInUse({ ...running?.inputs, ...submitted.inputs }, spec, inherited?.carried),
    generation: restoredGenerationOf(submitted),
    resolvedTags: withRestored((running ?? previous)?.resolvedTags, submitted.resolvedTags),
    ...inherited,
    firedBy: previous?.firedBy,
    homes: inherited && isPinned(spec) ? running?.homes : undefined,
    revert,
    pastReverts: pastRevertsOf(submitted, version, inherited),
    state: inherited && running?.state === "Running" ? "Running" : "Pending",
    message: revert
      ? describeRevert(revert)
      : previous
        ? `Version ${version} submitted`
        : "Submitted",
    createdSequence: previous?.createdSequence ?? sequence,
    submittedSequence: sequence,
    submittedSteadyMs: draft.now.steadyMs,
    createdAtMs: previous?.createdAtMs ?? draft.now.wallMs,
    modifiedAtMs: draft.now.wallMs,
  };
  draft.addVersion(job, previous);
  return job;
}

function pastRevertsOf(
  { spec, previous, revert }: Submitted,
  version: number,
  { carried = [], generation }: Pick<Job, "generation" | "carried"> = {},
): Job["pastReverts"] {
  const earlier = previous?.pastReverts;
  if (!revert || !spec.Trigger) return earlier;
  const { to } = revert;
  const spared = carried
    .filter((release) => release.version > to && release.generation === generation)
    .map((release) => release.version);
  const latest = { version, to, ...(spared.length > 0 && { spared }) };
  return [...(earlier ?? []), latest].slice(-PAST_REVERTS_MAX);
}

/** A revert by the scheduler needs the inputs of the earlier versions that the job carries. */
function inputsInUse(
  known: Required<Job>["inputs"],
  spec: JobSpec,
  carried: Release[] = [],
): Job["inputs"] {
  if (Object.keys(known).length === 0) return undefined;
  const specs = [spec, ...carried.map((release) => release.spec)];
  const keys = new Set(specs.flatMap(allTasksOf).flatMap(jobSourcesOf).map(inputKeyOf));
  return Object.fromEntries(Object.entries(known).filter(([key]) => keys.has(key)));
}

/** Adds the tags of a restored version that the job has since dropped. */
function withRestored(
  tags: Job["resolvedTags"],
  restored: ResolvedTag[] = [],
): Job["resolvedTags"] {
  const dropped = restored.filter(
    ({ generation, name }) =>
      !tags?.some((tag) => tag.generation === generation && tag.name === name),
  );
  return dropped.length > 0 ? [...(tags ?? []), ...dropped] : tags;
}

/** A revert must run the image or artifact that the old version ran, although the same tag may name both. */
function restoredGenerationOf({ spec, generation }: Submitted): number | undefined {
  if (generation === undefined) return undefined;
  const hasArtifactTags = allTasksOf(spec).flatMap(taggedArtifactsOf).length > 0;
  return hasArtifactTags || spec.Tasks.some(taggedImageOf) ? generation : undefined;
}

/** The fields that a new version of a service or a daemon inherits from the running version. */
function inheritFrom(
  draft: Draft,
  running: Job,
  submitted: Submitted,
): Pick<Job, "generation" | "carried" | "rollout" | "monitoring"> {
  const { spec, restarts, revert } = submitted;
  const restored = restoredGenerationOf(submitted);
  const { rollout, monitoring } = running;
  // A version that is past its last wave counts as stable, unless this submission reverts it.
  const isReverting = monitoring !== undefined && revert?.to === monitoring.stableVersion;
  const stableVersion = (isReverting ? monitoring : rollout)?.stableVersion ?? running.version;
  const carried = [...(running.carried ?? []), releaseOf(running, running.version) ?? []].flat();
  const [stable, latest] = [releaseOf(running, stableVersion), carried.at(-1)];
  const isSameAs = (release: Release | undefined): release is Release =>
    !restarts &&
    release !== undefined &&
    (restored ?? release.generation) === release.generation &&
    differences(definitionOf(release.spec), definitionOf(spec)).length === 0;

  // A change such as scaling must not undo a rerun that is being rolled out.
  const isRerunning = rollout !== undefined && revert === undefined && isSameAs(latest);
  if (isSameAs(stable) && !isRerunning)
    return {
      generation: stable.generation,
      carried,
      monitoring: isReverting ? undefined : monitoring,
    };
  if (isSameAs(latest)) return { generation: latest.generation, carried, rollout };
  const generation = restored ?? running.version + 1;
  if (draft.allExecutionsOf(running.id).length === 0) return { generation, carried };
  // A revert skips the canary, because its version has run before and it is usually urgent.
  const isPastCanary = revert !== undefined || updatePolicyOf(spec).Canary === 0;
  return {
    generation,
    carried,
    rollout: { stableVersion, isPastCanary, wave: [], isRevert: revert && true },
  };
}

export function stopJob(draft: Draft, { jobId, reason }: { jobId: string; reason: string }): void {
  const job = draft.liveJob(jobId);
  if (!job || job.ending) return;
  cancelJob(draft, job, { state: "Stopped", message: reason });
  for (const child of draft.liveChildrenOf(jobId)) stopJob(draft, { jobId: child.id, reason });
}

export function failJob(draft: Draft, job: Job, failure: Failure): void {
  cancelJob(draft, job, { state: "Failed", message: failure.message, failure });
}

/** Cancels the job's executions and ends it. On many nodes, this only starts the pass that does so. */
export function cancelJob(draft: Draft, job: Job, ending: Ending): void {
  const live = draft.allExecutionsOf(job.id).filter(isLive);
  if (live.length <= CANCELLED_AT_ONCE_MAX || !isPerNode(job.spec)) {
    cancelExecutions(draft, live, ending.message);
    draft.updateJob(job, { ...ending, ending: undefined });
    return;
  }
  const message = `Stopping on ${plural(live.length, "node")}`;
  const dropped = { rollout: undefined, monitoring: undefined, claim: undefined };
  draft.amendJob(job, { ending, message, ...dropped }, message, "Scheduling");
  draft.followUp({ jobId: job.id, dueSteadyMs: draft.now.steadyMs, retired: [] });
}

export function failExecution(draft: Draft, execution: Execution, failure: Failure): void {
  draft.updateExecution(execution, { state: "Failed", message: failure.message, failure });
}

export function cancelExecutions(draft: Draft, executions: Execution[], message: string): void {
  for (const execution of executions.filter(isLive)) {
    const state = isBidding(execution) ? "BidRejected" : "Cancelled";
    draft.updateExecution(execution, { state, message });
  }
}
