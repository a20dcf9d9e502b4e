import { withoutPlaceholderWarning } from "../../core/jobfile/placeholder-warning.ts";
import { readJobFile } from "../input/job-file.ts";
import type { TemplateFlags } from "../input/template-variables.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printData } from "../terminal/output.ts";
import { printPlan } from "../terminal/plan.ts";
import { print, printStderr, printWarnings } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

export async function planJob(path: string, flags: ClientFlags & TemplateFlags): Promise<void> {
  const jobs = await readJobFile(path, flags);
  for (const { text, uploads } of jobs) {
    const plan = await clientFor(flags).plan(text, uploads);
    if (flags.output !== "table") printData(flags, plan, { isStream: jobs.length > 1 });
    else printPlan({ ...plan, Warnings: withoutPlaceholderWarning(plan.Warnings) });
  }
}

export async function compareJob(path: string, flags: ClientFlags & TemplateFlags): Promise<void> {
  const jobs = await readJobFile(path, flags);
  for (const { text, uploads, spec } of jobs) {
    const reply = await clientFor(flags).compare(text, uploads);
    printWarnings(withoutPlaceholderWarning(reply.Warnings));
    if (flags.output !== "table") printData(flags, reply, { isStream: jobs.length > 1 });
    else if (reply.Diff === "") printStderr(`Nothing would change in ${spec.Name}.`);
    else
      print(
        ...(jobs.length > 1 ? [`=== ${spec.Name ?? "A new job"}`] : []),
        ...reply.Diff.trimEnd().split("\n"),
      );
  }
}
