import { stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { ARCHIVE_MEDIA_TYPE } from "../../core/model/data-url.ts";
import { hasEnded, isEndless, shortId, statusLine } from "../../core/model/job.ts";
import { type QuickRun, quickJob } from "../../core/model/quick-job.ts";
import { READY_MADE_MODULES, READY_MADE_PREFIX } from "../../core/model/uploads.ts";
import { listSome, plural } from "../../core/model/wording.ts";
import { packArchive, treeEntries } from "../../core/platform/archive.ts";
import { sleep, systemClock } from "../../core/platform/clock.ts";
import type { JobReply, SubmitReply } from "../../orchestrator/api/job-routes.ts";
import { type ApiClient, clientFor, type Query } from "../api-client.ts";
import { inputFor, publisherFor } from "../data-flags.ts";
import { readJobFile } from "../job-file.ts";
import type { ClientFlags } from "../options.ts";
import { printLog } from "../terminal/log-output.ts";
import { summaryLines } from "../terminal/outcomes.ts";
import { print, remark, sentence } from "../terminal/print.ts";
import { checkUploadSize, readUserFile } from "../user-files.ts";
import { printPlan } from "./job-plan.ts";

/** A job that is still waiting after this long says what for. */
const PATIENCE_MS = 1000;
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
  if (flags.dryRun) printPlan(await client.plan(JSON.stringify(job), uploads));
  else await attend(client, await client.submit(JSON.stringify(job), uploads), flags);
}

export async function runJobFile(path: string, flags: SubmitFlags): Promise<void> {
  const client = clientFor(flags);
  await attend(client, await submitJobFile(client, path), flags);
}

export async function rerunJob(
  id: string,
  flags: SubmitFlags & { failed?: boolean },
): Promise<void> {
  const client = clientFor(flags);
  await attend(client, await client.rerun(id, flags.failed ?? false), flags);
}

export async function submitJobFile(client: ApiClient, path: string): Promise<SubmitReply> {
  const { text, uploads } = await readJobFile(path);
  return client.submit(text, uploads);
}

async function attend(
  client: ApiClient,
  reply: SubmitReply,
  { detach }: SubmitFlags,
): Promise<void> {
  const { JobID, JobVersion, Warnings, Changes, NodesTouched = 0 } = reply;
  remark(...Warnings.map((warning) => `Warning: ${warning}`));
  if (Changes) {
    const what = Changes.length > 0 ? `changes ${listSome(Changes, 5)}` : "runs it again unchanged";
    remark(`Version ${JobVersion} ${what} (${plural(NodesTouched, "node")} so far).`);
  }
  const keepsRunning = !detach && isEndless((await client.job(JobID)).Job);
  if (detach || keepsRunning) {
    print(JobID);
    if (keepsRunning)
      remark(
        `It runs until it is stopped. See how it does with \`dunlin job describe ${shortId(JobID)}\`.`,
      );
    return;
  }
  process.once("SIGINT", () => {
    remark("", `The job goes on. Stop it with \`dunlin job stop ${shortId(JobID)}\`.`);
    process.exit(130);
  });
  const { Job } = await followJob(client, reply);
  if (
    Job.State.StateType === "Completed" &&
    Job.Tasks[0].ResultPaths.length > 0 &&
    Job.Tasks[0].Publisher.Type !== "noop"
  ) {
    remark(`Download its results with \`dunlin job get ${shortId(JobID)}\`.`);
  }
}

/** Prints a job's output until it ends. If it did not complete, says why and sets the exit code. */
export async function followJob(
  client: ApiClient,
  { JobID, JobVersion }: SubmitReply,
): Promise<JobReply> {
  const version = { job_version: JobVersion };
  const printing = new AbortController();
  void explainDelays(client, JobID, version, printing.signal).catch(() => {});
  await printLog(client.logs(JobID, { ...version, follow: true })).finally(() => printing.abort());

  let reply: JobReply;
  do reply = await client.job(JobID, { ...version, include: "executions", wait: "60s" });
  while (!hasEnded(reply.Job.State.StateType));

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

/** Says what a job waits for, and how its pull or its download does. */
async function explainDelays(
  client: ApiClient,
  id: string,
  version: Query,
  signal: AbortSignal,
): Promise<void> {
  let said = "";
  for (let round = 0; round < DELAYS_EXPLAINED_ROUNDS_MAX; round++) {
    await sleep(systemClock, PATIENCE_MS * Math.min(2 ** round, 8), signal);
    const { State, Type, Count } = (await client.job(id, version)).Job;
    const isSingle = Type === "batch" && Count === 1 && State.StateType === "Running";
    const runs = isSingle
      ? (await client.job(id, { ...version, include: "executions" })).Executions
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
