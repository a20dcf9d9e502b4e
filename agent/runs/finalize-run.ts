import { blameFor, failureOf, isDiskFull } from "../../core/base/failure.ts";
import { TreeChanges } from "../../core/base/tree-changes.ts";
import type { InputTraffic, Outcome, RunOutput } from "../../core/model/execution.ts";
import { resultBytesMax } from "../../core/model/task/lifecycle.ts";
import { runMsMax, type Task } from "../../core/model/task/task.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { type Assignment, taskOf, tasksOf } from "../../core/protocol/messages.ts";
import type { DiskKeeper } from "../disk/disk-keeper.ts";
import { removeTree, type Workspace } from "../disk/workspace.ts";
import type { BlobFile } from "../link/blob-client.ts";
import type { Publishers } from "../publishers/publisher.ts";
import { redactedFailure, redactedReceipt } from "../secrets/redact.ts";
import { describeFilesLeft, joinSentences } from "../spool/files-left.ts";
import {
  findPublishedFiles,
  type PublishedFile,
  type SourceState,
  stateOf,
} from "../spool/published-files.ts";
import type { Spools, StagedSpool } from "../spool/spools.ts";
import { keepTaskWrites } from "../spool/task-writes.ts";
import type { Ending } from "./execute.ts";
import { readFinishedLog } from "./finished-log.ts";
import type { Staging } from "./mounts.ts";
import { type ResultContent, writeResultArchive, writeResultTree } from "./result-files.ts";
import type { FinishedLog, RunLog } from "./run-log.ts";

/** A run that has ended. Its files are on disk, so a failed upload never runs the task again. */
export interface FinishedRun {
  outcome: Outcome & { output: RunOutput };
  endedAtMs: number;
  publishes: boolean;
  /** These paths are relative to the workspace, so that the data directory can be moved. */
  log?: FinishedLog;
  archive?: BlobFile;
  tree?: string;
  /** The spool's files to delete once the result is stored. */
  spent?: PublishedFile[];
  spoolKey?: string;
  /** Whether the spool still has the files that the run was given. */
  sources?: SourceState;
  /** The task's spool has files that a further run should take at once. */
  hasNextPart?: boolean;
}

export const ARCHIVE_NAME = "result.tar.gz";
const TREE_NAME = "result";
export interface FinalizeOptions {
  clock: Clock;
  publishers: Publishers;
  disk?: DiskKeeper;
  spools?: Spools;
  /** The time of day, corrected if the clock is known to be wrong. */
  likelyMs?(): number;
}

interface EndedRun {
  ending: Ending & Pick<RunOutput, "tasks">;
  /** Absent if the run never got its inputs. */
  staging: Staging | undefined;
  workspace: Workspace;
  log: RunLog;
  traffic: InputTraffic;
  receipt: Outcome["receipt"];
  secrets: string[];
}

/** Writes a run's log and results to disk, ready to publish. An error becomes the run's failure. */
export async function finalizeRun(
  assignment: Assignment,
  { ending, staging, workspace, log, traffic, receipt, secrets }: EndedRun,
  { clock, publishers, disk, spools, likelyMs }: FinalizeOptions,
  packing: AbortSignal,
): Promise<FinishedRun> {
  const task = taskOf(assignment);
  const finished: FinishedRun = {
    outcome: {
      output: {
        exitCode: ending.exitCode,
        ...(await log.finish()),
        ...(ending.tasks && { tasks: ending.tasks }),
      },
      inputs: traffic,
      receipt: receipt && redactedReceipt(receipt, secrets),
      failure: ending.failure && redactedFailure(ending.failure, secrets),
    },
    endedAtMs: likelyMs?.() ?? clock.wallMs(),
    publishes:
      staging !== undefined &&
      !assignment.spec.Trigger &&
      (!ending.failure || blameFor(ending.failure) === "task"),
  };
  for (const { path, root } of staging?.spool?.directories ?? []) {
    await keepTaskWrites(path, root, staging?.spool?.part.files ?? []).catch((error: unknown) => {
      finished.outcome.failure ??= redactedFailure(failureOf(error), secrets);
    });
    // Removing the part's copies frees space for the archive. Leftovers go with the workspace.
    await removeTree(path).catch(() => {});
  }
  if (ending.failure?.code === "DiskFull") await freeDiskSpace(workspace, log, disk);
  const changes = new TreeChanges();
  try {
    finished.log = await log.finalize();
    if (staging && finished.publishes) {
      if (!finished.outcome.failure && staging.spool) {
        finished.spent = await findPublishedFiles(staging.spool.roots, staging.results);
        finished.sources = await stateOf(staging.spool.part.files);
      }
      const content = {
        output: finished.outcome.output,
        readLog: () =>
          readFinishedLog({
            output: finished.outcome.output,
            log: finished.log,
            workspace: workspace.root,
          }),
        directories: staging.results,
        bytesMax: resultBytesMax(tasksOf(assignment)),
        changes,
      };
      Object.assign(finished, await finalizeResult(task, publishers, workspace, content, packing));
    }
  } catch (error) {
    finished.outcome.failure ??= redactedFailure(failureOf(error), secrets);
    finished.publishes = false;
    if (isDiskFull(error)) await freeDiskSpace(workspace, log, disk);
  }
  finished.outcome.filesLeft = joinSentences(staging?.inputChanges, changes.describe("the result"));
  if (staging?.spool && spools) updateSpool(assignment, finished, staging.spool, spools);
  return finished;
}

/** Records the run's outcome in its spool, and adds warnings about files that no part takes. */
function updateSpool(
  assignment: Assignment,
  finished: FinishedRun,
  { key, part }: StagedSpool,
  spools: Spools,
): void {
  const { outcome, spent: consumed = [] } = finished;
  finished.spoolKey = key;
  finished.hasNextPart = outcome.failure
    ? spools.of(key).noteFailure(part, outcome.failure, runMsMax(taskOf(assignment)))
    : spools.of(key).noteSuccess(part, new Set(consumed.map(({ path }) => path)));
  // Only a daemon's trigger starts the next run by itself.
  const isUnfinished = part.hasMore && !assignment.firing;
  outcome.filesLeft = joinSentences(
    outcome.filesLeft,
    describeFilesLeft(part.left.filter(({ reason }) => !reason.isRoutine)),
    isUnfinished ? "Not all files fit in one run. The next run takes the next part." : undefined,
  );
}

/** Frees disk space at once, since uploading the log may take as long as the link is down. */
async function freeDiskSpace(
  workspace: Workspace,
  log: RunLog,
  disk: DiskKeeper | undefined,
): Promise<void> {
  // The cache is trimmed first, or the next attempt would find no more space than this one.
  await disk?.check();
  await workspace.clear(log.path);
}

async function finalizeResult(
  task: Task,
  publishers: Publishers,
  workspace: Workspace,
  content: ResultContent,
  signal: AbortSignal,
): Promise<Pick<FinishedRun, "archive" | "tree">> {
  const { Type, Params } = task.Publisher;
  const form = publishers[Type]?.formFor(Params, task);
  if (form === "archive")
    return { archive: await writeResultArchive(workspace.pathOf(ARCHIVE_NAME), content, signal) };
  if (form === undefined) return {};
  await writeResultTree(workspace.pathOf(TREE_NAME), content, signal);
  return { tree: TREE_NAME };
}
