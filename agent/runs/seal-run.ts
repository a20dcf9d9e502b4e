import { join } from "node:path";
import type { InputTraffic, Outcome, RunOutput } from "../../core/model/execution.ts";
import { blameFor, failureOf, isDiskFull } from "../../core/model/failure.ts";
import { deletesInputs, diskBytesMax, type Task } from "../../core/model/task.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { type Assignment, taskOf } from "../../core/protocol/messages.ts";
import type { DiskKeeper } from "../disk/disk-keeper.ts";
import type { Workspace } from "../disk/workspace.ts";
import type { BlobFile } from "../link/blob-client.ts";
import type { Publishers } from "../publishers/publisher.ts";
import { concealedFailure, concealedReceipt } from "../secrets/conceal.ts";
import type { Ending } from "./execute.ts";
import type { Staging } from "./mounts.ts";
import {
  type ResultContent,
  sealFile,
  writeResultArchive,
  writeResultTree,
} from "./result-files.ts";
import { LOG_NAME, type RunLog } from "./run-log.ts";
import { findSpentInputs, type SpentInput } from "./spent-inputs.ts";

/** A run that has ended. Its files are on disk, so delivering it never means running it again. */
export interface Sealed {
  outcome: Outcome & { output: RunOutput };
  endedAtMs: number;
  publishes: boolean;
  /** By paths within the workspace, so that the data directory can be moved. */
  log?: BlobFile;
  archive?: BlobFile;
  tree?: string;
  /** To delete once the result is stored. */
  spent?: SpentInput[];
  /** The task's spool has files that a further run should take at once. */
  hasNextPart?: boolean;
}

export const ARCHIVE_NAME = "result.tar.gz";
const TREE_NAME = "result";
export interface SealOptions {
  clock: Clock;
  publishers: Publishers;
  disk?: DiskKeeper;
  /** The time of day, corrected if the clock is known to be wrong. */
  likelyMs?(): number;
}

interface EndedRun {
  ending: Ending;
  /** Absent if it never got its inputs. */
  staging: Staging | undefined;
  workspace: Workspace;
  log: RunLog;
  traffic: InputTraffic;
  receipt: Outcome["receipt"];
  secrets: string[];
}

/** Puts a run's log and results on disk as they are to be delivered. A failure of that is the outcome's. */
export async function sealRun(
  assignment: Assignment,
  { ending, staging, workspace, log, traffic, receipt, secrets }: EndedRun,
  { clock, publishers, disk, likelyMs }: SealOptions,
  packing: AbortSignal,
): Promise<Sealed> {
  const task = taskOf(assignment);
  const sealed: Sealed = {
    outcome: {
      output: { ...log.finish(), exitCode: ending.exitCode },
      inputs: traffic,
      receipt: receipt && concealedReceipt(receipt, secrets),
      failure: ending.failure && concealedFailure(ending.failure, secrets),
    },
    endedAtMs: likelyMs?.() ?? clock.wallMs(),
    publishes:
      staging !== undefined &&
      !assignment.spec.Trigger &&
      (!ending.failure || blameFor(ending.failure) === "task"),
  };
  if (ending.failure?.code === "DiskFull") await giveSpaceBack(workspace, disk);
  try {
    const logPath = log.save();
    sealed.log = logPath === undefined ? undefined : await sealFile(logPath);
    if (staging && sealed.publishes) {
      if (!ending.failure && deletesInputs(task))
        sealed.spent = await findSpentInputs(task, staging.mounts, staging.results);
      const content = {
        output: sealed.outcome.output,
        logPath,
        directories: staging.results,
        bytesMax: diskBytesMax(task),
      };
      Object.assign(sealed, await sealResult(task, publishers, workspace, content, packing));
    }
  } catch (error) {
    sealed.outcome.failure ??= concealedFailure(failureOf(error), secrets);
    sealed.publishes = false;
    if (isDiskFull(error)) await giveSpaceBack(workspace, disk);
  }
  return sealed;
}

/** At once: delivering the log may take as long as the link is down. */
async function giveSpaceBack(workspace: Workspace, disk: DiskKeeper | undefined): Promise<void> {
  // The cache first, or the next try would find no more room than this one did.
  await disk?.tend();
  await workspace.clear(join(workspace.root, LOG_NAME));
}

async function sealResult(
  task: Task,
  publishers: Publishers,
  workspace: Workspace,
  content: ResultContent,
  signal: AbortSignal,
): Promise<Pick<Sealed, "archive" | "tree">> {
  const { Type, Params } = task.Publisher;
  const form = publishers[Type]?.formFor(Params, task);
  if (form === "archive")
    return { archive: await writeResultArchive(workspace.pathOf(ARCHIVE_NAME), content, signal) };
  if (form === undefined) return {};
  await writeResultTree(workspace.pathOf(TREE_NAME), content, signal);
  return { tree: TREE_NAME };
}
