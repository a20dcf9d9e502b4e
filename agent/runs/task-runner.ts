import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { formatDuration } from "../../core/model/duration.ts";
import { messageOf } from "../../core/model/errors.ts";
import type { InputTraffic, Outcome, RunOutput } from "../../core/model/execution.ts";
import { blameFor, type Failure, failure, failureOf, RunError } from "../../core/model/failure.ts";
import { isEndless } from "../../core/model/job.ts";
import { allowsExitCode, diskBytesMax, runMsMax, type Task } from "../../core/model/task.ts";
import { Alarm } from "../../core/platform/clock.ts";
import { unlessMissing } from "../../core/platform/files.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { type Assignment, shareIn, taskOf } from "../../core/protocol/messages.ts";
import type { Engines, Exit } from "../engines/engine.ts";
import type { BlobClient, BlobFile } from "../link/blob-client.ts";
import type { Publishers } from "../publishers/publisher.ts";
import type { Sources } from "../sources/source.ts";
import { environmentOf, type NodeFacts } from "./environment.ts";
import { LogShipper } from "./log-shipper.ts";
import { type ResultDirectory, type Staging, stageTask } from "./mounts.ts";
import {
  type ResultContent,
  sealFile,
  writeResultArchive,
  writeResultTree,
} from "./result-files.ts";
import { NO_OUTPUT, RunLog } from "./run-log.ts";
import { removeTree, Workspace } from "./workspace.ts";

export interface TaskRunnerOptions extends Platform {
  node: NodeFacts;
  workDirectory: string;
  engines: Engines;
  sources: Sources;
  publishers: Publishers;
  blobs: BlobClient;
}

/** A run that has ended. Its files are on disk, so delivering it never means running it again. */
export interface Sealed {
  outcome: Outcome & { output: RunOutput };
  endedAtMs: number;
  publishes: boolean;
  /** By paths within the workspace, so that the data directory can be moved. */
  log?: BlobFile;
  archive?: BlobFile;
  tree?: string;
}

export interface RunOptions {
  signal: AbortSignal;
  /** Ends only the packing of results, which a shutdown lets finish so that the task need not run again. */
  packing?: AbortSignal;
  onSetback?(error: unknown): void;
  /** Its inputs are there after all. */
  onRecovery?(): void;
}

export const ARCHIVE_NAME = "result.tar.gz";
const TREE_NAME = "result";

/** Runs one task once: inputs, engine, logs, results. */
export class TaskRunner {
  readonly #options: TaskRunnerOptions;
  /** The executions that have a directory. */
  readonly #onDisk = new Set<string>();

  constructor(options: TaskRunnerOptions) {
    this.#options = options;
  }

