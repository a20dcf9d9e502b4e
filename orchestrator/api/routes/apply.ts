import type { ApplyReply } from "../../../core/api/replies/index.ts";
import { DunlinError } from "../../../core/base/errors.ts";
import { quote } from "../../../core/base/messages.ts";
import { wrongField } from "../../../core/base/problems.ts";
import { applySetNameSchema } from "../../../core/jobfile/schema/definition-schema.ts";
import { fields, integer, validate } from "../../../core/jobfile/schema/fields.ts";
import { namespaceSchema, queueNameSchema } from "../../../core/jobfile/schema/job-schema.ts";
import { sha256Schema } from "../../../core/jobfile/schema/spec-schema.ts";
import { nameSchema } from "../../../core/jobfile/schema/task-schema.ts";
import { DEFAULT_NAMESPACE } from "../../../core/model/job-spec.ts";
import { blobsNamedBy } from "../../../core/model/uploads.ts";
import { requireNamespace, sees } from "../../access/caller.ts";
import type { ApplyRequest, ApplySet, Outcome } from "../../jobs/applied-jobs.ts";
import { sourceFingerprintOf, specFingerprintOf, submits } from "../../jobs/apply-decision.ts";
import type { RouteContext, Services } from "../framework/context.ts";
import { idOf } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { PAGING, pageToken, pagingParams } from "../framework/paging.ts";
import { flagParameter, NAMESPACE, parameter, wordsParameter } from "../framework/parameters.ts";
import { uploadsUsedBy } from "../submit/inline-content.ts";
import { readJobBody } from "../submit/job-body.ts";
import {
  checkJob,
  dryRunBlobs,
  EXPECTED_VERSION,
  resolveReferences,
  storeFiles,
  type WritableBlobs,
} from "../submit/submission.ts";
import { diffView } from "../views/diff.ts";

const APPLY_SET = parameter("apply_set", applySetNameSchema, "The set that the job belongs to");
const DRY_RUN = flagParameter("dry_run", "Changes nothing, and gives the diff");
const FORCE = flagParameter("force", "Submits a job that would be skipped");
const ADOPT = flagParameter("adopt", "Takes the job from the apply set that has it");
const PLANNED_QUEUES = wordsParameter(
  "planned_queues",
  queueNameSchema,
  "For a dry run, the queues that will be set first. The job is not checked against them",
);

const SCRIPTS_DIGEST = parameter(
  "scripts_digest",
  sha256Schema,
  "A digest of the files that the job's scripts were compiled from. While it stays the same, they count as unchanged",
);

const pruneFields = fields({
  Namespace: namespaceSchema,
  Name: nameSchema,
  JobVersion: integer(0, Number.MAX_SAFE_INTEGER)
    .optional()
    .describe("Answers 409 if the job runs at another version"),
});

