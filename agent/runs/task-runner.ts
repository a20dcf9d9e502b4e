import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import { type Failure, failureOf } from "../../core/base/failure.ts";
import type { InputTraffic } from "../../core/model/execution.ts";
import { isLongRunning } from "../../core/model/job-spec.ts";
import type { Task } from "../../core/model/task/task.ts";
import { unlessMissing } from "../../core/platform/files.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { type Assignment, partitionIn, taskOf } from "../../core/protocol/messages.ts";
import type { Outbound } from "../../core/remote/outbound.ts";
import { removeTree, Workspace } from "../disk/workspace.ts";
import type { AddressPolicy } from "../egress/address-policy.ts";
import { Gate } from "../egress/gate.ts";
import type { Engine, EngineRun, Engines, RunRef, Survivor } from "../engines/engine.ts";
import type { BlobClient } from "../link/blob-client.ts";
import { redactedFailure, redacting } from "../secrets/redact.ts";
import type { ResolvedSecrets, Vault } from "../secrets/vault.ts";
import type { TriggerArming, TriggerHost } from "./arming.ts";
import { environmentOf } from "./environment.ts";
import { type Ending, execute } from "./execute.ts";
import { type FinalizeOptions, type FinishedRun, finalizeRun } from "./finalize-run.ts";
import { MountGuard } from "./mount-guard.ts";
import type { Staging } from "./mounts.ts";
import { RotatingLog } from "./rotating-log.ts";
import type { RunLog } from "./run-log.ts";
import {
  type RunStagingContext,
  type StagingOptions,
  type StagingReporters,
  stagedEarlier,
  stageRun,
} from "./stage-run.ts";
import { WholeLog } from "./whole-log.ts";

export interface TaskRunnerOptions extends Platform, StagingOptions, FinalizeOptions {
  workDirectory: string;
  engines: Engines;
  addresses: AddressPolicy;
  outbound?: Outbound;
  blobs: BlobClient;
  vault?: Vault;
  triggers?: TriggerArming;
}

export interface RunOptions extends StagingReporters {
  signal: AbortSignal;
  /** Ends only the packing of results, which a shutdown lets finish so that the task need not run again. */
  packing?: AbortSignal;
  /** Its inputs are there, and its engine is about to start it. */
  onStart?(): void;
  triggerHost?: TriggerHost;
  announce?: EngineRun["announce"];
}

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
  async run(given: Assignment, run: number, options: RunOptions): Promise<FinishedRun> {
    const { execution, spec } = given;
    const { executionId } = execution;
    const { signal, packing = signal, announce = ignore } = options;
    let secrets: string[] = [];
    const reporters = redacting(options, () => secrets);
    const { notify } = reporters;
    const { node, addresses, blobs, clock, triggers, meter, outbound } = this.#options;
    const workspace = new Workspace(this.#directoryOf(executionId));
    const log = logFor(given, workspace, this.adopts(executionId));
    workspace.hold(log);
    const gate = new Gate(taskOf(given).Network, addresses, notify, meter?.add, outbound);
    if (meter) workspace.hold(meter.follow(() => gate.countOpenSockets()));

    const traffic: InputTraffic = { fetchedBytes: 0, localBytes: 0, stagingMs: 0 };
    let staging: Staging | undefined;
    let ending: Ending;
    try {
      const withSecrets = await this.#resolveSecrets(given, signal);
      const { assignment } = withSecrets;
      const task = taskOf(assignment);
      secrets = withSecrets.secrets;
      const engine = this.#engineFor(task);
      const context = {
        execution: given.firing?.parent ?? execution,
        share: partitionIn(assignment),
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
        spec.Trigger &&
        triggerHost &&
        triggers?.arm(engine, withSecrets, spec.Trigger, triggerHost);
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
    const ended = { ending, staging, workspace, log, traffic, receipt: gate.receipt, secrets };
    const finished = await finalizeRun(given, ended, this.#options, packing);
    await workspace.release();
    if (workspace.exists) this.#onDisk.add(execution.executionId);
    return finished;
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
        share: partitionIn(assignment),
        workspace,
        blobs: this.#options.blobs,
        traffic,
        signal: options.signal,
      };
      const withSecrets = await this.#resolveSecrets(assignment, options.signal);
      secrets = withSecrets.secrets;
      await this.#stage(withSecrets.assignment, this.#engineFor(taskOf(assignment)), context, {
        ...options,
        ...redacting(options, () => secrets),
        onRecovery: undefined,
      });
      return undefined;
    } catch (error) {
      options.signal.throwIfAborted();
      return redactedFailure(failureOf(error), secrets);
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

  async #resolveSecrets(assignment: Assignment, signal: AbortSignal): Promise<ResolvedSecrets> {
    // One that is taken over has the values that it started with, and those are what its log must hide.
    const refreshes = !assignment.firing && !this.adopts(assignment.execution.executionId);
    return (
      (await this.#options.vault?.resolveSecrets(assignment, signal, { refreshes })) ?? {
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

  #stage(
    assignment: Assignment,
    engine: Engine,
    context: RunStagingContext,
    reporters: StagingReporters,
  ): Promise<Staging> {
    return this.adopts(assignment.execution.executionId)
      ? stagedEarlier(context)
      : stageRun(assignment, engine, { ...this.#options, ...reporters }, context);
  }
}

function logFor(assignment: Assignment, workspace: Workspace, isTakenOver: boolean): RunLog {
  const { spec, firing, execution } = assignment;
  if (firing || !isLongRunning(spec)) return new WholeLog(workspace);
  // Stdout that waits to be published over MQTT must not be trimmed for the job's later runs.
  const publishesStdout = !spec.Trigger && taskOf(assignment).Publisher.Type === "mqtt";
  const group = publishesStdout ? execution.executionId : execution.jobId;
  return new RotatingLog(workspace, { group, isTakenOver });
}

function ignore(): void {}
