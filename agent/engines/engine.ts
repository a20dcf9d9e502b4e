import { type Failure, RunError } from "../../core/base/failure.ts";
import type { Stream } from "../../core/base/frames.ts";
import { formatBytes, MiB } from "../../core/base/units.ts";
import type { Refusal } from "../../core/model/execution.ts";
import type { Endpoint } from "../../core/model/net/network.ts";
import type { UsedImage } from "../../core/model/task/image.ts";
import type { Spec, Task } from "../../core/model/task/task.ts";
import type { WasmSupport } from "../../core/model/wasm/features.ts";
import type { Assignment } from "../../core/protocol/messages.ts";
import type { Workspace } from "../disk/workspace.ts";
import type { Gate } from "../egress/gate.ts";
import type { Cost, Staged, StagingContext, Unavailable } from "../sources/source.ts";

/** The reasons with which a run's signal aborts, beside a broken limit. */
export const STOPPED = new RunError(
  "Stopped",
  "The execution was stopped",
  "Submit the job again to rerun it.",
);
export const SUSPENDED = new RunError("Stopped", "The agent is shutting down", "Start it again.");

export const STDIN_BYTES_MAX = MiB;

/** @throws a `RunError` if it is more than a task may be given. */
export function checkStdin({ stdin }: Pick<EngineRun, "stdin">): void {
  if (!stdin || stdin.length <= STDIN_BYTES_MAX) return;
  throw new RunError(
    "InvalidInput",
    `The task's standard input has ${stdin.length} bytes, and the limit is ${formatBytes(STDIN_BYTES_MAX)}`,
    "Give the task larger data as a file.",
  );
}

export interface Mount extends Staged {
  guestPath: string;
  /** A directory that the agent has made to be published, and not one of the device's own. */
  isResult?: boolean;
}

export interface EngineRun {
  executionId: string;
  number: number;
  task: Task;
  env: Record<string, string>;
  /** The job that the run is for, and how long its task has to end once it is told to. */
  job?: { id: string; graceMs: number };
  /** What the engine's `prepare` chose. */
  image?: UsedImage;
  mounts: Mount[];
  /** The task's standard input, which then ends. At most {@link STDIN_BYTES_MAX}. */
  stdin?: Uint8Array;
  /** The mounts that are published. */
  results: { hostPath: string }[];
  workspace: Workspace;
  /** All of the task's traffic that the agent carries. */
  gate: Gate;
  /** Where one of the task's sources now is, for those that the engine reads itself. */
  stagedAt(source: Spec): Staged;
  /**
   * Output that `standsAlone` is never joined with its neighbours, so a replay gives the same log.
   * `cursor` names the place after it in the engine's own copy of the log.
   */
  write(
    stream: Stream,
    bytes: Uint8Array,
    options?: { standsAlone: boolean; cursor?: string },
  ): void;
  /** Present if only the newest output is kept, so that the engine must bound its own copy too. */
  rotation?: {
    /** For a task that is taken over: the output up to this cursor is in the log already. */
    cursor?: string;
    /** Records that output was lost before the next write. */
    markGap(): void;
  };
  /** Adds a line to the job's history. */
  notify(message: string): void;
  announce(endpoints: Endpoint[]): void;
  /** For an engine that has another program mount the paths by their names. */
  whileMountsHold<T>(mount: () => Promise<T>): Promise<T>;
  signal: AbortSignal;
}

export interface Exit {
  code: number;
  /** A limit that the task had run into, which is then the likely reason for a bad exit code. */
  likelyCause?: Failure;
}

export type Preparation = Pick<StagingContext, "signal" | "traffic" | "onRetry"> &
  Pick<EngineRun, "notify"> & { assignment: Assignment };

export interface RunRef {
  executionId: string;
  run: number;
}

/** A run that went on without the agent. */
export interface Survivor {
  executionId: string;
  ranMs: number;
}

/** One way to run a task. Only `run` is required. */
export interface Engine {
  /** Whether to advertise it, asked with each heartbeat. */
  isUsable?(): Promise<boolean>;
  /** What a Wasm engine's runtime can do, for the node to advertise. */
  wasmSupport?(): Promise<WasmSupport | undefined>;
  /** It tells a preempted task so, and lets it have its grace period. Other tasks run on until they are stopped. */
  readonly windsDown?: boolean;
  /** What it can't do or enforce on this node, each with its fix. */
  readonly caveats?: string[];
  /** These two are asked before bidding, like a publisher's and a source's. */
  whyNot?(task: Task): Promise<Refusal | undefined>;
  estimateCost?(task: Task, signal: AbortSignal): Promise<Cost | Unavailable>;
  /** Fetches what it needs itself, before the task's time counts. */
  prepare?(task: Task, preparation: Preparation): Promise<UsedImage | undefined> | Promise<void>;
  /**
   * For an engine whose tasks outlast the agent, at start-up: says which of these runs `run` will
   * take over, and removes whatever else an earlier process left.
   */
  recover?(runs: RunRef[]): Promise<Survivor[]>;
  /**
   * Settles only once the task is gone and its output has been written, or if it can recover the
   * task, at {@link SUSPENDED}.
   * @throws the signal's reason if it aborts, or a `RunError` if the task could not exit by itself.
   */
  run(run: EngineRun): Promise<Exit>;
}

export type Engines = Readonly<Record<string, Engine>>;
