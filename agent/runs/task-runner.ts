import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { formatDuration } from "../../core/model/duration.ts";
import { messageOf } from "../../core/model/errors.ts";
import type { InputTraffic, Outcome, RunOutput } from "../../core/model/execution.ts";
import { blameFor, type Failure, failureOf, isDiskFull } from "../../core/model/failure.ts";
import { isEndless } from "../../core/model/job-spec.ts";
import { deletesInputs, diskBytesMax, type Task } from "../../core/model/task.ts";
import { readJsonFile, unlessMissing } from "../../core/platform/files.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { type Assignment, shareIn, taskOf } from "../../core/protocol/messages.ts";
import type { Outbound } from "../../core/remote/outbound.ts";
import type { DiskKeeper } from "../disk/disk-keeper.ts";
import { removeTree, Workspace } from "../disk/workspace.ts";
import type { AddressPolicy } from "../egress/address-policy.ts";
import { Gate } from "../egress/gate.ts";
import type { Engine, EngineRun, Engines, RunRef, Survivor } from "../engines/engine.ts";
import type { BlobClient, BlobFile } from "../link/blob-client.ts";
import type { Meter } from "../link/meter.ts";
import type { Publishers } from "../publishers/publisher.ts";
import {
  concealedFailure,
  concealedReceipt,
  concealing,
  type Reporters,
} from "../secrets/conceal.ts";
import type { Revealed, Vault } from "../secrets/vault.ts";
import type { Sources, StagingContext } from "../sources/source.ts";
import type { TriggerArming, TriggerHost } from "./arming.ts";
import { environmentOf, type NodeFacts } from "./environment.ts";
import { type Ending, execute } from "./execute.ts";
import { MountGuard } from "./mount-guard.ts";
import { type Staging, stageTask } from "./mounts.ts";
import {
  type ResultContent,
  sealFile,
  writeResultArchive,
  writeResultTree,
} from "./result-files.ts";
import type { RetainedInputs } from "./retained-inputs.ts";
import { LOG_NAME, RunLog } from "./run-log.ts";
import { findSpentInputs, type SpentInput } from "./spent-inputs.ts";

export interface TaskRunnerOptions extends Platform {
  node: NodeFacts;
  workDirectory: string;
  engines: Engines;
  sources: Sources;
  publishers: Publishers;
  addresses: AddressPolicy;
  outbound?: Outbound;
  blobs: BlobClient;
  disk?: DiskKeeper;
  retained?: RetainedInputs;
  vault?: Vault;
  triggers?: TriggerArming;
  meter?: Meter;
  /** The time of day, corrected if the clock is known to be wrong. */
  likelyMs?(): number;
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
  /** To delete once the result is stored. */
  spent?: SpentInput[];
}

export interface RunOptions extends Partial<Reporters> {
  signal: AbortSignal;
  /** Ends only the packing of results, which a shutdown lets finish so that the task need not run again. */
  packing?: AbortSignal;
  /** Its inputs are there after all. */
  onRecovery?(): void;
  /** Its inputs are there, and its engine is about to start it. */
  onStart?(): void;
  triggerHost?: TriggerHost;
  announce?: EngineRun["announce"];
}

