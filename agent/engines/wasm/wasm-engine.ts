import { basename } from "node:path/posix";
import { RunError } from "../../../core/model/failure.ts";
import {
  demandOf,
  diskBytesMax,
  type ModuleRef,
  type WasmParams,
} from "../../../core/model/task.ts";
import type { Clock } from "../../../core/platform/clock.ts";
import type { Platform } from "../../../core/platform/platform.ts";
import type { Engine, EngineRun, Exit, Mount } from "../engine.ts";
import { HttpDoor } from "./http-door.ts";
import { guardMemory } from "./memory-guard.ts";
import { RunnerPool } from "./runner-pool.ts";
import { defaultRunnerCommand, RunnerProcess } from "./runner-process.ts";
import type { ModuleRequest, RunRequest } from "./runner-protocol.ts";

/** Runs WASI preview 1 modules, each in a child process that can be killed whatever it does. */
export class WasmEngine implements Engine {
  readonly #clock: Clock;
  readonly #pool: RunnerPool;

  constructor({ clock }: Pick<Platform, "clock">, command?: [string, ...string[]]) {
    const resolved = command ? Promise.resolve(command) : defaultRunnerCommand();
    this.#clock = clock;
    this.#pool = new RunnerPool(clock, async () => RunnerProcess.start(await resolved));
  }

  async run(run: EngineRun): Promise<Exit> {
    const request = requestFor(run);
    const runner = await this.#pool.acquire(run.signal);
    const stopGuarding = guardMemory(this.#clock, runner.pid, request.memoryBytesMax, (reason) =>
      runner.kill(reason),
    );
    const door = new HttpDoor(run.gate);
    try {
      const result = await runner.run(
        request,
        { write: run.write, answer: (call) => door.answer(call) },
        run.signal,
      );
      if ("exit" in result) return result.exit;
      throw RunError.from(result.failure);
    } finally {
      door.close();
      stopGuarding();
      this.#pool.release(runner);
    }
  }

  close(): Promise<void> {
    return this.#pool.close();
  }
}

function requestFor({ task, env, mounts, stagedAt }: EngineRun): RunRequest {
  const params = task.Engine.Params as WasmParams;
  const moduleAt = (module: ModuleRef, field: string): ModuleRequest => {
    if (typeof module === "string") {
      return {
        label: `${field} ${module}`,
        names: [module, basename(module, ".wasm")],
        location: module,
      };
    }
    const names = [module.Alias, module.Target].filter((name) => name !== undefined);
    return {
      label: [field, ...names.slice(0, 1)].join(" "),
      names,
      location: stagedAt(module.Source),
    };
  };
  return {
    entry: moduleAt(params.EntryModule, "EntryModule"),
    imports: params.ImportModules.map((module, index) =>
      moduleAt(module, `ImportModules[${index}]`),
    ),
    importable: task.InputSources.flatMap(({ Alias, Target }) =>
      Alias ? [{ label: `The input ${Alias}`, names: [Alias], location: Target }] : [],
    ),
    entrypoint: params.Entrypoint,
    args: params.Parameters,
    env: { ...params.EnvironmentVariables, ...env },
    mounts: [...mounts, ...resultsByName(task.ResultPaths, mounts)],
    memoryBytesMax: demandOf(task).Memory,
    diskBytesMax: diskBytesMax(task),
  };
}

/** Bacalhau mounts a Wasm task's results at `/<Name>` rather than at `Path`, so both are served. */
function resultsByName(results: EngineRun["task"]["ResultPaths"], mounts: Mount[]): Mount[] {
  return results.flatMap(({ Name, Path }) => {
    const guestPath = `/${Name}`;
    const isTaken = mounts.some((mount) => `${mount.guestPath}/`.startsWith(`${guestPath}/`));
    const original = mounts.find((mount) => mount.guestPath === Path);
    return original && !isTaken ? [{ ...original, guestPath }] : [];
  });
}
