import { invalid } from "../../../core/base/errors.ts";
import { fields, oneOf, text } from "../../../core/jobfile/schema/fields.ts";
import { prioritySchema } from "../../../core/jobfile/schema/job-schema.ts";
import type { Job } from "../../../core/model/job.ts";
import type { Move } from "../../scheduler/plan/evaluation.ts";
import type { Services } from "../framework/context.ts";
import { idOf, JOB_CHANGE, jobNamedBy, jobParam } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { NAMESPACE, oneNamespace, parameter, wordsParameter } from "../framework/parameters.ts";
import { jobViewer } from "../views/jobs.ts";

const LIVE_STATES = wordsParameter(
  "state",
  oneOf(["Pending", "Queued", "Running"]),
  "Only the jobs in these states",
);
const REASON = parameter("reason", text(1024), "For the jobs' history");

const moveFields = fields({
  Priority: prioritySchema.optional(),
  AheadOf: text(256).optional().describe("A waiting job of the same queue and pool"),
  Behind: text(256).optional(),
});

/** Moving, preempting and stopping the jobs in a queue. */
export function queuedJobRoutes(add: AddRoute, { queues, records, writer, now }: Services): void {
  add("PUT|POST jobs/:id/move", {
    id: "moveJob",
    summary: "Gives a job a new priority, or the place next to another waiting job",
    parameters: JOB_CHANGE,
    fields: moveFields,
    reply: "JobReply",
    async handle(c, { Priority, AheadOf, Behind }) {
      if ([Priority, AheadOf, Behind].filter((each) => each !== undefined).length !== 1)
        throw invalid("A move needs one of Priority, AheadOf and Behind", "Give exactly one.");
      const job = await jobParam(c, records);
      const move: Move =
        Priority === undefined
          ? {
              side: AheadOf === undefined ? "behind" : "ahead",
              of: (await jobNamedBy(c, records, AheadOf ?? Behind ?? "")).id,
            }
          : { priority: Priority };
      await queues.move(job.id, move, c.var.caller.name);
      const moved = (await records.job(job.id)) ?? job;
      return { Job: jobViewer(writer.state, now())(moved) };
    },
  });

  add("PUT|POST jobs/:id/preempt", {
    id: "preemptJob",
    summary: "Preempts a job, and requeues it behind the others of its priority",
    parameters: JOB_CHANGE,
    fields: fields({ Reason: text(1024).optional() }),
    reply: "PreemptionReply",
    async handle(c, { Reason }) {
      const { id } = await jobParam(c, records);
      return { Executions: await queues.preempt(id, Reason, c.var.caller.name) };
    },
  });

  add("DELETE job-sets/:id", {
    id: "stopJobSet",
    summary: "Stops all jobs of a set in one step",
    parameters: [NAMESPACE, LIVE_STATES, REASON],
    reply: "JobSetStopReply",
    async handle(c) {
      const [name, states, reason] = [idOf(c), LIVE_STATES.of(c) as string[], REASON.of(c)];
      const namespace = oneNamespace(c);
      const isMeant = ({ spec, state }: Job): boolean =>
        spec.JobSet === name &&
        spec.Namespace === namespace &&
        (states.length === 0 || states.includes(state));
      const message = `Stopped with the job set ${name}${reason ? `: ${reason}` : ""}`;
      return { JobIDs: await queues.stopTogether(isMeant, message, c.var.caller.name) };
    },
  });
}
