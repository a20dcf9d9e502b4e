import { diffLines } from "../../../core/api/diff-lines.ts";
import { DunlinError } from "../../../core/base/errors.ts";
import { plural } from "../../../core/base/messages.ts";
import type { Job } from "../../../core/model/job.ts";
import { runKindOf } from "../../../core/model/job-kinds.ts";
import { isPerNode, type JobSpec } from "../../../core/model/job-spec.ts";
import { DRY_RUN_OUTCOMES } from "../../../core/model/node.ts";
import { combinationsOf, inDependencyOrder, jobOfStep } from "../../../core/model/workflow.ts";
import { DRY_RUNS_AT_ONCE_MAX } from "../../../core/protocol/messages.ts";
import { DryRun, type DryRunRow } from "../../scheduler/queries/dry-run.ts";
import { disconnectSignal, type Services } from "../framework/context.ts";
import { STEP, stepParam } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { NAMESPACE } from "../framework/parameters.ts";
import { dryRunSubmit } from "../submit/submission.ts";
import { diffView } from "../views/diff.ts";
import { jobView } from "../views/jobs.ts";
import { summarise } from "../views/node-outcomes.ts";

const DRY_RUN_ID = "dry-run";

/** Validation, comparison and dry runs. These routes store nothing. */
export function planRoutes(add: AddRoute, services: Services): void {
  const { writer, records, nodeQueries, now } = services;

  const namesakeOf = async ({ Namespace, Name }: JobSpec): Promise<Job | undefined> =>
    Name === undefined ? undefined : await records.jobNamed(Namespace, Name);

  add("POST|PUT jobs/validate", {
    id: "validateJob",
    summary: "Checks a job as a submission would, and shows it with its defaults",
    parameters: [NAMESPACE],
    takes: "job",
    reply: "ValidationReply",
    async handle(c) {
      const { spec, warnings, files } = await dryRunSubmit(services, c);
      const stored = await namesakeOf(spec);
      return {
        Job: spec,
        Warnings: warnings,
        Files: files.length > 0 ? files : undefined,
        Replaces: stored && jobView(stored),
      };
    },
  });

  add("PUT|POST jobs/diff", {
    id: "compareJob",
    summary: "Says how a job differs from the stored one of its name, if there is one",
    parameters: [NAMESPACE],
    takes: "job",
    reply: "ComparisonReply",
    async handle(c) {
      const { spec, warnings, unsaved } = await dryRunSubmit(services, c);
      const before = (await namesakeOf(spec))?.spec;
      const Items = await diffView(services, c, { before, after: spec }, unsaved);
      return { Diff: diffLines(Items).join("\n"), Items, Warnings: warnings };
    },
  });

  let running = 0;
  add("POST|PUT jobs/plan", {
    id: "planJob",
    summary:
      "Says which nodes would run a job, and why each other node would not. For a workflow, it plans one step, by default the first",
    parameters: [NAMESPACE, STEP],
    takes: "job",
    reply: "PlanReply",
    async handle(c) {
      const { spec: whole, warnings } = await dryRunSubmit(services, c);
      const name = stepParam(c, { spec: whole });
      const step = inDependencyOrder(whole.Steps ?? []).find(({ Name }) => Name === (name ?? Name));
      const spec = step ? jobOfStep(whole, step, combinationsOf(step.Matrix)[0]) : whole;
      const previous = step ? undefined : await namesakeOf(spec);
      if (running >= DRY_RUNS_AT_ONCE_MAX)
        throw new DunlinError(
          "ResourceExhausted",
          "Too many dry runs are under way",
          "Try again shortly.",
        );

      const jobId = previous?.id ?? `j-${DRY_RUN_ID}`;
      const dryRun = new DryRun(
        writer.state,
        { type: "job-submitted", jobId, spec, previous },
        now(),
      );
      const execution = {
        jobId,
        jobVersion: (previous?.version ?? 0) + 1,
        executionId: `e-${DRY_RUN_ID}`,
      };
      const ask = ([Tasks, nodeIds]: [JobSpec["Tasks"], string[]]): ReturnType<
        typeof nodeQueries.ask
      > =>
        nodeQueries.ask(
          nodeIds,
          { execution, taskName: Tasks[0].Name, partition: 0, spec: { ...spec, Tasks } },
          disconnectSignal(c),
        );
      running++;
      const answers = await Promise.all([...dryRun.nodesToAsk].map(ask)).finally(() => running--);

      const Items = dryRun.conclude(new Map(answers.flatMap((each) => [...each])));
      const Summary = summarise(Items, DRY_RUN_OUTCOMES);
      return {
        Message: (step ? `Step ${step.Name}: ` : "") + messageFor(spec, Items),
        Summary,
        Items,
        Warnings: warnings,
      };
    },
  });
}

function messageFor(spec: JobSpec, rows: DryRunRow[]): string {
  const chosen = rows.filter(({ Partitions }) => Partitions.length > 0);
  if (spec.Count === 0) return "It is scaled to zero";
  if (chosen.length === 0) {
    const isRetryable = rows.some(({ State }) => State === "NotNow");
    return isRetryable ? "No node would run it just now" : "No node can run it";
  }
  const waiting = isPerNode(spec)
    ? 0
    : spec.Count - chosen.flatMap(({ Partitions }) => Partitions).length;
  return [
    `It would run on ${chosen.length} of ${plural(rows.length, "node")}`,
    chosen.every(({ State }) => State === "NeedsApproval") ? ", once approved" : "",
    waiting > 0
      ? `, and ${plural(waiting, runKindOf(spec) === "gang" ? "member" : "partition")} would wait`
      : "",
  ].join("");
}
