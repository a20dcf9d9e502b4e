import { stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { ARCHIVE_MEDIA_TYPE } from "../../core/model/data-url.ts";
import { invalid } from "../../core/model/errors.ts";
import { goesOnUntilStopped, shortId, statusLine } from "../../core/model/job.ts";
import { type QuickRun, quickJob } from "../../core/model/quick-job.ts";
import {
  checkUploadSize,
  READY_MADE_MODULES,
  READY_MADE_PREFIX,
} from "../../core/model/uploads.ts";
import { listSome, plural } from "../../core/model/wording.ts";
import { packArchive, treeEntries } from "../../core/platform/archive.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import type { JobReply, SubmitReply } from "../../orchestrator/api/replies/index.ts";
import type { DunlinClient } from "../client/client.ts";
import type { OneJob } from "../client/inputs.ts";
import { clientFor } from "../connect.ts";
import { inputFor, publisherFor } from "../data-flags.ts";
import { readJobFile } from "../job-file.ts";
import type { ClientFlags } from "../options.ts";
import { printLog } from "../terminal/log-output.ts";
import { showTally, summaryLines } from "../terminal/outcomes.ts";
import { printData } from "../terminal/output.ts";
import { print, remark, sentence } from "../terminal/print.ts";
import { showUpload } from "../terminal/progress.ts";
import { clearStatus, hasStatusLine } from "../terminal/status-line.ts";
import { readUserFile } from "../user-files.ts";
import { printPlan } from "./job-plan.ts";

/** A job that is still waiting after this long says what for. */
const PATIENCE_MS = 1000;
const TALLY_INTERVAL_MS = 400;
const DELAYS_EXPLAINED_ROUNDS_MAX = 200;
const DENIALS_SHOWN_MAX = 5;

interface SubmitFlags extends ClientFlags {
  detach?: boolean;
}

type RunFlags = SubmitFlags &
  Omit<QuickRun, "module" | "args" | "inputs" | "selectors" | "publisher"> & {
    publisher?: string;
    dryRun?: boolean;
  } & Record<
    "upload" | "input" | "result" | "selector" | "label" | "domain" | "port" | "device",
    string[]
  >;

export async function runModule(module: string, args: string[], flags: RunFlags): Promise<void> {
  if (/\.(ya?ml|json)$/i.test(module))
    throw invalid(
      `${module} looks like a job file`,
      `Submit it with \`dunlin job run ${module}\`.`,
    );
  const uploads = new Map<string, Uint8Array>();
  const name = READY_MADE_MODULES.includes(module) ? READY_MADE_PREFIX + module : module;
  const isReadyMade = name.startsWith(READY_MADE_PREFIX);
  // An image's name never starts like a path.
  const isImage =
    !isReadyMade &&
    !/\.wasm$|^[-./~]|\\/i.test(module) &&
    !(await stat(module).catch(() => undefined))?.isFile();
  if (!isReadyMade && !isImage) {
    const hint = `Give the path of a .wasm file, or one of ${READY_MADE_MODULES.join(", ")}.`;
    uploads.set("module", await readUserFile(module, hint));
  }
  const inputs = flags.input.map(inputFor);
  for (const [index, upload] of flags.upload.entries()) {
    const [, path = upload, Target = `/inputs/${basename(resolve(path))}`] =
      /^(.+):(\/.*)$/.exec(upload) ?? [];
    const { bytes, MediaType } = await readUpload(path);
    uploads.set(`input-${index}`, bytes);
    inputs.push({
      Source: { Type: "inline", Params: { File: `input-${index}`, MediaType } },
      Target,
    });
  }
  const { selector: selectors, label: labels, result: outputs } = flags;
  const job = quickJob({
    ...flags,
    module: isReadyMade || isImage ? name : "module",
    isImage,
    domains: flags.domain,
    ports: flags.port,
    devices: flags.device,
    args,
    inputs,
    selectors,
    labels,
    outputs,
    publisher: flags.publisher === undefined ? undefined : publisherFor(flags.publisher),
  });
  const client = clientFor(flags);
  if (flags.dryRun) {
    const plan = await client.plan(JSON.stringify(job), uploads);
    if (flags.output === "table") printPlan(plan);
    else printData(flags, plan);
  } else
    await attend(
      client,
      await client.submit(JSON.stringify(job), uploads, { onSent: showUpload }),
      flags,
    );
}

export async function runJobFile(path: string, flags: SubmitFlags): Promise<void> {
  const client = clientFor(flags);
  const jobs = await readJobFile(path);
  for (const [index, { text, uploads }] of jobs.entries()) {
    const reply = await client.submit(text, uploads, { onSent: showUpload });
    await attend(client, reply, { ...flags, isStream: jobs.length > 1 });
    // A later job may depend on this one.
    if (!process.exitCode) continue;
    if (index + 1 < jobs.length)
      remark(`Left out the ${plural(jobs.length - index - 1, "job")} after it.`);
    return;
  }
}

export async function rerunJob(
  id: string,
  flags: SubmitFlags & { failed?: boolean },
): Promise<void> {
  const client = clientFor(flags);
  await attend(client, await client.rerun(id, flags.failed ?? false), flags);
}

async function attend(
  client: DunlinClient,
  reply: SubmitReply,
  { detach, output, isStream }: SubmitFlags & { isStream?: boolean },
): Promise<void> {
  const { JobID, JobVersion, Warnings, Changes, NodesTouched = 0 } = reply;
  remark(...Warnings.map((warning) => `Warning: ${warning}`));
  if (Changes) {
    const what = Changes.length > 0 ? `changes ${listSome(Changes, 5)}` : "runs it again unchanged";
    remark(`Version ${JobVersion} ${what} (${plural(NodesTouched, "node")} so far).`);
  }
  const { Job } = await client.job(JobID);
  const keepsRunning = !detach && goesOnUntilStopped(Job);
  if (detach || keepsRunning) {
    if (output === "table") print(JobID);
    else printData({ output }, reply, { isStream });
    if (keepsRunning)
      remark(
        Job.Rollout
          ? `Follow its rollout with \`dunlin rollout status --watch ${shortId(JobID)}\`.`
          : `It runs until it is stopped. See how it does with \`dunlin job describe ${shortId(JobID)}\`.`,
      );
    return;
  }
  const onInterrupt = (): void => {
    remark("", `The job goes on. Stop it with \`dunlin job stop ${shortId(JobID)}\`.`);
    process.exit(130);
  };
  process.once("SIGINT", onInterrupt);
  const following = new AbortController();
  if (Job.Type === "ops" && hasStatusLine())
    void tallyNodes(client, reply, following.signal).catch(() => {});
  const ended = await followJob(client, reply, output === "table").finally(() => {
    following.abort();
    clearStatus();
    process.off("SIGINT", onInterrupt);
  });
  if (output !== "table") printData({ output }, ended, { isStream });
  const { State } = ended.Job;
  if (
    State.StateType === "Completed" &&
    Job.Tasks.some(
      ({ ResultPaths, Publisher }) => ResultPaths.length > 0 && Publisher.Type !== "noop",
    )
  ) {
    remark(`Download its results with \`dunlin job get ${shortId(JobID)}\`.`);
  }
}

/** Prints a job's output until it ends. If it did not complete, says why and sets the exit code. */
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
    if (showsLog) await printLog(client.logs(JobID, { ...version, follow: true }));
    reply = await client.waitForEnd(JobID, version);
  } finally {
    printing.abort();
  }

  const { StateType, Message, Details } = reply.Job.State;
  if (reply.Job.Type === "ops") {
    const groups = await client.outcomeSummary(JobID, version);
    if (groups.some(({ State }) => State !== "Completed")) remark(...summaryLines(groups));
  }
  if (StateType === "Completed") {
    const lines = reply.Executions?.Items.flatMap(({ Egress }) => Egress?.Hosts ?? []) ?? [];
    const denials = lines.flatMap(({ Host, Remedy }) =>
      Remedy ? [`The task was denied ${Host}; ${Remedy}.`] : [],
    );
    remark(...[...new Set(denials)].slice(0, DENIALS_SHOWN_MAX));
    return reply;
  }
  remark(`${shortId(JobID)} ${sentence(statusLine(StateType, Message))}`);
  if (Details?.Hint) remark(`Hint: ${Details.Hint}`);
  const failed = reply.Executions?.Items.findLast(
    ({ ComputeState }) => ComputeState.Name === "Failed",
  );
  const exitCode = failed?.RunOutput?.ExitCode ?? 1;
  process.exitCode = exitCode >= 1 && exitCode <= 255 ? exitCode : 1;
  return reply;
}

