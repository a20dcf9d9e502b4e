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
import type { Exchange } from "./handler-protocol.ts";

/** A run's signal aborts with one of these two reasons, or with the error of an exceeded limit. */
export const STOPPED = new RunError(
  "Stopped",
  "The execution was stopped",
  "Submit the job again to rerun it.",
);
export const SUSPENDED = new RunError("Stopped", "The agent is shutting down", "Start it again.");

export const STDIN_BYTES_MAX = MiB;

/** @throws a `RunError` if a standard input in memory is over the limit. */
export function checkStdin({ stdin }: Pick<EngineRun, "stdin">): void {
  if (!(stdin instanceof Uint8Array) || stdin.length <= STDIN_BYTES_MAX) return;
  throw new RunError(
    "InvalidInput",
    `The task's standard input has ${stdin.length} bytes, and the limit is ${formatBytes(STDIN_BYTES_MAX)}`,
    "Give the task larger data as a file.",
  );
}

export interface Mount extends Staged {
  guestPath: string;
  /** True for a result directory that the agent created, and false for the device's own paths. */
  isResult?: boolean;
}

export interface EngineRun {
  executionId: string;
  number: number;
  task: Task;
  env: Record<string, string>;
  /** The run's job, and how long its task may take to exit after it is asked to stop. */
  job?: { id: string; graceMs: number };
  /** The task is expected to run until it is stopped. */
  staysUp?: boolean;
  /** The values of the job's secrets. */
  secrets?: readonly string[];
  /** The image that the engine's `prepare` chose. */
  image?: UsedImage;
  mounts: Mount[];
  /** The task's standard input, which then ends: a file, or at most {@link STDIN_BYTES_MAX} in memory. */
  stdin?: Uint8Array | Staged;
  /** Present to run a script as a handler. */
  exchange?: Exchange;
  /** The task's time of day in place of the node's. It is read at the start and after each exchange. */
  wallMs?(): number;
  /** The execution whose trigger started this run, and will start more like it. */
  triggeredBy?: string;
  /** Further runs of the same task. An engine may make the first few of them, which saves it time. */
  series?: Series;
  /** The mounts that the agent made for the task to write to. */
  results: { hostPath: string }[];
  /** How much the job's other tasks may have written to those mounts. */
  othersBytesMax?: number;
  workspace: Workspace;
  /** The gate for all traffic that the agent carries for the task. */
  gate: Gate;
  /** Returns where a source was staged, for a source that the engine reads itself. */
  stagedAt(source: Spec): Staged;
  /**
   * Output with `isUnmerged` is never merged with other writes, so a replay gives the same log.
   * `cursor` is the position after these bytes in the engine's own copy of the log.
   */
  write(
    stream: Stream,
    bytes: Uint8Array,
    options?: { isUnmerged: boolean; cursor?: string },
  ): void;
  /** Present if only the newest output is kept, so that the engine must bound its own copy too. */
  rotation?: {
    /** For a recovered task, the position up to which its output is already in the log. */
    cursor?: string;
    /** Records that output was lost before the next write. */
    markGap(): void;
  };
  /** Adds a line to the job's history. */
  notify(message: string): void;
  announce(endpoints: Endpoint[]): void;
  /** Guards the mounts' paths against changes while another program mounts them by name. */
  withMountsLocked<T>(mount: () => Promise<T>): Promise<T>;
  signal: AbortSignal;
}

export interface Series {
  /** Each run's variables are added to the first run's. */
  following: { env: Record<string, string>; stdin: Uint8Array }[];
  /** Nobody reads a run's stdout before the run has succeeded, so the engine may hold it back. */
  isStdoutCaptured?: boolean;
  /** Called with the end of each run that another follows. `Engine.run` gives the end of the last. */
  onNext(end: Exit | RunError): void;
}

export interface Exit {
  code: number;
  /** A limit that the task reached, which probably explains a bad exit code. */
  likelyCause?: Failure;
}

export type Preparation = Pick<StagingContext, "signal" | "traffic" | "onRetry"> &
  Pick<EngineRun, "notify"> & { assignment: Assignment };

export interface RunRef {
  executionId: string;
  run: number;
}

/** A run that continued while the agent was down. */
export interface RecoveredRun {
  executionId: string;
  ranMs: number;
}

/** One way to run a task. Only `run` is required. */
export interface Engine {
  /** Whether the node should advertise the engine. The agent asks at each heartbeat. */
  isUsable?(): Promise<boolean>;
  /** What a Wasm engine's runtime can do, for the node to advertise. */
  wasmSupport?(): Promise<WasmSupport | undefined>;
  /** True if a preempted task is signalled and gets its grace period, instead of running on. */
  readonly stopsGracefully?: boolean;
  /** What the engine can't do or enforce on this node, each with its fix. */
  readonly caveats?: string[];
  /** The agent calls these two methods before it bids, as it does for publishers and sources. */
  whyNot?(task: Task): Promise<Refusal | undefined>;
  estimateCost?(task: Task, signal: AbortSignal): Promise<Cost | Unavailable>;
  /** Fetches what the engine needs, such as an image, before the task's timeout starts. */
  prepare?(task: Task, preparation: Preparation): Promise<UsedImage | undefined> | Promise<void>;
  /**
   * Called at start-up on an engine whose tasks outlive the agent. Returns the runs that `run` will
   * take over, and removes everything else that an earlier agent process left.
   */
  recover?(runs: RunRef[]): Promise<RecoveredRun[]>;
  /**
   * Finishes only after the task has ended and its output is written. An engine with `recover` also
   * returns at {@link SUSPENDED}, and leaves the task running.
   * @throws the signal's reason if it aborts, or a `RunError` if the task could not exit by itself.
   */
  run(run: EngineRun): Promise<Exit>;
}

export type Engines = Readonly<Record<string, Engine>>;
