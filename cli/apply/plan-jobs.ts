import type { ApplyReply } from "../../core/api/replies/index.ts";
import { DunlinError, type ErrorCode, invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { MiB } from "../../core/base/units.ts";
import { withoutPlaceholderWarning } from "../../core/jobfile/placeholder-warning.ts";
import { allTasksOf, goesOnUntilStopped } from "../../core/model/job-spec.ts";
import { checkAdmission, queueOf } from "../../core/model/queue.ts";
import { jobSourcesOf } from "../../core/model/task/job-source.ts";
import { jobsOf } from "../../core/model/workflow.ts";
import type { DunlinClient } from "../client/client.ts";
import type { ApplyOptions } from "../client/inputs.ts";
import type { FileProblem } from "../input/file-problems.ts";
import { uploadProgress } from "../terminal/progress.ts";
import { forEachAtOnce } from "./at-once.ts";
import type { Definitions, JobDefinition } from "./definitions.ts";
import { jobKey, type Plan, type PlanItem, type PlanStep, submits } from "./plan.ts";

/** Jobs with more than this in files are sent one at a time, so that they don't fill the orchestrator's memory. */
const SMALL_JOB_BYTES_MAX = 1 * MiB;

/** These say nothing about one job, so the other jobs are not tried. */
const FATAL_CODES: ErrorCode[] = [
  "Unauthorized",
  "ServiceUnavailable",
  "ResourceExhausted",
  "InternalError",
];

export interface JobsPlan extends Plan {
  /** Set if a missing interpreter is the only problem. */
  missingInterpreter?: DunlinError;
}

/** Has the orchestrator check every job, as it would be once the queues are set. */
export async function planJobs(
  client: DunlinClient,
  { setName, jobs, queues }: Definitions,
  { force, adopt }: Pick<ApplyOptions, "force" | "adopt">,
): Promise<JobsPlan> {
  const options: ApplyOptions = { applySet: setName, force, adopt };
  const planned = new Map(queues.map(({ queue }) => [queue.Name, queue]));
  const replies = new Map<JobDefinition, ApplyReply>();
  const refusals = new Map<JobDefinition, DunlinError>();

  const check = async (job: JobDefinition): Promise<void> => {
    const parts = [job.spec, ...jobsOf(job.spec)];
    const plannedQueues = [...new Set(parts.map(queueOf))].filter((name) => planned.has(name));
    const dryRun = { ...options, dryRun: true, plannedQueues, scriptsDigest: job.scriptsDigest };
    try {
      const reply = await client.apply(job.text, job.uploads, dryRun);
      for (const part of submits(reply) ? parts : []) {
        const { Name: name = "", Namespaces = [] } = planned.get(queueOf(part)) ?? {};
        if (Namespaces.length > 0) checkAdmission({ name, namespaces: Namespaces }, part);
      }
      replies.set(job, reply);
    } catch (error) {
      if (!(error instanceof DunlinError) || FATAL_CODES.includes(error.code)) throw error;
      refusals.set(job, error);
    }
  };
  await forEachAtOnce(jobs.filter(isSmall), check);
  for (const job of jobs.filter((each) => !isSmall(each))) await check(job);

  const submitted = jobs.filter((job) => submits(replies.get(job) ?? { Action: "skip" }));
  const starting = new Set(submitted.map(({ spec }) => jobKey(spec)));
  for (const job of submitted) {
    const error = readsStartingJob(job, starting);
    if (error) refusals.set(job, error);
  }

  const errors = [...refusals.values()];
  return {
    steps: jobs.flatMap((job) => {
      const reply = replies.get(job);
      return reply ? stepFor(client, job, reply, options) : [];
    }),
    warnings: submitted.flatMap((job) =>
      withoutPlaceholderWarning(replies.get(job)?.Warnings ?? []).map(
        (warning) => `${job.origin.File}: ${warning}`,
      ),
    ),
    problems: jobs.flatMap((job): FileProblem[] => {
      const error = refusals.get(job);
      return error ? [{ ...job.origin, Message: error.message, Hint: error.hint }] : [];
    }),
    missingInterpreter: errors.every(({ code }) => code === "InterpreterMissing")
      ? errors[0]
      : undefined,
  };
}

function isSmall({ text, uploads }: JobDefinition): boolean {
  const sizes = [...uploads.values()].map((file) =>
    file instanceof Uint8Array ? file.length : Number.POSITIVE_INFINITY,
  );
  return sizes.reduce((sum, size) => sum + size, text.length) <= SMALL_JOB_BYTES_MAX;
}

/** The check saw the other job's old results, which its new version is about to replace. */
function readsStartingJob({ spec }: JobDefinition, starting: Set<string>): DunlinError | undefined {
  const source = allTasksOf(spec)
    .flatMap(jobSourcesOf)
    .filter(({ Job, Version }) => !Version && !spec.Steps?.some(({ Name }) => Name === Job))
    .filter(({ Job }) => Job !== spec.Name)
    .find(({ Job }) => starting.has(jobKey({ Namespace: spec.Namespace, Name: Job })));
  return (
    source &&
    invalid(
      `It reads the results of ${quote(source.Job)}, which this apply starts`,
      "Make both jobs steps of a workflow, or apply this one once the other has ended.",
    )
  );
}

function stepFor(
  client: DunlinClient,
  job: JobDefinition,
  reply: ApplyReply,
  options: ApplyOptions,
): PlanStep {
  const { name, spec, origin, text, uploads, scriptsDigest } = job;
  const item: PlanItem = {
    Kind: "job",
    Type: spec.Type,
    Name: name,
    Namespace: spec.Namespace,
    ...origin,
    Action: reply.Action,
    Reason: reply.Reason,
    JobID: reply.JobID,
    JobVersion: reply.JobVersion || undefined,
    Diff: reply.Items,
    Applied: false,
  };
  if (reply.IsRecorded) return { item };
  const expected = { ...options, scriptsDigest, expectedVersion: reply.JobVersion };
  return {
    item,
    // One-off jobs run in the order in which they arrive, which should be that of the files.
    group: isSmall(job) && (goesOnUntilStopped(spec) || !submits(item)) ? "submit" : undefined,
    async apply() {
      const { Action, Reason, JobID, JobVersion } = await client.apply(text, uploads, {
        ...expected,
        ...uploadProgress(),
      });
      // A request that was repeated after a lost reply finds the job unchanged, at its new version.
      const isLeftAlone =
        Action === "skip" || (!submits({ Action }) && JobVersion === reply.JobVersion);
      return {
        JobID,
        JobVersion: JobVersion || undefined,
        ...(isLeftAlone && { Action, Reason }),
      };
    },
  };
}
