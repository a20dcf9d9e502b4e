import { plural } from "../../core/base/messages.ts";
import { readJobFile } from "../input/job-file.ts";
import { hasPipedInput, isStdinPath } from "../input/piped-input.ts";
import type { TemplateFlags } from "../input/template-variables.ts";
import { printStderr } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";
import { followSubmission, type SubmitFlags } from "./follow-job.ts";
import { submitJob } from "./submit-job.ts";

export async function runJobFile(
  path: string,
  flags: SubmitFlags & TemplateFlags & { stdin?: boolean },
): Promise<void> {
  const client = clientFor(flags);
  const jobs = await readJobFile(path, flags);
  const isStdinTaken = [path, ...jobs.flatMap(({ uploads }) => [...uploads.keys()])].some(
    isStdinPath,
  );
  // The input stays unread, because it may be that of a loop around this command.
  if (flags.stdin !== false && !isStdinTaken && (await hasPipedInput()))
    printStderr(
      "The job gets nothing from stdin. To send it, give the task `Stdin: {File: /dev/stdin}`. To skip this notice, add --no-stdin.",
    );
  for (const [index, { text, uploads }] of jobs.entries()) {
    const reply = await submitJob(client, text, uploads);
    await followSubmission(client, reply, { ...flags, isStream: jobs.length > 1 });
    // A later job may depend on this one.
    if (!process.exitCode) continue;
    if (index + 1 < jobs.length)
      printStderr(`Left out the ${plural(jobs.length - index - 1, "job")} after it.`);
    return;
  }
}
