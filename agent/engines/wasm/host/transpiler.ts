import { createRequire } from "node:module";
import { RunError } from "../../../../core/base/failure.ts";
import { MiB } from "../../../../core/base/units.ts";
import type { Cleanup } from "../../../../core/platform/cleanup.ts";
import type { Clock } from "../../../../core/platform/clock.ts";
import { sha256 } from "../../../../core/platform/ids.ts";
import { VERSION } from "../../../../core/platform/package.ts";
import { abortable } from "../../../../core/platform/promises.ts";
import { KeyedMutex } from "../../../../core/platform/turns.ts";
import type { FileCache } from "../../../cache/file-cache.ts";
import type { CpuSharing } from "../cpu/cpu-sharing.ts";
import { guardMemory } from "../memory-guard.ts";
import { INVALID_COMPONENT_EXIT_CODE } from "../runner-protocol.ts";

const JCO = "@bytecodealliance/jco-transpile";
export const JCO_HINT = `Upgrade it to a bundle made with \`dunlin bundle add --components\`, or install Dunlin there with its optional dependency ${JCO}.`;

/** With the memory guard's allowance, the limit is 1 GiB. */
const MEMORY_BYTES_MAX = 768 * MiB;
const STDERR_LENGTH_MAX = 500;

export function hasJco(): boolean {
  try {
    return createRequire(import.meta.url).resolve(JCO) !== "";
  } catch {
    return false;
  }
}

export interface Transpilation {
  digest: string;
  /** The component. If it is absent, only the cache is checked. */
  source: Uint8Array | undefined;
  /** The level of the task's reservation, which this work counts against. */
  level: number;
  /** The transpiled file stays in the cache until `cleanup` is closed. */
  cleanup: Cleanup;
  signal: AbortSignal;
}

/**
 * Turns components into core modules and glue. jco takes hundreds of MiB, so each gets a new
 * process.
 */
export class Transpiler {
  readonly #clock: Clock;
  readonly #cache: FileCache;
  readonly #command: Promise<[string, ...string[]]>;
  readonly #sharing: CpuSharing;
  readonly #turns = new KeyedMutex();

  constructor(
    clock: Clock,
    cache: FileCache,
    runnerCommand: Promise<[string, ...string[]]>,
    sharing: CpuSharing,
  ) {
    this.#clock = clock;
    this.#cache = cache;
    this.#command = runnerCommand;
    this.#sharing = sharing;
  }

  /** Returns the path of the transpiled file. */
  transpile({
    digest,
    source,
    level,
    cleanup,
    signal,
  }: Transpilation): Promise<string | undefined> {
    const key = sha256(`component ${VERSION} ${digest}`);
    cleanup.add(this.#cache.pin(key));
    return this.#cache.use(key, signal, async (file) => {
      if (file.isWhole) return file.path;
      if (!source) return undefined;
      if (!hasJco()) throw new RunError("EngineMissing", "The node can't run components", JCO_HINT);
      await file.begin({});
      await this.#turns.take(JCO, () => file.complete(this.#run(source, level, signal)));
      return file.path;
    });
  }

  async *#run(source: Uint8Array, level: number, signal: AbortSignal): AsyncGenerator<Uint8Array> {
    signal.throwIfAborted();
    const child = this.#sharing.spawn([...(await this.#command), "--transpile"], level);
    let stderr = "";
    let isTooLarge = false;
    const kill = (): void => void child.kill("SIGKILL");
    const ended = new Promise((resolve) =>
      child.on("error", resolve).on("close", (code, name) => resolve(name ?? code)),
    );
    const stopGuarding = guardMemory(this.#clock, child.pid, MEMORY_BYTES_MAX, () => {
      isTooLarge = true;
      kill();
    });
    signal.addEventListener("abort", kill);
    child.stderr.on("data", (chunk: Buffer) => {
      stderr = `${stderr}${chunk}`.slice(0, STDERR_LENGTH_MAX);
    });
    child.stdin.on("error", () => {}).end(source);
    try {
      yield* child.stdout;
      const ending = await abortable(ended, signal);
      if (isTooLarge)
        throw invalidComponent("it takes more than 1 GiB of memory", "Use a smaller one.");
      if (ending === INVALID_COMPONENT_EXIT_CODE)
        throw invalidComponent(
          stderr,
          "Check it with `wasm-tools validate`, and build it for WASI 0.2.",
        );
      if (ending !== 0) {
        const message = `The process that transpiles components died (${ending}): ${stderr}`;
        throw new RunError(
          "RunnerDied",
          message,
          "The system may have run out of memory; see its log.",
        );
      }
    } finally {
      stopGuarding();
      signal.removeEventListener("abort", kill);
      kill();
    }
  }
}

function invalidComponent(why: string, hint: string): RunError {
  const message = `EntryModule is a component that can't be transpiled: ${why.replace(/\s+/g, " ").trim()}`;
  return new RunError("InvalidModule", message, hint);
}