/** What `dunlin apply` and `dunlin diff` call. */
export function applyRoutes(add: AddRoute, services: Services): void {
  const { appliedJobs } = services;

  /** Reads the request's job. It is checked against the fleet only if it would be submitted. */
  async function prepare(
    c: RouteContext,
    blobs: WritableBlobs,
  ): Promise<{ request: ApplyRequest; preview: Outcome; warnings: string[] }> {
    const body = await readJobBody(c);
    const written = body.submission.spec;
    const { Name, Namespace } = written;
    requireNamespace(c.var.caller, Namespace);
    if (Name === undefined)
      throw wrongField(["Name"], "is missing", "An applied job is known by its name.");
    const spec = { ...(await storeFiles(services, c, body, blobs)), Name };
    const setName = APPLY_SET.of(c);
    const request: ApplyRequest = {
      spec,
      given: specFingerprintOf(spec),
      source: sourceFingerprintOf(
        written,
        uploadsUsedBy(written, body.uploads),
        SCRIPTS_DIGEST.of(c),
      ),
      set: setName === undefined ? undefined : setNamed(c, setName),
      force: FORCE.of(c),
      adopt: ADOPT.of(c),
    };
    const { warnings } = body.submission;
    const first = await appliedJobs.preview(request);
    if (first.action === "unchanged") return { request, preview: first, warnings };
    try {
      await resolveReferences(services, spec, blobs);
      await checkJob(services, c, spec, DRY_RUN.of(c) ? PLANNED_QUEUES.of(c) : []);
    } catch (error) {
      if (submits(first) || !(error instanceof DunlinError)) throw error;
      return { request, preview: first, warnings };
    }
    // With its interpreter and its pinned sources, the job may be the stored one after all.
    return { request, preview: await appliedJobs.preview(request), warnings };
  }

  async function dryRun(c: RouteContext): Promise<ApplyReply> {
    const blobs = dryRunBlobs(services);
    const { request, preview, warnings } = await prepare(c, blobs);
    const reply = applyReply(preview, warnings);
    if (preview.action === "unchanged" || !(preview.job || submits(preview))) return reply;
    const specs = { before: preview.job?.spec, after: request.spec };
    return { ...reply, Items: await diffView(services, c, specs, blobs.unsaved) };
  }

  add("POST jobs/apply", {
    id: "applyJob",
    summary: "Submits a named job, unless it has been applied in this form. Safe to repeat",
    parameters: [
      NAMESPACE,
      APPLY_SET,
      DRY_RUN,
      FORCE,
      ADOPT,
      PLANNED_QUEUES,
      SCRIPTS_DIGEST,
      EXPECTED_VERSION,
    ],
    takes: "job",
    reply: "ApplyReply",
    async handle(c) {
      if (DRY_RUN.of(c)) return dryRun(c);
      await services.requireSpace();
      return services.blobs.holding(async (held) => {
        const { request, preview, warnings } = await prepare(c, held);
        const by = c.var.caller.name;
        const outcome = await appliedJobs.apply(request, preview, by, EXPECTED_VERSION.of(c));
        if (submits(outcome))
          await services.fileUploads.release(request.spec.Namespace, blobsNamedBy(request.spec));
        return applyReply(outcome, warnings);
      });
    },
  });

  add("GET apply-sets/:id", {
    id: "listAppliedJobs",
    summary: "The jobs that an apply set has applied and not pruned",
    parameters: [NAMESPACE, ...PAGING],
    reply: "AppliedJobListing",
    async handle(c) {
      const { items, cursor, hasMore } = await appliedJobs.membersOf(setNamed(c, idOf(c)), {
        ...pagingParams(c),
        accept: ({ namespace }) => sees(c.var.caller, namespace),
      });
      const Items = items.map(({ applied, job }) => ({
        Namespace: applied.namespace,
        Name: applied.name,
        JobID: job?.id,
        JobVersion: job?.version ?? 0,
        State: job?.state,
      }));
      return { Items, NextToken: hasMore ? pageToken(cursor) : "" };
    },
  });

  add("POST apply-sets/:id/prune", {
    id: "pruneJob",
    summary: "Stops a job that the set applied, and takes it out of the set",
    parameters: [NAMESPACE],
    fields: pruneFields,
    reply: "StopReply",
    async handle(c, job) {
      requireNamespace(c.var.caller, job.Namespace);
      const set = setNamed(c, idOf(c));
      return { EvaluationID: await appliedJobs.prune(set, job, c.var.caller.name) };
    },
  });
}

/** @throws for another namespace's set, because two teams that chose one name would prune each other's jobs. */
function setNamed(c: RouteContext, name: string): ApplySet {
  const namespace = NAMESPACE.of(c) ?? DEFAULT_NAMESPACE;
  if (!sees(c.var.caller, namespace))
    throw new DunlinError(
      "Forbidden",
      `The apply set would be in the namespace ${quote(namespace)}, which this token is not for`,
      `Give --namespace or ?namespace= as one of: ${c.var.caller.namespaces.join(", ")}.`,
    );
  return { namespace, name: validate(applySetNameSchema, name, "The name") };
}

function applyReply({ action, reason, job, isRecorded }: Outcome, Warnings: string[]): ApplyReply {
  return {
    Action: action,
    Reason: reason,
    JobID: job?.id,
    JobVersion: job?.version ?? 0,
    IsRecorded: isRecorded,
    Items: [],
    Warnings,
  };
}
