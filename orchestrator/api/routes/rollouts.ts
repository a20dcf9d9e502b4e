import type { RolloutReply, VersionView } from "../../../core/api/replies/index.ts";
import { differences } from "../../../core/base/diff.ts";
import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { formatPath } from "../../../core/base/problems.ts";
import { fields, flag, integer, oneOf } from "../../../core/jobfile/schema/fields.ts";
import { describeRevert, type Job } from "../../../core/model/job.ts";
import { isLongRunning, isPerNode } from "../../../core/model/job-spec.ts";
import { ROLLOUT_ACTIONS, SLOT_STATES } from "../../../core/model/rollout.ts";
import { explainRollout, slotNodesOf } from "../../scheduler/queries/explain.ts";
import type { SlotProgress } from "../../scheduler/rollout/progress.ts";
import type { RouteContext, Services } from "../framework/context.ts";
import { JOB_CHANGE, jobParam, ONE_JOB } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, PAGING, pageOf, pagingParams } from "../framework/paging.ts";
import { parameter } from "../framework/parameters.ts";
import { mapSlices } from "../framework/slices.ts";
import { diffView } from "../views/diff.ts";
import { jobView, rolloutView, submitReply } from "../views/jobs.ts";
import { summarise } from "../views/node-outcomes.ts";

const versionSchema = integer(1, Number.MAX_SAFE_INTEGER);
const FROM = parameter("from", versionSchema, "By default the version before");
const revertSchema = fields({ JobVersion: versionSchema.optional() });
const actionSchema = fields({ Action: oneOf(ROLLOUT_ACTIONS), All: flag.default(false) });

/** A job's versions, and the rollout of the latest one. */
export function rolloutRoutes(add: AddRoute, services: Services): void {
  const { jobs, records, writer, now } = services;

  /** The requested version, or else the version before the given job's. */
  function earlier(c: RouteContext, { version }: Job, asked: number | undefined): Promise<Job> {
    if (asked === undefined && version === 1)
      throw new DunlinError(
        "NotFound",
        "The job has no earlier version",
        "Submit it again with a change.",
      );
    return jobParam(c, records, asked ?? version - 1);
  }

  add("GET jobs/:id/versions", {
    id: "listVersions",
    summary: "A job's versions",
    parameters: [...ONE_JOB, ...PAGING],
    reply: "VersionListing",
    async handle(c) {
      const versions = await records.versions(await jobParam(c, records));
      const { items, token } = pageOf([...versions.entries()], pagingParams(c));
      const Items = items.map(([index, job]): VersionView => {
        const before = versions[index - 1];
        const Changes =
          before && differences(before.spec, job.spec).map(({ path }) => formatPath(path));
        return {
          ...jobView(job),
          Changes,
          Reverted: job.revert && describeRevert(job.revert),
          RevertedFrom: job.revert?.from,
        };
      });
      return { Items, NextToken: token };
    },
  });

  add("GET jobs/:id/diff", {
    id: "diffVersions",
    summary: "What differs between two versions",
    parameters: [...ONE_JOB, FROM],
    reply: "DiffReply",
    async handle(c) {
      const to = await jobParam(c, records);
      const from = await earlier(c, to, FROM.of(c));
      const Items = await diffView(services, c, { before: from.spec, after: to.spec });
      return { From: from.version, To: to.version, Items };
    },
  });

  add("PUT|POST jobs/:id/revert", {
    id: "revertJob",
    summary: "Brings back an earlier version",
    parameters: JOB_CHANGE,
    reply: "SubmitReply",
    fields: revertSchema,
    async handle(c, { JobVersion }) {
      const latest = await jobParam(c, records);
      if (JobVersion === undefined && latest.revert) {
        const { from } = latest.revert;
        throw invalid(
          `Version ${latest.version} is itself a revert, from version ${from}`,
          "Name the version that you want; see `dunlin job versions`.",
        );
      }
      const { stableVersion } = latest.rollout ?? latest.monitoring ?? {};
      const wanted = await earlier(c, latest, JobVersion ?? stableVersion);
      return submitReply(await jobs.revert(wanted, c.var.caller.name));
    },
  });

  async function describe(c: RouteContext, job: Job): Promise<RolloutReply> {
    if (!isLongRunning(job.spec))
      throw invalid("Only a service or a daemon is rolled out", "See `dunlin job nodes`.");
    const explain = (nodeIds?: string[]): SlotProgress[] =>
      explainRollout(writer.state, job.id, now(), nodeIds);
    const progress = isPerNode(job.spec)
      ? await mapSlices(slotNodesOf(writer.state, job.id, now()), explain)
      : explain();
    const slots = progress.map(({ nodeId, slot, state, reason, version }) => ({
      NodeID: nodeId ?? `replica ${slot}`,
      State: state,
      Reason: reason,
      RunningVersion: version,
    }));
    return {
      Version: job.version,
      State: job.state,
      Message: job.message,
      RevertedOnRequest: job.revert && job.revert.isRequested === true,
      Rollout: rolloutView(job),
      Reverted: job.revert && describeRevert(job.revert),
      Summary: summarise(slots, SLOT_STATES),
      ...listing(c, slots),
    };
  }

  add("GET jobs/:id/rollout", {
    id: "getRollout",
    summary: "The progress of the latest version's rollout",
    parameters: [...ONE_JOB, ...PAGING],
    reply: "RolloutReply",
    handle: async (c) => describe(c, await jobParam(c, records)),
  });

  add("PUT|POST jobs/:id/rollout", {
    id: "steerRollout",
    summary: "Pauses, resumes, promotes or aborts a rollout",
    parameters: [...JOB_CHANGE, ...PAGING],
    reply: "RolloutReply",
    fields: actionSchema,
    async handle(c, { Action, All }) {
      if (All && Action !== "promote") throw invalid("All: goes with promote", "Leave it out.");
      const job = await jobParam(c, records);
      await jobs.controlRollout(job.id, Action, All, c.var.caller.name);
      // An abort creates a new version, so the job is reloaded without checking the expected version.
      return describe(c, (await records.job(job.id)) ?? job);
    },
  });
}
