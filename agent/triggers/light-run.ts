import { join } from "node:path";
import { type Failure, failureOf } from "../../core/base/failure.ts";
import { STDERR, STDOUT } from "../../core/base/frames.ts";
import { Mask } from "../../core/base/mask.ts";
import { runMsMax } from "../../core/model/task/task.ts";
import type { Clock } from "../../core/platform/clock.ts";
import { removeTree, Workspace } from "../disk/workspace.ts";
import type { Engine, EngineRun, Series } from "../engines/engine.ts";
import type { Exchange } from "../engines/handler-protocol.ts";
import { MESSAGE_BYTES_MAX, messageTooLarge } from "../publishers/mqtt.ts";
import { execute } from "../runs/execute.ts";
import { redactedFailure } from "../secrets/redact.ts";
import type { Firing, RunEnd } from "./firing.ts";

/** With the topic and the failure's message, this much still fits in the trigger's stats. */
const STDERR_TAIL_BYTES_MAX = 160;
const NOTICES_MAX = 16;
const NO_BYTES = Buffer.alloc(0);

export interface LightRun {
  engine: Engine;
  /** The trigger's own execution, whose mounts, gate and log each run shares. */
  parentRun: EngineRun;
  clock: Clock;
  secrets: readonly string[];
  /** If true, the run's stdout is returned and stays out of the log. */
  isPublished: boolean;
}

interface RunSettings {
  timeLeftMs?: number;
  isPublished?: boolean;
  series?: Pick<Series, "following"> & { onNext(end: RunEnd): void };
}

let count = 0;

/** Runs a trigger's task, without storing a record or a report for each run. */
export class LightRunner {
  readonly clock: Clock;
  readonly #options: LightRun;

  constructor(options: LightRun) {
    this.#options = { ...options, parentRun: forManyRuns(options.parentRun) };
    this.clock = options.clock;
  }

  /**
   * Runs the task for the first firing, and for as many more as the engine takes in one series.
   * `onNext` gets the end of each run that another follows, and the last run's end is returned.
   */
  run(firings: Firing[], signal: AbortSignal, onNext: (end: RunEnd) => void): Promise<RunEnd> {
    const { parentRun, isPublished } = this.#options;
    const [first, ...rest] = firings;
    const following = rest.map(({ env, stdin = NO_BYTES }) => ({ env, stdin }));
    const env = { ...parentRun.env, ...first?.env };
    const fields = { env, stdin: first?.stdin ?? parentRun.stdin, signal };
    const series = following.length > 0 ? { following, onNext } : undefined;
    const settings = { timeLeftMs: runMsMax(parentRun.task), isPublished, series };
    return this.#run(fields, new Printed(this.#options), settings);
  }

  /** Runs the task as a handler, with no time limit. */
  async runHandler(exchange: Exchange, signal: AbortSignal): Promise<Failure | undefined> {
    const printed = new Printed(this.#options);
    const exchangeAnew: Exchange = (sent, waitMs) => {
      // What earlier calls have printed says nothing about a later failure.
      printed.end(undefined);
      return exchange(sent, waitMs);
    };
    return (await this.#run({ exchange: exchangeAnew, signal }, printed, {})).failure;
  }

  /** Adds a line to the execution's log. */
  print(line: string): void {
    const { parentRun, secrets } = this.#options;
    parentRun.write(STDOUT, Buffer.from(`${Mask.text(secrets, line)}\n`));
  }

  masked(text: string): string {
    return Mask.text(this.#options.secrets, text);
  }

  async #run(
    fields: Pick<EngineRun, "signal"> & Partial<EngineRun>,
    printed: Printed,
    { timeLeftMs, isPublished, series }: RunSettings,
  ): Promise<RunEnd> {
    const { engine, parentRun, clock, secrets } = this.#options;
    const { task, gate } = parentRun;
    const number = ++count;
    const workspace = new Workspace(join(parentRun.workspace.root, `run-${number}`));
    const { failure } = await execute(
      {
        task,
        gate,
        signal: fields.signal,
        clock,
        timeLeftMs,
        // Each run masks its own output, since overlapping runs could split each other's secrets.
        secrets,
        isAdoptable: false,
        log: printed.log,
        captureStdout: isPublished ? printed.capture : undefined,
      },
      (signal, write, next) =>
        engine.run({
          ...parentRun,
          ...fields,
          executionId: `${parentRun.executionId}-${number}`,
          triggeredBy: parentRun.executionId,
          series: series && {
            following: series.following,
            isStdoutCaptured: isPublished,
            onNext(end) {
              const ending = next(end);
              if (ending) series.onNext(printed.end(ending.failure));
            },
          },
          workspace,
          signal,
          write,
        }),
    ).catch((error: unknown) => ({ failure: failureOf(error) }));
    await workspace.release();
    if (workspace.exists) {
      // This call tells the trigger's execution that it has a directory to remove.
      parentRun.workspace.pathOf(`run-${number}`);
      await removeTree(workspace.root).catch(() => {});
    }
    return printed.end(failure);
  }
}

/** What the current run has printed. */
class Printed {
  readonly #parentRun: EngineRun;
  readonly #secrets: readonly string[];
  #stdout: Uint8Array[] = [];
  #stdoutBytes = 0;
  #stderrTail = NO_BYTES;

  constructor({ parentRun, secrets }: LightRun) {
    this.#parentRun = parentRun;
    this.#secrets = secrets;
  }

  readonly log: EngineRun["write"] = (stream, bytes) => {
    if (bytes.length === 0) return;
    this.#parentRun.write(stream, bytes);
    if (stream === STDERR)
      this.#stderrTail = Buffer.concat([this.#stderrTail, bytes]).subarray(-STDERR_TAIL_BYTES_MAX);
  };

  readonly capture = (bytes: Uint8Array): void => {
    this.#stdoutBytes += bytes.length;
    if (this.#stdoutBytes > MESSAGE_BYTES_MAX) throw messageTooLarge();
    this.#stdout.push(bytes);
  };

  /** Describes the run that has ended, and begins the next. */
  end(failure: Failure | undefined): RunEnd {
    const [chunks, bytes, tail] = [this.#stdout, this.#stdoutBytes, this.#stderrTail];
    [this.#stdout, this.#stdoutBytes, this.#stderrTail] = [[], 0, NO_BYTES];
    if (!failure) return bytes > 0 ? { stdout: Buffer.concat(chunks) } : {};
    const stderr = tail
      .toString()
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim();
    const message = stderr ? `${failure.message} (stderr: ${stderr})` : failure.message;
    return { failure: redactedFailure({ ...failure, message }, this.#secrets) };
  }
}

/** Limits what the runs of a trigger add to its history, since they may go on for years. */
function forManyRuns(parentRun: EngineRun): EngineRun {
  const noticed = new Set<string>();
  let hasAnnounced = false;
  return {
    ...parentRun,
    notify(message) {
      if (noticed.has(message) || noticed.size === NOTICES_MAX) return;
      noticed.add(message);
      parentRun.notify(message);
    },
    announce(endpoints) {
      if (!hasAnnounced) parentRun.announce(endpoints);
      hasAnnounced = true;
    },
  };
}
