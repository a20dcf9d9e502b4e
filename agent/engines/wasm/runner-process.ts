import { type ChildProcessWithoutNullStreams, execFile, spawn } from "node:child_process";
import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { RunError } from "../../../core/base/failure.ts";
import { encodeFrame, FrameDecoder, STDERR, STDOUT } from "../../../core/base/frames.ts";
import { type Deferred, deferred } from "../../../core/platform/promises.ts";
import { commandToRun, currentRuntime, type Runtime } from "../../../core/platform/runtime.ts";
import type { EngineRun } from "../engine.ts";
import { privateBytesOf } from "./memory-guard.ts";
import { launchWithin, type ProcessLimits, readOwnLimits } from "./process-limits.ts";
import {
  CALL,
  decodeMessage,
  encodeMessage,
  type HostCall,
  type HostReply,
  type IdleRequest,
  type Message,
  NOTICE,
  READY,
  RESULT,
  type RunnerInfo,
  type RunRequest,
  type RunResult,
} from "./runner-protocol.ts";

const SETPRIV = ["/usr/bin/setpriv", "--pdeathsig", "KILL"] as const;
export const WATCH_PARENT = "--watch-parent";
const STDERR_LENGTH_MAX = 500;

/** A runner inherits none of the agent's variables, because they may hold credentials. */
const RUNNER_VARIABLES = {
  DENO_NO_UPDATE_CHECK: "1",
  DO_NOT_TRACK: "1",
  // Bun collects garbage whenever half of these memories are in use, by default every other run.
  BUN_JSC_maxNumWasmFastMemories: "64",
};

/**
 * By default, V8 grows its young heap to 32 MiB, and frees the memories of past runs that much
 * later. Its own collection after a pause would wait for the next job, and then compete with it.
 */
const V8_FLAGS = ["--max-semi-space-size=2", "--no-memory-reducer"];

/**
 * A guest in an endless loop never notices that its agent has died. With `setpriv`, the kernel
 * kills the runner then. Without it, the runner watches from a thread, which costs memory.
 */
export async function defaultRunnerCommand(
  runtime: Runtime = currentRuntime,
  script: string = fileURLToPath(
    new URL(`./runner/main${extname(import.meta.url)}`, import.meta.url),
  ),
  givenLimits?: ProcessLimits,
): Promise<[string, ...string[]]> {
  const limits = givenLimits ?? (await readOwnLimits());
  const { prefix = [], v8Flags = [] } = limits ? launchWithin(runtime.name, limits) : {};
  const command = commandToRun(runtime, script, {
    mayCollect: true,
    v8Flags: [...V8_FLAGS, ...v8Flags],
  });
  command.unshift(...prefix);
  const [setpriv, ...flags] = SETPRIV;
  try {
    await promisify(execFile)(setpriv, [...flags, "true"]);
    return [...SETPRIV, ...command];
  } catch {
    return [...command, WATCH_PARENT];
  }
}

export function spawnRunner([executable, ...args]: [
  string,
  ...string[],
]): ChildProcessWithoutNullStreams {
  return spawn(executable, args, { env: RUNNER_VARIABLES, cwd: "/", windowsHide: true });
}

/** The services of the agent that a guest can use through its runner. */
export interface Host extends Pick<EngineRun, "write"> {
  answer(call: Message<HostCall>): Promise<Message<HostReply>>;
  /** Takes the result of each run that another follows. */
  onNext?(result: RunResult): void;
}

/** The agent's end of one runner. */
export class RunnerProcess {
  /** The runner's private memory before its first run, where the system tells it. */
  startBytes: number | undefined;
  readonly child: ChildProcessWithoutNullStreams;
  readonly #ready = deferred();
  readonly #exited = deferred();
  readonly #decoder = new FrameDecoder();
  readonly #parts: Uint8Array[] = [];
  #current: (Partial<Host> & { result: Deferred<RunResult> }) | undefined;
  #info: RunnerInfo | undefined;
  #stderr = "";
  #isUsable = true;
  #killReason: unknown;

