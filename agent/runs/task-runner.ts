import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import { type Failure, failureOf } from "../../core/base/failure.ts";
import type { InputTraffic } from "../../core/model/execution.ts";
import { graceMsOf } from "../../core/model/grace-period.ts";
import { isLongRunning, sendsStdout } from "../../core/model/job-spec.ts";
import { runMsMax, type Task } from "../../core/model/task/task.ts";
import { unlessMissing } from "../../core/platform/files.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { type Assignment, partitionIn, taskOf } from "../../core/protocol/messages.ts";
import type { Outbound } from "../../core/remote/outbound.ts";
import { removeTree, Workspace } from "../disk/workspace.ts";
import type { AddressPolicy } from "../egress/address-policy.ts";
import { Gate } from "../egress/gate.ts";
import type { Engine, EngineRun, Engines, RecoveredRun, RunRef } from "../engines/engine.ts";
import type { BlobClient } from "../link/blob-client.ts";
import { type Reporters, redactedFailure, redacting } from "../secrets/redact.ts";
import type { ResolvedSecrets, Vault } from "../secrets/vault.ts";
import { environmentOf } from "./environment.ts";
import { type Ending, execute } from "./execute.ts";
import { type FinalizeOptions, type FinishedRun, finalizeRun } from "./finalize-run.ts";
import { LogShipper } from "./log-shipper.ts";
import { MountGuard } from "./mount-guard.ts";
import type { Staging } from "./mounts.ts";
import { RotatingLog } from "./rotating-log.ts";
import type { RunLog } from "./run-log.ts";
import {
  type StagingOptions,
  type StagingReporters,
  stagedEarlier,
  stageRun,
} from "./stage-run.ts";
import type { TaskStart } from "./task-start.ts";
import type { TriggerHost, TriggerWrapper } from "./trigger-host.ts";
import { WholeLog } from "./whole-log.ts";

export interface TaskRunnerOptions extends Platform, StagingOptions, FinalizeOptions {
  workDirectory: string;
  engines: Engines;
  addresses: AddressPolicy;
  outbound?: Outbound;
  blobs: BlobClient;
  vault?: Vault;
  triggers?: TriggerWrapper;
}

export interface RunOptions extends StagingReporters {
  signal: AbortSignal;
  /** Cancels the packing of results. A shutdown lets that finish, so the task need not run again. */
  packing?: AbortSignal;
  /** Called when the inputs are staged, just before the engine starts the main task. */
  onStart?(): void;
  /** Called when the main task has ended, if the job has other tasks too. */
  onEnd?(): void;
  triggerHost?: TriggerHost;
  announce?: EngineRun["announce"];
}

/** What a run or a prefetch has gathered so far. After a failure, it holds what is known. */
interface RunScope {
  workspace: Workspace;
  traffic: InputTraffic;
  /** These redact the secrets. */
  reporters: Reporters;
  secrets: string[];
  staging: Staging | undefined;
}

/** Runs an execution once: inputs, engines, logs, results. */
export class TaskRunner {
  readonly #options: TaskRunnerOptions;
  /** The executions that have a directory. */
  readonly #onDisk = new Set<string>();
  readonly #survivors = new Map<string, RecoveredRun>();
  readonly #mountGuard = new MountGuard();

  constructor(options: TaskRunnerOptions) {
    this.#options = options;
  }

  /**
   * At start-up, has the engines adopt the interrupted runs whose tasks are still running. Removes
   * all other workspaces that an earlier process left, except those of the `kept` executions.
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

  /** Whether `run` will adopt the execution's surviving task, rather than start one. */
  adopts(executionId: string): boolean {
    return this.#survivors.has(executionId);
  }

