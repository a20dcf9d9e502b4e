import type { BatchItem } from "../../../core/api/replies/index.ts";
import { remembered } from "../../../core/base/remembered.ts";
import { KiB } from "../../../core/base/units.ts";
import type { Submission } from "../../../core/jobfile/schema/job-schema.ts";
import type { JobText } from "../../../core/jobfile/split-jobs.ts";
import { blobsNamedBy } from "../../../core/model/uploads.ts";
import type { Pacer } from "../../../core/platform/pacer.ts";
import type { KeyedMutex } from "../../../core/platform/turns.ts";
import { errorBody } from "../../http/errors.ts";
import { type BatchEntry, type BatchOutcome, JobBatch } from "../../jobs/job-batch.ts";
import { readsAnyOf } from "../../jobs/job-inputs.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import { NAMESPACE } from "../framework/parameters.ts";
import { submitReply } from "../views/jobs.ts";
import { sharedByJobs } from "./batch-blobs.ts";
import { type BatchBody, readJobOfBatch } from "./batch-body.ts";
import { asSeenBy, checkJob, completeJob, IDEMPOTENCY_KEY } from "./submission.ts";

/** A commit is encoded and announced without a pause, so its size is limited. */
const PER_COMMIT_MAX = { jobs: 100, length: 128 * KiB };

/** What all batches share, so that together they hold up other requests no more than one does. */
export interface BatchTurns {
  pacer: Pacer;
  commits: KeyedMutex;
}

/** Submits each job as `submit` would, in their order, and answers for each. */
export async function submitBatch(
  services: Services,
  c: RouteContext,
  { texts, uploads }: BatchBody,
  { pacer, commits }: BatchTurns,
): Promise<BatchItem[]> {
  const [namespace, idempotencyKey] = [NAMESPACE.of(c), IDEMPOTENCY_KEY.of(c)];
  const { jobs, writer, clock, logger } = services;
  const [by, count] = [c.var.caller.name, texts.length];
  const batch = new JobBatch({ jobs, writer, clock, pacer, by, idempotencyKey, count });
  // The reply also ends when the token does.
  const gone = disconnectSignal(c);
  const items: (BatchItem | undefined)[] = texts.map(() => undefined);
  const refusal = (error: unknown): BatchItem => ({ Error: errorBody(error, logger) });
  const usedUploads = new Map<string, Set<string>>();
  const ready: (BatchEntry & { length: number })[] = [];

  async function commitSome(): Promise<void> {
    await services.requireSpace();
    const outcomes = await commits.take("batch", () => batch.submitSome(ready));
    const entries = ready.splice(0, outcomes.length);
    for (const [at, { index, submission }] of entries.entries()) {
      const outcome = outcomes[at] as BatchOutcome;
      items[index] = "error" in outcome ? refusal(outcome.error) : submitReply(outcome.submitted);
      if ("error" in outcome) continue;
      const used = remembered(usedUploads, submission.spec.Namespace, () => new Set());
      for (const digest of blobsNamedBy(submission.spec)) used.add(digest);
    }
  }

  async function commitAll(): Promise<void> {
    while (ready.length > 0) await commitSome();
  }

  async function readAndCheck(job: JobText): Promise<Submission> {
    const submission = readJobOfBatch(job, namespace);
    await checkJob(services, c, submission.spec);
    return submission;
  }

  const isFull = (): boolean =>
    ready.length >= PER_COMMIT_MAX.jobs ||
    ready.reduce((sum, { length }) => sum + length, 0) >= PER_COMMIT_MAX.length;

  await services.requireSpace();
  await services.blobs.holding(async (held) => {
    const seen = sharedByJobs(asSeenBy(c, services, held));
    try {
      for (const [index, job] of texts.entries()) {
        await pacer.pause();
        if (gone.aborted) return;
        const refuse = (error: unknown): undefined => {
          items[index] = refusal(error);
        };
        const submission = await readAndCheck(job).catch(refuse);
        if (!submission) continue;
        // A source is pinned to the latest stored version, so an earlier job of its name goes first.
        const earlier = ready.map((each) => each.submission.spec);
        if (await readsAnyOf(services.records, submission.spec, earlier)) await commitAll();
        const spec = await completeJob(services, { submission, uploads }, seen, held).catch(refuse);
        if (spec)
          ready.push({ index, submission: { ...submission, spec }, length: job.text.length });
        while (isFull()) await commitSome();
      }
      await commitAll();
      for (const [name, digests] of usedUploads)
        await services.fileUploads.release(name, [...digests]);
    } catch (error) {
      // The store has failed. The earlier jobs are stored, so the caller still needs their IDs.
      const rest = refusal(error);
      for (const index of items.keys()) items[index] ??= rest;
    }
  });
  return items.filter((item) => item !== undefined);
}