  private constructor(child: ChildProcessWithoutNullStreams) {
    this.child = child;
    this.child.stdout.on("data", (chunk: Buffer) => this.#receive(chunk));
    this.child.stderr.on("data", (chunk: Buffer) => {
      if (this.#stderr.length < STDERR_LENGTH_MAX) this.#stderr += chunk.toString();
    });
    // A broken pipe only means that the runner died, which `close` reports.
    this.child.stdin.on("error", () => {});
    this.child.on("error", ({ message }) => this.#end(message));
    this.child.on("close", (code, signal) => this.#end(signal ?? `exit code ${code}`));
  }

  static async start(child: ChildProcessWithoutNullStreams): Promise<RunnerProcess> {
    const runner = new RunnerProcess(child);
    await runner.#ready.promise;
    runner.startBytes = privateBytesOf(child.pid);
    return runner;
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  get info(): RunnerInfo | undefined {
    return this.#info;
  }

  get isUsable(): boolean {
    return this.#isUsable;
  }

  /** Kills the runner if the signal aborts, and then throws its reason. */
  async run(request: Message<RunRequest>, host: Host, signal: AbortSignal): Promise<RunResult> {
    signal.throwIfAborted();
    const result = deferred<RunResult>();
    const onAbort = (): void => void this.kill(signal.reason);
    signal.addEventListener("abort", onAbort);
    this.#current = { ...host, result };
    this.#send(request);
    try {
      const outcome = await result.promise;
      // In a series, a result that follows a kill may be that of a later run.
      if (request.head.following && this.#killReason) throw this.#killReason;
      if (!outcome.reusable) this.#isUsable = false;
      return outcome;
    } finally {
      this.#current = undefined;
      signal.removeEventListener("abort", onAbort);
    }
  }

  /** Has the runner warm up and collect its garbage. If that fails, the runner is killed. */
  async prepareToIdle(likelyModule?: string): Promise<void> {
    if (!this.#isUsable) return;
    const result = deferred<RunResult>();
    this.#current = { result };
    this.#send({ head: { idle: { likelyModule } } });
    const outcome = await result.promise.catch(() => undefined);
    this.#current = undefined;
    if (!outcome || "failure" in outcome) await this.kill();
  }

  /** A run in progress fails with `reason`. */
  kill(reason?: unknown): Promise<void> {
    this.#killReason ??= reason;
    this.#isUsable = false;
    this.child.kill("SIGKILL");
    return this.#exited.promise;
  }

  #receive(chunk: Buffer): void {
    for (const { type, bytes, last } of this.#decoder.push(chunk)) {
      if (type === STDOUT || type === STDERR) this.#current?.write?.(type, bytes);
      else {
        this.#parts.push(bytes);
        if (last) this.#handle(type, Buffer.concat(this.#parts.splice(0)));
      }
    }
  }

  #handle(type: number, message: Buffer): void {
    if (type === READY) {
      this.#info = decodeMessage<RunnerInfo>(message).head;
      this.#ready.resolve();
    } else if (type === RESULT) {
      const result = decodeMessage<RunResult>(message).head;
      if (result.hasNext) this.#current?.onNext?.(result);
      else this.#current?.result.resolve(result);
    } else if (type === NOTICE) void this.#current?.answer?.(decodeMessage(message));
    else if (type === CALL)
      void this.#current?.answer?.(decodeMessage(message)).then((reply) => this.#send(reply));
  }

  #send(message: Message<RunRequest | IdleRequest | HostReply>): void {
    this.child.stdin.write(encodeFrame({ type: CALL, bytes: encodeMessage(message) }));
  }

  #end(cause: string): void {
    this.#isUsable = false;
    const stderr = this.#stderr.trim().slice(0, STDERR_LENGTH_MAX);
    const error = new RunError(
      "RunnerDied",
      `The Wasm runner died (${cause})${stderr && `: ${stderr}`}`,
      "The system may have run out of memory; see its log.",
    );
    this.#ready.reject(error);
    this.#current?.result.reject(this.#killReason ?? error);
    this.#exited.resolve();
  }
}
