import { DunlinError, invalid } from "../../core/base/errors.ts";
import { intendedWord, quote, suggest } from "../../core/base/messages.ts";
import { mixesResults, OWN_KEY_HINT } from "../../core/jobfile/schema/result-checks.ts";
import { hasEnded, type Job, resultPartsOf } from "../../core/model/job.ts";
import { allTasksOf, goesOnUntilStopped, type JobSpec } from "../../core/model/job-spec.ts";
import {
  inputKeyOf,
  type JobSourceParams,
  jobSourcesOf,
  storesResults,
} from "../../core/model/task/job-source.ts";
import { credentialsOf } from "../../core/model/task/secret-references.ts";
import { hasRunEnded, type JobVersionRef, type ResultPart } from "../../core/model/workflow.ts";
import { keys } from "../state/layout.ts";
import type { Records } from "../state/records.ts";
import type { Transaction } from "../state/transaction.ts";

/** The job's sources that name other jobs, and not its own steps. */
function otherJobsReadBy(spec: JobSpec): JobSourceParams[] {
  const isStep = ({ Job }: JobSourceParams): boolean =>
    spec.Steps?.some(({ Name }) => Name === Job) ?? false;
  return allTasksOf(spec)
    .flatMap(jobSourcesOf)
    .filter((params) => !isStep(params));
}

/** Whether submitting any of `others` first would change which version the job reads. */
export async function readsAnyOf(
  records: Records,
  spec: JobSpec,
  others: readonly JobSpec[],
): Promise<boolean> {
  const { Namespace } = spec;
  for (const { Job: reference } of otherJobsReadBy(spec)) {
    // `pinJobSources` reports a job that can't be found.
    const stored = await records
      .findJob(reference, Namespace, (job) => job.spec.Namespace === Namespace)
      .catch(() => undefined);
    const name = stored?.spec.Name ?? reference;
    if (others.some((other) => other.Namespace === Namespace && other.Name === name)) return true;
  }
  return false;
}

/**
 * Gives each `job` source its job's ID and version, in place, so that every run reads the same.
 * @throws if that version is not in the job's namespace, or its results are not all there.
 */
export async function pinJobSources(records: Records, spec: JobSpec): Promise<void> {
  const { Namespace, Steps = [] } = spec;
  for (const params of otherJobsReadBy(spec)) {
    const latest = await records
      .findJob(params.Job, Namespace, (job) => job.spec.Namespace === Namespace)
      .catch((error: unknown) => {
        if (!(error instanceof DunlinError)) throw error;
        const meant = intendedWord(
          params.Job,
          Steps.map(({ Name }) => Name),
        );
        const hint = meant ? `Did you mean the step ${meant}?` : error.hint;
        throw invalid(`A job source can't be read. ${error.message}`, hint);
      });
    const job = await records.jobVersion(latest, params.Version ?? latest.version);
    if (!job)
      throw invalid(
        `${latest.spec.Name} has no version ${params.Version}`,
        "See the stored ones with `dunlin job versions`.",
      );
    const producers = producersIn(job, params);
    checkEnded(job, params);
    const Credentials =
      params.Credentials ??
      producers.map(({ Tasks: [{ Publisher }] }) => credentialsOf(Publisher)).find(Boolean);
    Object.assign(params, { Job: job.id, Version: job.version }, Credentials && { Credentials });
  }
}

/** The job, or those of its steps that the source reads. */
function producersIn({ spec }: Job, { Step }: JobSourceParams): JobSpec[] {
  if (goesOnUntilStopped(spec))
    throw invalid(
      `${spec.Name} runs until it is stopped, so it has no final results to read`,
      "Name one run of a cron job, as `dunlin job list` shows it, or make both jobs steps of a workflow.",
    );
  const names = spec.Steps?.map(({ Name }) => Name) ?? [];
  if (Step !== undefined && !names.includes(Step))
    throw invalid(
      `${spec.Name} has no step ${quote(Step)}`,
      spec.Steps ? suggest(Step, names) : "It is not a workflow, so leave Step out.",
    );
  const read = spec.Steps?.filter(({ Name }) => Name === (Step ?? Name)) ?? [spec];
  const producers = read.filter(({ Tasks }) => storesResults(Tasks[0]));
  const mixed = producers.find(mixesResults);
  if (mixed)
    throw invalid(
      `The runs of ${mixed.Name} put their files under one S3 key, so they can't be told apart`,
      `Read them with an s3 source, or run it again with another key. ${OWN_KEY_HINT}`,
    );
  if (producers.length > 0) return producers;
  throw invalid(
    `${spec.Name} has stored no results, since its publisher is ${read[0]?.Tasks[0].Publisher.Type}`,
    "Run it again with another publisher.",
  );
}

function checkEnded(job: Job, { Step, AllowPartial }: JobSourceParams): void {
  const name = Step === undefined ? job.spec.Name : `The step ${Step} of ${job.spec.Name}`;
  const runs = job.stepRuns?.filter(({ step }) => step === (Step ?? step)) ?? [];
  if (!hasEnded(job.state) && !(Step !== undefined && runs.every(hasRunEnded)))
    throw invalid(
      `${name} has not ended, so its results are not all there`,
      "Wait for it, or make both jobs steps of a workflow.",
    );
  const parts = job.stepRuns ? runs : [job];
  if (!AllowPartial && parts.some(({ state }) => state !== "Completed"))
    throw invalid(
      `${name} did not complete, so some results may be missing`,
      "Go on with `dunlin job rerun --failed`, or add AllowPartial: true to the source's Params.",
    );
}

/**
 * Finds the versions that hold the results of the job's pinned sources. It runs in the commit that
 * stores the job, because retention may remove them until then.
 */
export async function inputsOf(transaction: Transaction, spec: JobSpec): Promise<Job["inputs"]> {
  const load = async ({ jobId, version }: JobVersionRef): Promise<Job> => {
    const latest = await transaction.get<Job>(keys.job(jobId));
    const job =
      latest?.version === version
        ? latest
        : await transaction.get<Job>(keys.supersededJob(jobId, version));
    if (job) return job;
    throw new DunlinError(
      "NotFound",
      `The job reads results of ${jobId}, version ${version}, which has been removed`,
      "Run that job again, and submit this one anew. To keep jobs for longer, raise --retain.",
    );
  };
  const inputs = new Map<string, ResultPart[]>();
  for (const params of otherJobsReadBy(spec)) {
    const job = await load({ jobId: params.Job, version: params.Version ?? 0 });
    const parts = resultPartsOf(job, params.Step);
    for (const part of parts) await load(part);
    inputs.set(inputKeyOf(params), parts);
  }
  return inputs.size > 0 ? Object.fromEntries(inputs) : undefined;
}