  /** Never throws: whatever goes wrong is the outcome's failure. */
  async run(assignment: Assignment, run: number, options: RunOptions): Promise<Sealed> {
    const { execution } = assignment;
    const { signal, packing = signal } = options;
    let hadSetback = false;
    const onSetback = (error: unknown): void => {
      hadSetback = true;
      options.onSetback?.(error);
    };
    const { node, sources, blobs, clock } = this.#options;
    const task = taskOf(assignment);
    const workspace = new Workspace(this.#directoryOf(execution.executionId));
    const log = new RunLog(workspace);
    workspace.hold(log);

    const traffic: InputTraffic = { fetchedBytes: 0, localBytes: 0, stagingMs: 0 };
    let results: ResultDirectory[] | undefined;
    let ending: { exitCode?: number; failure?: Failure };
    try {
      const context = {
        execution,
        share: shareIn(assignment),
        workspace,
        blobs,
        traffic,
        signal,
        onSetback,
      };
      const startMs = clock.monotonicMs();
      const staging = await stageTask(task, sources, node.info.capacity.Disk, context).finally(
        () => {
          traffic.stagingMs = Math.round(clock.monotonicMs() - startMs);
        },
      );
      results = staging.results;
      if (hadSetback) options.onRecovery?.();
      ending = judge(task, await this.#execute({ assignment, run, staging, log, signal }));
    } catch (error) {
      ending = { failure: failureOf(signal.aborted ? signal.reason : error) };
    }

    const sealed: Sealed = {
      outcome: { output: NO_OUTPUT, inputs: traffic, failure: ending.failure },
      endedAtMs: clock.wallMs(),
      publishes: results !== undefined && (!ending.failure || blameFor(ending.failure) === "task"),
    };
    try {
      const { output, path: logPath } = log.finish();
      sealed.outcome.output = { ...output, exitCode: ending.exitCode };
      sealed.log = logPath === undefined ? undefined : await sealFile(logPath);
      if (sealed.publishes) {
        const content = {
          output: sealed.outcome.output,
          logPath,
          directories: results ?? [],
          bytesMax: diskBytesMax(task),
        };
        Object.assign(sealed, await this.#sealResult(task, workspace, content, packing));
      }
    } catch (error) {
      sealed.outcome.failure ??= failureOf(error);
      sealed.publishes = false;
    }
    await workspace.release();
    if (workspace.exists) this.#onDisk.add(execution.executionId);
    return sealed;
  }

  async cleanUp(executionId: string): Promise<void> {
    if (!this.#onDisk.delete(executionId)) return;
    await removeTree(this.#directoryOf(executionId)).catch((error: unknown) => {
      this.#options.logger.warn(
        { executionId, error: messageOf(error) },
        "Could not remove a workspace",
      );
    });
  }

  /** Removes what an earlier process left behind. */
  async cleanUpAllBut(kept: readonly string[]): Promise<void> {
    for (const name of (await unlessMissing(readdir(this.#options.workDirectory))) ?? []) {
      this.#onDisk.add(name);
      if (!kept.includes(name)) await this.cleanUp(name);
    }
  }

  #directoryOf(executionId: string): string {
    return join(this.#options.workDirectory, executionId);
  }

  async #sealResult(
    task: Task,
    workspace: Workspace,
    content: ResultContent,
    signal: AbortSignal,
  ): Promise<Pick<Sealed, "archive" | "tree">> {
    const { Type, Params } = task.Publisher;
    const form = this.#options.publishers[Type]?.formFor(Params, task);
    if (form === "archive")
      return { archive: await writeResultArchive(workspace.pathOf(ARCHIVE_NAME), content, signal) };
    if (form === undefined) return {};
    await writeResultTree(workspace.pathOf(TREE_NAME), content, signal);
    return { tree: TREE_NAME };
  }

  async #execute({ assignment, run, staging, log, signal }: Execute): Promise<Exit> {
    const { engines, blobs, clock } = this.#options;
    const task = taskOf(assignment);
    const engine = engines[task.Engine.Type];
    if (!engine) throw new Error(`this node has no engine ${task.Engine.Type}`);
    signal.throwIfAborted();

    const killer = new AbortController();
    const onStop = (): void => killer.abort(signal.reason);
    signal.addEventListener("abort", onStop);
    const timeout = new Alarm(clock);
    if (!isEndless(assignment.spec))
      timeout.set(runMsMax(task), () => killer.abort(timeoutOf(task)));
    const shipper = new LogShipper(
      log,
      { ...assignment.execution, run, kind: "log" },
      blobs,
      clock,
    );
    try {
      const exit = await engine.run({
        ...staging,
        task,
        env: environmentOf(assignment, this.#options.node),
        signal: killer.signal,
        write(stream, bytes) {
          try {
            log.write(stream, bytes);
            shipper.notice();
          } catch (error) {
            killer.abort(error);
          }
        },
      });
      // Its last words may have been one too many.
      killer.signal.throwIfAborted();
      return exit;
    } finally {
      shipper.close();
      timeout.clear();
      signal.removeEventListener("abort", onStop);
    }
  }
}

interface Execute {
  assignment: Assignment;
  run: number;
  staging: Staging;
  log: RunLog;
  signal: AbortSignal;
}

function judge(task: Task, { code, likelyCause }: Exit): { exitCode: number; failure?: Failure } {
  if (allowsExitCode(task, code)) return { exitCode: code };
  const hint =
    "See its output with `dunlin job logs`. If that code is fine, list it in AllowedExitCodes.";
  return {
    exitCode: code,
    failure: likelyCause ?? failure("NonZeroExit", `The task exited with code ${code}`, hint),
  };
}

function timeoutOf(task: Task): RunError {
  return new RunError(
    "ExecutionTimeout",
    `The task was killed at its time limit of ${formatDuration(runMsMax(task))}`,
    "Raise Timeouts.ExecutionTimeout (for a quick run, its timeout).",
  );
}
