import { once } from "node:events";
import type { JobReply, SubmitReply } from "../../core/api/replies/index.ts";
import { type Frame, STDERR } from "../../core/base/frames.ts";
import { listSome, plural } from "../../core/base/messages.ts";
import { withoutPlaceholderWarning } from "../../core/jobfile/placeholder-warning.ts";
import { hasEnded, shortId, statusLine } from "../../core/model/job.ts";
import { runTraitsOf } from "../../core/model/job-kinds.ts";
import { allTasksOf, goesOnUntilStopped, onlyNodeOf } from "../../core/model/job-spec.ts";
import { explainsDelay } from "../../core/model/status-messages.ts";
import { nameOfRun } from "../../core/model/workflow.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import type { DunlinClient } from "../client/client.ts";
import type { OneJob } from "../client/inputs.ts";
import type { ClientFlags } from "../settings/options.ts";
import { showNodeProgress, summaryLines } from "../terminal/outcomes.ts";
import { printData } from "../terminal/output.ts";
import { print, printStderr, printWarnings, sentence } from "../terminal/print.ts";
import { clearStatus, hasStatusLine } from "../terminal/status-line.ts";
import { TaskOutput } from "../terminal/task-output.ts";

/** The reason why a job waits is first printed after this long. */
const EXPLAIN_AFTER_MS = 1000;
const PROGRESS_INTERVAL_MS = 400;
const DELAYS_EXPLAINED_ROUNDS_MAX = 200;
const ROUNDS_BEFORE_LATE_NODES = 2;
const WARNINGS_SHOWN_MAX = 5;

export interface SubmitFlags extends ClientFlags {
  detach?: boolean;
}

export async function followSubmission(
  client: DunlinClient,
  reply: SubmitReply,
  { detach, output, isStream }: SubmitFlags & { isStream?: boolean },
): Promise<void> {
  const { JobID, JobVersion, Warnings, Changes, NodesTouched = 0 } = reply;
  printWarnings(withoutPlaceholderWarning(Warnings));
  const { Job } = await client.job(JobID);
  if (Changes) {
    const what = Changes.length > 0 ? `changes ${listSome(Changes, 5)}` : "runs it again unchanged";
    // A workflow has no nodes of its own.
    const progress = Job.Steps ? "" : ` (${plural(NodesTouched, "node")} so far)`;
    printStderr(`Version ${JobVersion} ${what}${progress}.`);
  }
  const keepsRunning = !detach && goesOnUntilStopped(Job);
  if (detach || keepsRunning) {
    if (output === "table") print(JobID);
    else printData({ output }, reply, { isStream });
    if (Job.State.StateType === "Failed") printWhyNotCompleted(Job);
    else if (keepsRunning)
      printStderr(
        Job.Rollout
          ? `Follow its rollout with \`dunlin rollout status --watch ${shortId(JobID)}\`.`
          : `It runs until it is stopped. See its state with \`dunlin job describe ${shortId(JobID)}\`.`,
      );
    return;
  }
  const onInterrupt = (): void => {
    printStderr("", `The job keeps running. Stop it with \`dunlin job stop ${shortId(JobID)}\`.`);
    process.exit(130);
  };
  process.once("SIGINT", onInterrupt);
  const following = new AbortController();
  if (runTraitsOf(Job).skipsNodes && !onlyNodeOf(Job) && hasStatusLine())
    void pollNodeProgress(client, reply, following.signal).catch(() => {});
  const ended = await followJob(client, reply, output === "table").finally(() => {
    following.abort();
    clearStatus();
    process.off("SIGINT", onInterrupt);
  });
  if (output !== "table") printData({ output }, ended, { isStream });
  const { State } = ended.Job;
  if (
    State.StateType === "Completed" &&
    allTasksOf(Job).some(
      ({ ResultPaths, Publisher }) => ResultPaths.length > 0 && Publisher.Type !== "noop",
    )
  ) {
    printStderr(`Download its results with \`dunlin job get ${shortId(JobID)}\`.`);
  }
}