async function tallyNodes(
  client: DunlinClient,
  { JobID, JobVersion }: SubmitReply,
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    await sleep(systemClock, TALLY_INTERVAL_MS, signal);
    const groups = await client.outcomeSummary(JobID, { job_version: JobVersion });
    if (!signal.aborted) showTally(groups, ["Waiting", "Running"]);
  }
}

/** Says what a job waits for, and how its pull or its download does. */
export async function explainDelays(
  client: DunlinClient,
  id: string,
  version: OneJob,
  signal: AbortSignal,
): Promise<void> {
  let said = "";
  for (let round = 0; round < DELAYS_EXPLAINED_ROUNDS_MAX; round++) {
    await sleep(systemClock, PATIENCE_MS * Math.min(2 ** round, 8), signal);
    const { State, Type, Count } = (await client.job(id, version)).Job;
    const isSingle = Type === "batch" && Count === 1 && State.StateType === "Running";
    const runs = isSingle
      ? (await client.job(id, { ...version, include: ["executions"] })).Executions
      : undefined;
    const message = runs?.Items.at(-1)?.ComputeState.Message ?? State.Message;
    if (message !== said && /^(Waiting|Pulling|Trying again)/.test(message) && !signal.aborted)
      remark(`${shortId(id)} ${sentence(message)}`);
    said = message;
  }
}

/** A directory travels as an archive. */
async function readUpload(path: string): Promise<{ bytes: Uint8Array; MediaType?: string }> {
  if (!(await stat(path).catch(() => undefined))?.isDirectory())
    return { bytes: await readUserFile(path) };
  const warn = (left: string): void =>
    remark(`Warning: left out ${left}, which is not a file or a directory.`);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of packArchive(treeEntries(path, "", warn))) {
    chunks.push(chunk as Buffer);
    size += (chunk as Buffer).length;
    checkUploadSize(path, size);
  }
  return { bytes: Buffer.concat(chunks), MediaType: ARCHIVE_MEDIA_TYPE };
}
