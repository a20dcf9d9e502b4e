import { stat } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { intendedWord } from "../../core/base/messages.ts";
import { TreeChanges } from "../../core/base/tree-changes.ts";
import {
  type Program,
  type QuickRun,
  quickJob,
  quickWorkflow,
} from "../../core/jobfile/quick-job.ts";
import { ARCHIVE_MEDIA_TYPE } from "../../core/model/task/data-url.ts";
import { scriptEngineOf } from "../../core/model/task/engines/script.ts";
import { OCI_PREFIX, parseOciReference } from "../../core/model/task/oci.ts";
import { READY_MADE_MODULES, READY_MADE_PREFIX } from "../../core/model/uploads.ts";
import { packArchive } from "../../core/platform/archive.ts";
import { treeEntries } from "../../core/platform/tree-entries.ts";
import type { Upload } from "../client/inputs.ts";
import { inputFor, publisherFor } from "../input/data-flags.ts";
import { isStdinPath, readPipedInput } from "../input/piped-input.ts";
import { collectUpload, programOf, uploadOf } from "../input/upload-files.ts";
import { readError } from "../input/user-files.ts";
import { printData } from "../terminal/output.ts";
import { printPlan } from "../terminal/plan.ts";
import { printStderr, printWarnings } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";
import { followSubmission, type SubmitFlags } from "./follow-job.ts";
import { submitJob } from "./submit-job.ts";

type RunFlags = SubmitFlags &
  Omit<QuickRun, "module" | "args" | "inputs" | "selectors" | "publisher" | "stdin"> & {
    stdin?: boolean;
    publisher?: string;
    dryRun?: boolean;
    allowPartial?: boolean;
  } & Record<
    | "upload"
    | "input"
    | "result"
    | "selector"
    | "label"
    | "domain"
    | "port"
    | "device"
    | "node"
    | "then",
    string[]
  >;

export async function runModule(module: string, args: string[], flags: RunFlags): Promise<void> {
  if (flags.allowPartial && flags.then.length === 0)
    throw invalid("--allow-partial goes with --then", "Leave it out.");
  const uploads = new Map<string, Upload>();
  const program = await readProgram(module, "module", uploads);
  const later: Program[] = [];
  for (const [index, path] of flags.then.entries())
    later.push(await readProgram(path, `then-${index}`, uploads));
  const isReadyMade = program.module.startsWith(READY_MADE_PREFIX);
  const inputs = flags.input.map(inputFor);
  const readsNode = inputs.some(({ Source }) => Source.Type === "localDirectory");
  const isOnAnyOne = !flags.all && !flags.count && flags.node.length === 0;
  if (isReadyMade && readsNode && flags.selector.length > 0 && isOnAnyOne)
    printStderr("This runs on one of the nodes that match. For each of them, add --all.");
  for (const [index, upload] of flags.upload.entries()) {
    const [, path = upload, Target = `/inputs/${basename(resolve(path))}`] =
      /^(.+):(\/.*)$/.exec(upload) ?? [];
    const { file, MediaType } = await readUpload(path);
    uploads.set(`input-${index}`, file);
    inputs.push({
      Source: { Type: "inline", Params: { File: `input-${index}`, MediaType } },
      Target,
    });
  }
  const { selector: selectors, label: labels, result: outputs } = flags;
  const run: QuickRun = {
    ...flags,
    stdin: undefined,
    nodes: flags.node,
    ...program,
    domains: flags.domain,
    ports: flags.port,
    devices: flags.device,
    args,
    inputs,
    selectors,
    labels,
    outputs,
    publisher: flags.publisher === undefined ? undefined : publisherFor(flags.publisher),
  };
  // The options are checked first, so that a mistake does not use up the input.
  quickJob(run);
  const isStdinTaken = [module, ...flags.upload].some(isStdinPath);
  if (isStdinTaken && flags.stdin)
    throw invalid("Standard input can't be both a file and the task's input", "Leave --stdin out.");
  const stdin = isStdinTaken ? undefined : await readPipedInput(flags.stdin);
  // An empty input is the same as none, which an older agent can run too.
  if (stdin?.length) uploads.set("stdin", stdin);
  const first = { ...run, stdin: stdin?.length ? "stdin" : undefined };
  const workflow = later.length > 0 ? quickWorkflow(first, later, flags.allowPartial) : undefined;
  const text = JSON.stringify(workflow ?? quickJob(first));
  const client = clientFor(flags);
  if (!flags.dryRun) return followSubmission(client, await submitJob(client, text, uploads), flags);
  for (const step of workflow?.Steps ?? [undefined]) {
    const plan = await client.plan(text, uploads, step?.Name);
    if (flags.output === "table") printPlan(plan);
    else printData(flags, plan, { isStream: workflow !== undefined });
  }
}

/** Adds the program's file to `uploads`, unless it is in a registry or ready-made. */
async function readProgram(
  module: string,
  uploadName: string,
  uploads: Map<string, Upload>,
): Promise<Program> {
  if (module.startsWith(OCI_PREFIX))
    return { module, fileName: basename(parseOciReference(module).repository) };
  if (/\.(ya?ml|json)$/i.test(module))
    throw invalid(
      `${module} looks like a job file`,
      `Submit it with \`dunlin job run ${module}\`.`,
    );
  const name = READY_MADE_MODULES.includes(module) ? READY_MADE_PREFIX + module : module;
  const isReadyMade = name.startsWith(READY_MADE_PREFIX);
  // An image's name never starts like a path.
  const isImage =
    !isReadyMade &&
    !/\.wasm$|^[-./~]|\\/i.test(module) &&
    !scriptEngineOf(module) &&
    !(await stat(module).catch(() => undefined))?.isFile();
  if (!isReadyMade && !isImage) {
    const hint = `Give the path of a script or a .wasm file, or one of ${READY_MADE_MODULES.join(", ")}.`;
    uploads.set(uploadName, await programOf(module, await uploadOf(module, hint)));
  }
  const meant = isImage && intendedWord(module, READY_MADE_MODULES);
  if (meant) printStderr(`Taking ${module} for a container image. Did you mean ${meant}?`);
  return {
    module: isReadyMade || isImage ? name : uploadName,
    fileName: basename(module),
    isImage,
  };
}

/** A directory is uploaded as an archive. */
async function readUpload(path: string): Promise<{ file: Upload; MediaType?: string }> {
  if (!(await stat(path).catch(() => undefined))?.isDirectory())
    return { file: await uploadOf(path) };
  const changes = new TreeChanges();
  let archive: Upload;
  try {
    const entries = treeEntries(path, "", { changes, seenAs: resolve(path) });
    archive = await collectUpload(path, packArchive(entries));
  } catch (error) {
    if (error instanceof DunlinError) throw error;
    const { path: file = path } = error as { path?: string };
    throw readError(file, error, "Make it readable, or move it out of the directory.");
  }
  const warning = changes.describe(path);
  if (warning) printWarnings([warning]);
  return { file: archive, MediaType: ARCHIVE_MEDIA_TYPE };
}