export const ARCHIVE_NAME = "result.tar.gz";
const SLOW_STAGING_MS = 60_000;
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
      if (!kept.includes(name) && !this.adopts(name)) await this.#removeWorkspace(name);
    }
  }

  /** Whether `run` will go on with the execution's interrupted run, rather than start one. */
  adopts(executionId: string): boolean {
    return this.#survivors.has(executionId);
  }

  /** Never throws: whatever goes wrong is the outcome's failure. */
  async run(given: Assignment, run: number, options: RunOptions): Promise<Sealed> {
    const { execution, spec } = given;
    const { executionId } = execution;
    const { signal, packing = signal, announce = ignore } = options;
    let secrets: string[] = [];
    const reporters = concealing(options, () => secrets);
    const { notify } = reporters;
    const { node, addresses, blobs, clock, triggers, meter, outbound } = this.#options;
    const workspace = new Workspace(this.#directoryOf(executionId));
    const log = new RunLog(workspace);
    workspace.hold(log);
    const gate = new Gate(taskOf(given).Network, addresses, notify, meter?.add, outbound);
    if (meter) workspace.hold(meter.follow(() => gate.countOpenSockets()));

    const traffic: InputTraffic = { fetchedBytes: 0, localBytes: 0, stagingMs: 0 };
    let staging: Staging | undefined;
    let ending: Ending;
    try {
      const revealed = await this.#reveal(given, signal);
      const { assignment } = revealed;
      const task = taskOf(assignment);
      secrets = revealed.secrets;
      const engine = this.#engineFor(task);
      const context = {
        execution: given.firing?.parent ?? execution,
        share: shareIn(assignment),
        workspace,
        blobs,
        traffic,
        signal,
      };
      staging = await this.#stage(assignment, engine, context, { ...options, ...reporters });
      const { mounts } = staging;
      workspace.hold(await this.#mountGuard.enter(mounts));
      const whileMountsHold: EngineRun["whileMountsHold"] = (mount) =>
        this.#mountGuard.whileHeld(mounts, mount);
      const env = environmentOf(assignment, node);
      options.onStart?.();
      const { triggerHost } = options;
      const armed =
        spec.Trigger && triggerHost && triggers?.arm(engine, revealed, spec.Trigger, triggerHost);
      ending = await execute(
        armed ?? engine,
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
        {
          assignment,
          log,
          blobs,
          clock,
          secrets,
          isMetered: meter?.hasBudget ?? false,
          ranMs: this.#survivors.get(executionId)?.ranMs ?? 0,
        },
      );
    } catch (error) {
      ending = { failure: failureOf(signal.aborted ? signal.reason : error) };
    }
    this.#survivors.delete(executionId);
    const task = taskOf(given);
    const { receipt } = gate;

    const sealed: Sealed = {
      outcome: {
        output: { ...log.finish(), exitCode: ending.exitCode },
        inputs: traffic,
        receipt: receipt && concealedReceipt(receipt, secrets),
        failure: ending.failure && concealedFailure(ending.failure, secrets),
      },
      endedAtMs: this.#options.likelyMs?.() ?? clock.wallMs(),
      publishes:
        staging !== undefined &&
        !spec.Trigger &&
        (!ending.failure || blameFor(ending.failure) === "task"),
    };
    if (ending.failure?.code === "DiskFull") await this.#giveSpaceBack(workspace);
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
        Object.assign(sealed, await this.#sealResult(task, workspace, content, packing));
      }
    } catch (error) {
      sealed.outcome.failure ??= concealedFailure(failureOf(error), secrets);
      sealed.publishes = false;
      if (isDiskFull(error)) await this.#giveSpaceBack(workspace);
    }
    await workspace.release();
    if (workspace.exists) this.#onDisk.add(execution.executionId);
    return sealed;
  }

  /** Fetches all that a service reads, so that it can start at once. Answers with what went wrong. */
  async prefetch(assignment: Assignment, options: RunOptions): Promise<Failure | undefined> {
    const { execution } = assignment;
    const workspace = new Workspace(this.#directoryOf(execution.executionId));
    let secrets: string[] = [];
    try {
      const traffic = { fetchedBytes: 0, localBytes: 0, stagingMs: 0 };
      const context = {
        execution,
        share: shareIn(assignment),
        workspace,
        blobs: this.#options.blobs,
        traffic,
        signal: options.signal,
      };
      const revealed = await this.#reveal(assignment, options.signal);
      secrets = revealed.secrets;
      await this.#stage(revealed.assignment, this.#engineFor(taskOf(assignment)), context, {
        ...options,
        ...concealing(options, () => secrets),
        onRecovery: undefined,
      });
      return undefined;
    } catch (error) {
      options.signal.throwIfAborted();
      return concealedFailure(failureOf(error), secrets);
    } finally {
      await workspace.release();
      if (workspace.exists) this.#onDisk.add(execution.executionId);
      await this.#removeWorkspace(execution.executionId);
    }
  }

  /** For an execution that is over. */
  async cleanUp(executionId: string): Promise<void> {
    await this.#removeWorkspace(executionId);
    await this.#options.retained?.release(executionId);
  }

  async #removeWorkspace(executionId: string): Promise<void> {
    if (!this.#onDisk.delete(executionId)) return;
    await removeTree(this.#directoryOf(executionId)).catch((error: unknown) => {
      this.#options.logger.warn(
        { executionId, error: messageOf(error) },
        "Could not remove a workspace",
      );
    });
  }

  /** At once: delivering the log may take as long as the link is down. */
  async #giveSpaceBack(workspace: Workspace): Promise<void> {
    // The cache first, or the next try would find no more room than this one did.
    await this.#options.disk?.tend();
    await workspace.clear(join(workspace.root, LOG_NAME));
  }

  async #reveal(assignment: Assignment, signal: AbortSignal): Promise<Revealed> {
    // One that is taken over has the values that it started with, and those are what its log must hide.
    const refreshes = !assignment.firing && !this.adopts(assignment.execution.executionId);
    return (
      (await this.#options.vault?.reveal(assignment, signal, { refreshes })) ?? {
        assignment,
        secrets: [],
      }
    );
  }

  windsDown({ Engine }: Task): boolean {
    return this.#options.engines[Engine.Type]?.windsDown === true;
  }

  #engineFor({ Engine: { Type } }: Task): Engine {
    const engine = this.#options.engines[Type];
    if (!engine) throw new Error(`this node has no engine ${Type}`);
    return engine;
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
    const retained =
      isEndless(assignment.spec) || assignment.firing ? this.#options.retained : undefined;
    const cancelWarning = clock.after(SLOW_STAGING_MS, () => {
      hadSetback = true;
      options.warn?.(
        `Still fetching its inputs or its image after ${formatDuration(SLOW_STAGING_MS)}`,
      );
    });
    let staging: Staging;
    try {
      staging = await stageTask(
        task,
        sources,
        node.info.capacity.Disk,
        { ...context, onSetback },
        retained,
      );
      const stagedBytes = traffic.fetchedBytes;
      await engine
        .prepare?.(task, { ...context, onSetback, notify: options.notify ?? ignore })
        // Docker pulls by itself, so the meter has not seen these.
        .finally(() => this.#options.meter?.add(traffic.fetchedBytes - stagedBytes));
    } finally {
      cancelWarning();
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