/** Prints a job's output until it ends. If the job did not complete, prints why and sets the exit code. */
export async function followJob(
  client: DunlinClient,
  { JobID, JobVersion }: SubmitReply,
  showsLog = true,
): Promise<JobReply> {
  const version = { job_version: JobVersion };
  const printing = new AbortController();
  void explainDelays(client, JobID, version, printing.signal).catch(() => {});
  let reply: JobReply;
  try {
    if (showsLog)
      await printLog(client.logs(JobID, { ...version, follow: true, final_output: true }));
    reply = await client.waitForEnd(JobID, version);
  } finally {
    printing.abort();
  }

  if (runTraitsOf(reply.Job).skipsNodes && !onlyNodeOf(reply.Job)) {
    const groups = await client.outcomeSummary(JobID, version);
    if (groups.some(({ State }) => State !== "Completed")) printStderr(...summaryLines(groups));
  }
  await printIncompleteSteps(client, reply.Job);
  const warnings = reply.Executions?.Items.flatMap(({ FileWarnings }) => FileWarnings ?? []) ?? [];
  printWarnings([...new Set(warnings)].slice(0, WARNINGS_SHOWN_MAX));
  if (reply.Job.State.StateType === "Completed") {
    const lines = reply.Executions?.Items.flatMap(({ Egress }) => Egress?.Hosts ?? []) ?? [];
    const denials = lines.flatMap(({ Host, Remedy }) =>
      Remedy ? [`The task was denied ${Host}; ${Remedy}.`] : [],
    );
    printStderr(...[...new Set(denials)].slice(0, WARNINGS_SHOWN_MAX));
    return reply;
  }
  printWhyNotCompleted(reply.Job);
  const failed = reply.Executions?.Items.findLast(
    ({ ComputeState }) => ComputeState.Name === "Failed",
  );
  const exitCode = failed?.RunOutput?.ExitCode ?? 1;
  process.exitCode = exitCode >= 1 && exitCode <= 255 ? exitCode : 1;
  return reply;
}

/** A later step may have made do without some nodes or steps, which its output does not show. */
async function printIncompleteSteps(client: DunlinClient, job: JobReply["Job"]): Promise<void> {
  const hints = new Set<string>();
  for (const { Step: step, Values: values, State, Message, JobID } of job.StepRuns ?? []) {
    const spec = job.Steps?.find(({ Name }) => Name === step);
    const isOps = JobID && spec && runTraitsOf(spec).skipsNodes;
    const groups = isOps ? await client.outcomeSummary(JobID) : [];
    if ([{ State }, ...groups].every((each) => each.State === "Completed")) continue;
    const status = sentence(statusLine(State, Message));
    printStderr(`Step ${nameOfRun({ step, values })}: ${status}`, ...summaryLines(groups));
    const hint = JobID && !isOps && (await client.job(JobID)).Job.State.Details?.Hint;
    if (hint && !hints.has(hint)) printStderr(`  ${hint}`);
    if (hint) hints.add(hint);
  }
}

function printWhyNotCompleted({
  ID,
  State: { StateType, Message, Details },
}: JobReply["Job"]): void {
  printStderr(`${shortId(ID)} ${sentence(statusLine(StateType, Message))}`);
  if (Details?.Hint) printStderr(`Hint: ${Details.Hint}`);
}

async function pollNodeProgress(
  client: DunlinClient,
  { JobID, JobVersion }: SubmitReply,
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    await sleep(systemClock, PROGRESS_INTERVAL_MS, signal);
    const groups = await client.outcomeSummary(JobID, { job_version: JobVersion });
    if (!signal.aborted) showNodeProgress(groups, ["Waiting", "Running", "Offline"]);
  }
}

/** Prints what a job waits for, the progress of its pull or download, and which nodes are late. */
export async function explainDelays(
  client: DunlinClient,
  id: string,
  version: OneJob,
  signal: AbortSignal,
): Promise<void> {
  let lastPrinted = "";
  for (let round = 0; round < DELAYS_EXPLAINED_ROUNDS_MAX; round++) {
    await sleep(systemClock, EXPLAIN_AFTER_MS * Math.min(2 ** round, 8), signal);
    const { Job } = await client.job(id, version);
    const { State, Count } = Job;
    const queued = Job.StepRuns?.find(
      (run) => run.State === "Queued" && explainsDelay(run.Message),
    );
    const { skipsNodes, isPartitioned } = runTraitsOf(Job);
    if (hasEnded(State.StateType)) return;
    if (skipsNodes && State.StateType !== "Queued") {
      if (round < ROUNDS_BEFORE_LATE_NODES) continue;
      const groups = await client.outcomeSummary(id, version);
      const reasons = groups.flatMap(({ Reason }) => Reason || []).join();
      if (reasons && reasons !== lastPrinted && !signal.aborted)
        printStderr(`${shortId(id)} has not ended. So far:`, ...summaryLines(groups));
      lastPrinted = reasons;
      continue;
    }
    const isSingle = isPartitioned && Count === 1 && State.StateType === "Running";
    const runs = isSingle
      ? (await client.job(id, { ...version, include: ["executions"] })).Executions
      : undefined;
    const message = queued?.Message ?? runs?.Items.at(-1)?.ComputeState.Message ?? State.Message;
    if (message !== lastPrinted && explainsDelay(message) && !signal.aborted)
      printStderr(`${queued ? `Step ${queued.Step}:` : shortId(id)} ${sentence(message)}`);
    lastPrinted = message;
  }
}

export async function printLog(frames: AsyncIterable<Frame>): Promise<void> {
  const output = new TaskOutput();
  for await (const { type, bytes } of frames) {
    const name = type === STDERR ? "stderr" : "stdout";
    if (!output.write(name, bytes)) await once(process[name], "drain");
  }
}