  /** Never throws: whatever goes wrong is the outcome's failure. */
  async run(given: Assignment, run: number, options: RunOptions): Promise<FinishedRun> {
    const { execution, spec } = given;
    const { executionId } = execution;
    const { signal, packing = signal, announce = ignore, triggerHost } = options;
    const { addresses, blobs, clock, triggers, meter, outbound } = this.#options;
    const scope = this.#openScope(executionId, options);
    const { workspace } = scope;
    const { notify } = scope.reporters;
    const log = logFor(given, workspace, this.adopts(executionId));
    workspace.hold(log);
    const gate = new Gate(taskOf(given).Network, addresses, notify, meter?.add, outbound);
    if (meter) workspace.hold(meter.follow(() => gate.countOpenSockets()));

    let ending: Ending;
    try {
      const { withSecrets, engine, staging } = await this.#stage(given, scope, options);
      const { assignment, secrets } = withSecrets;
      const ranMs = this.#survivors.get(executionId)?.ranMs ?? 0;
      const upload = { run, kind: "log", ...execution } as const;
      const shipper = new LogShipper(log, upload, blobs, clock, meter?.hasBudget ?? false);
      const whole: TaskStart = {
        assignment,
        id: executionId,
        trigger:
          spec.Trigger &&
          triggerHost &&
          triggers?.wrap(engine, withSecrets, spec.Trigger, triggerHost),
        staging,
        workspace,
        gate,
        timeLeftMs: isLongRunning(spec) ? undefined : runMsMax(taskOf(assignment)) - ranMs,
        isAdoptable: true,
        signal,
        notify,
        announce,
        log(type, bytes, options) {
          log.write(type, bytes, options);
          shipper.notice();
        },
        onStart: options.onStart,
        onEnd: options.onEnd,
      };
      const startTask = (start: TaskStart): Promise<Ending> =>
        this.#startTask(start, { run, secrets, rotation: log.rotation });
      const running = staging.others
        ? import("./run-task-group.ts").then(({ runTaskGroup }) =>
            runTaskGroup(whole, clock, startTask),
          )
        : startTask(whole);
      ending = await running.finally(() => shipper.close());
    } catch (error) {
      ending = { failure: failureOf(signal.aborted ? signal.reason : error) };
    }
    this.#survivors.delete(executionId);
    const ended = { ending, log, receipt: gate.receipt, ...scope };
    const finished = await finalizeRun(given, ended, this.#options, packing);
    await this.#closeScope(executionId, scope);
    return finished;
  }

  /** Fetches all that a service reads, so that it can start at once. Returns any failure. */
  async prefetch(assignment: Assignment, options: RunOptions): Promise<Failure | undefined> {
    const { executionId } = assignment.execution;
    const scope = this.#openScope(executionId, options);
    try {
      await this.#stage(assignment, scope, options);
      return undefined;
    } catch (error) {
      options.signal.throwIfAborted();
      return redactedFailure(failureOf(error), scope.secrets);
    } finally {
      await this.#closeScope(executionId, scope);
      await this.#removeWorkspace(executionId);
    }
  }

  /** Removes the files of an execution that is over. */
  async cleanUp(executionId: string): Promise<void> {
    await this.#removeWorkspace(executionId);
    await this.#options.retained?.release(executionId);
  }

  stopsGracefully({ Engine }: Task): boolean {
    return this.#options.engines[Engine.Type]?.stopsGracefully === true;
  }

  /** Runs one task, which is staged already, on its engine. */
  async #startTask(
    start: TaskStart,
    { run, secrets, rotation }: { run: number; secrets: string[] } & Pick<EngineRun, "rotation">,
  ): Promise<Ending> {
    const { node, clock } = this.#options;
    const { assignment, staging, workspace, gate, notify, announce } = start;
    const task = taskOf(assignment);
    const engine = start.trigger ?? this.#engineFor(task);
    workspace.hold(await this.#mountGuard.enter(staging.mounts));
    start.onStart?.();
    return execute({ task, clock, secrets, ...start }, (signal, write) =>
      engine.run({
        executionId: start.id,
        ...staging,
        ...start.outputs,
        number: run,
        job: { id: assignment.execution.jobId, graceMs: graceMsOf(assignment.spec) },
        staysUp: task.Lifecycle
          ? task.Lifecycle === "sidecar"
          : isLongRunning(assignment.spec) && !assignment.spec.Trigger && !assignment.firing,
        secrets,
        task,
        env: { ...environmentOf(assignment, node), ...start.env },
        // An adopted task has nothing staged, but a task with a standard input is never adopted.
        stdin: task.Stdin && staging.stagedAt(task.Stdin.Source),
        workspace,
        gate,
        notify,
        announce,
        withMountsLocked: (mount) => this.#mountGuard.whileHeld(staging.mounts, mount),
        rotation,
        signal,
        write,
      }),
    );
  }

  #engineFor({ Engine: { Type } }: Task): Engine {
    const engine = this.#options.engines[Type];
    if (!engine) throw new Error(`this node has no engine ${Type}`);
    return engine;
  }

  #openScope(executionId: string, options: RunOptions): RunScope {
    const scope: RunScope = {
      workspace: new Workspace(this.#directoryOf(executionId)),
      traffic: { fetchedBytes: 0, localBytes: 0, stagingMs: 0 },
      reporters: redacting(options, () => scope.secrets),
      secrets: [],
      staging: undefined,
    };
    return scope;
  }

  async #closeScope(executionId: string, { workspace }: RunScope): Promise<void> {
    await workspace.release();
    if (workspace.exists) this.#onDisk.add(executionId);
  }

  /** Resolves the task's secrets and fetches its inputs, and adds both to the scope. */
  async #stage(
    given: Assignment,
    scope: RunScope,
    options: RunOptions,
  ): Promise<{ withSecrets: ResolvedSecrets; engine: Engine; staging: Staging }> {
    const { vault, blobs } = this.#options;
    const { signal, onRecovery, onImage } = options;
    const isAdopted = this.adopts(given.execution.executionId);
    // An adopted task has the values that it started with, so its log must hide those.
    const refreshes = !given.firing && !isAdopted;
    const resolved = await vault?.resolveSecrets(given, signal, { refreshes });
    const withSecrets = resolved ?? { assignment: given, secrets: [] };
    const { assignment } = withSecrets;
    scope.secrets = withSecrets.secrets;
    const engine = this.#engineFor(taskOf(assignment));
    const context = {
      execution: given.firing?.parent ?? given.execution,
      partition: partitionIn(assignment),
      workspace: scope.workspace,
      traffic: scope.traffic,
      blobs,
      signal,
    };
    scope.staging = await (isAdopted
      ? stagedEarlier(context)
      : stageRun(assignment, this.#options, { onRecovery, onImage, ...scope.reporters }, context));
    return { withSecrets, engine, staging: scope.staging };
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

  #directoryOf(executionId: string): string {
    return join(this.#options.workDirectory, executionId);
  }
}

function logFor(assignment: Assignment, workspace: Workspace, isAdopted: boolean): RunLog {
  const { spec, firing, execution } = assignment;
  if (firing || !isLongRunning(spec)) return new WholeLog(workspace);
  // Stdout that waits to be published must not be trimmed for the job's later runs.
  const publishesStdout = !spec.Trigger && sendsStdout(taskOf(assignment).Publisher);
  const group = publishesStdout ? execution.executionId : execution.jobId;
  return new RotatingLog(workspace, { group, isAdopted });
}

function ignore(): void {}
