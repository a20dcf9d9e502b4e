import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/model/errors.ts";
import type { InputTraffic, Outcome, RunOutput } from "../../core/model/execution.ts";
import { blameFor, failureOf } from "../../core/model/failure.ts";
import { diskBytesMax, type Task } from "../../core/model/task.ts";
import { readJsonFile, unlessMissing } from "../../core/platform/files.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { type Assignment, shareIn, taskOf } from "../../core/protocol/messages.ts";
import type { AddressPolicy } from "../egress/address-policy.ts";
import { Gate } from "../egress/gate.ts";
import type { Engine, EngineRun, Engines, RunRef, Survivor } from "../engines/engine.ts";
import type { BlobClient, BlobFile } from "../link/blob-client.ts";
import type { Publishers } from "../publishers/publisher.ts";
import type { Sources, StagingContext } from "../sources/source.ts";
import { environmentOf, type NodeFacts } from "./environment.ts";
import { type Ending, execute } from "./execute.ts";
import { MountGuard } from "./mount-guard.ts";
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
  addresses: AddressPolicy;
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
  notify?: EngineRun["notify"];
  announce?: EngineRun["announce"];
}

export const ARCHIVE_NAME = "result.tar.gz";
const TREE_NAME = "result";
const STAGING_NAME = "staging.json";

/** Runs one task once: inputs, engine, logs, results. */
export class TaskRunner {
  readonly #options: TaskRunnerOptions;
  /** The executions that have a directory. */
  readonly #onDisk = new Set<string>();
  readonly #survivors = new Map<string, Survivor>();
  readonly #mountGuard = new MountGuard();

  constructor(options: TaskRunnerOptions) {
    this.#options = options;
  }

  /**
   * At start-up. Has the engines take over those of the interrupted runs that went on meanwhile, and
   * removes whatever else an earlier process left, but for the executions that are `kept`.
   */
  async recover(interrupted: RunRef[], kept: readonly string[]): Promise<void> {
    const { engines, workDirectory, logger } = this.#options;
    for (const engine of Object.values(engines)) {
      const survivors = await engine.recover?.(interrupted).catch((error: unknown) => {
        logger.warn({ error: messageOf(error) }, "Could not look for tasks that are still running");
      });
      for (const survivor of survivors ?? []) this.#survivors.set(survivor.executionId, survivor);
    }
    for (const name of (await unlessMissing(readdir(workDirectory))) ?? []) {
      this.#onDisk.add(name);
      if (!kept.includes(name) && !this.adopts(name)) await this.cleanUp(name);
    }
  }

  /** Whether `run` will go on with the execution's interrupted run, rather than start one. */
  adopts(executionId: string): boolean {
    return this.#survivors.has(executionId);
  }

  /** Never throws: whatever goes wrong is the outcome's failure. */
  async run(assignment: Assignment, run: number, options: RunOptions): Promise<Sealed> {
    const { execution } = assignment;
    const { executionId } = execution;
    const { signal, packing = signal, notify = ignore, announce = ignore } = options;
    const { node, engines, addresses, blobs, clock } = this.#options;
    const task = taskOf(assignment);
    const workspace = new Workspace(this.#directoryOf(executionId));
    const log = new RunLog(workspace);
    workspace.hold(log);
    const gate = new Gate(task.Network, addresses, notify);

    const traffic: InputTraffic = { fetchedBytes: 0, localBytes: 0, stagingMs: 0 };
    let results: ResultDirectory[] | undefined;
    let ending: Ending;
    try {
      const engine = engines[task.Engine.Type];
      if (!engine) throw new Error(`this node has no engine ${task.Engine.Type}`);
      const context = {
        execution,
        share: shareIn(assignment),
        workspace,
        blobs,
        traffic,
        signal,
      };
      const staging = await this.#stage(assignment, engine, context, options);
      results = staging.results;
      workspace.hold(await this.#mountGuard.enter(staging.mounts));
      const whileMountsHold: EngineRun["whileMountsHold"] = (mount) =>
        this.#mountGuard.whileHeld(staging.mounts, mount);
      const env = environmentOf(assignment, node);
      ending = await execute(
        engine,
        {
          ...staging,
          executionId,
          number: run,
          task,
          env,
          workspace,
          gate,
          notify,
          announce,
          whileMountsHold,
          signal,
        },
        { assignment, log, blobs, clock, ranMs: this.#survivors.get(executionId)?.ranMs ?? 0 },
      );
    } catch (error) {
      ending = { failure: failureOf(signal.aborted ? signal.reason : error) };
    }
    this.#survivors.delete(executionId);

    const sealed: Sealed = {
      outcome: {
        output: NO_OUTPUT,
        inputs: traffic,
        receipt: gate.receipt,
        failure: ending.failure,
      },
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

  /** Stages the task, or for one that is taken over, reads what an earlier process staged. */
  async #stage(
    assignment: Assignment,
    engine: Engine,
    context: Omit<StagingContext, "charge" | "expect" | "onSetback">,
    options: RunOptions,
  ): Promise<Staging> {
    const { node, sources, clock } = this.#options;
    const { workspace, traffic } = context;
    const task = taskOf(assignment);
    if (this.adopts(assignment.execution.executionId)) {
      const noted = await readJsonFile<Staging & { traffic: InputTraffic }>(
        workspace.pathOf(STAGING_NAME),
      );
      Object.assign(traffic, noted?.traffic);
      return { mounts: [], results: [], ...noted, stagedAt: notStaged };
    }
    const startMs = clock.monotonicMs();
    let hadSetback = false;
    const onSetback = (error: unknown): void => {
      hadSetback = true;
      options.onSetback?.(error);
    };
    let staging: Staging;
    try {
      staging = await stageTask(task, sources, node.info.capacity.Disk, { ...context, onSetback });
      await engine.prepare?.(task, { ...context, onSetback, notify: options.notify ?? ignore });
    } finally {
      traffic.stagingMs = Math.round(clock.monotonicMs() - startMs);
    }
    context.signal.throwIfAborted();
    if (hadSetback) options.onRecovery?.();
    // Not synced: no task outlasts a power cut.
    if (engine.recover)
      await writeFile(workspace.pathOf(STAGING_NAME), JSON.stringify({ ...staging, traffic }));
    return staging;
  }
}

function ignore(): void {}

function notStaged(): never {
  throw new Error("a task that is taken over has no sources to read");
}
