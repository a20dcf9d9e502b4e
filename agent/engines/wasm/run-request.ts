import { basename } from "node:path/posix";
import type { ScriptParams } from "../../../core/model/task/engines/script.ts";
import type { SqlParams } from "../../../core/model/task/engines/sql.ts";
import {
  demandOf,
  diskBytesMax,
  type ModuleRef,
  type WasmParams,
} from "../../../core/model/task/task.ts";
import type { EngineRun, Mount } from "../engine.ts";
import { type OpenPort, portVariables } from "../ports.ts";
import { pythonProgram } from "./python-program.ts";
import { type ModuleRequest, type RunRequest, TMP_PATH } from "./runner-protocol.ts";

/** The part of a request that depends on the task's engine. */
type Program = Pick<RunRequest, "entry" | "args"> & Partial<RunRequest>;

const PROGRAMS: Record<string, (run: EngineRun) => Program> = {
  wasm: moduleProgram,
  python: pythonProgram,
  javascript(run) {
    const { File = "", Parameters } = run.task.Engine.Params as ScriptParams;
    return { entry: moduleAt(run, File, "File"), isJavaScript: true, args: Parameters };
  },
  sql: ({ task }) => ({ entry: { query: task.Engine.Params as SqlParams }, args: [] }),
};

/** The engines whose tasks run in a runner. */
export const RUNNER_ENGINES: string[] = Object.keys(PROGRAMS);

export function requestFor(run: EngineRun, ports: OpenPort[]): RunRequest {
  const { task, env, mounts, stdin } = run;
  const program = (PROGRAMS[task.Engine.Type] ?? moduleProgram)(run);
  const allMounts = [
    ...mounts,
    ...resultsByName(task.ResultPaths, mounts),
    ...(program.mounts ?? []),
  ];
  // A module whose root is a mount sees that directory as it is, with any `tmp` of its own.
  const takenPaths = task.Engine.Type === "wasm" ? [TMP_PATH, "/"] : [TMP_PATH];
  return {
    imports: [],
    importable: [],
    entrypoint: "_start",
    ...program,
    env: { ...program.env, ...env, ...portVariables(ports) },
    stdinFile: stdin instanceof Uint8Array ? undefined : stdin,
    isHandler: run.exchange && true,
    wallMs: run.wallMs?.(),
    following: run.series?.following.map(({ env, stdin }) => ({ env, stdinBytes: stdin.length })),
    isStdoutCaptured: run.series?.isStdoutCaptured,
    reuseKey: reuseKeyOf(run, ports),
    hasPorts: ports.length > 0,
    mounts: allMounts,
    hasTmp: !allMounts.some(({ guestPath }) => takenPaths.includes(guestPath)),
    memoryBytesMax: demandOf(task).Memory,
    diskBytesMax: diskBytesMax(task),
  };
}

/**
 * A reset instance does not trap on the memory that an earlier run added. Only the runs of one
 * execution share instances, therefore, and those of the interpreter, whose scripts have no pointers.
 */
function reuseKeyOf(run: EngineRun, ports: OpenPort[]): string | undefined {
  const { Type } = run.task.Engine;
  if (Type === "python") return run.staysUp || run.exchange ? undefined : Type;
  if (Type !== "wasm") return undefined;
  return run.triggeredBy ?? (ports.length > 0 ? run.executionId : undefined);
}

function moduleProgram(run: EngineRun): Program {
  const params = run.task.Engine.Params as WasmParams;
  return {
    entry: moduleAt(run, params.EntryModule, "EntryModule"),
    imports: params.ImportModules.map((module, index) =>
      moduleAt(run, module, `ImportModules[${index}]`),
    ),
    importable: run.task.InputSources.flatMap(({ Alias, Target }) =>
      Alias ? [{ label: `The input ${Alias}`, names: [Alias], location: Target }] : [],
    ),
    entrypoint: params.Entrypoint,
    programName: params.ProgramName,
    args: params.Parameters,
    env: params.EnvironmentVariables,
  };
}

function moduleAt({ stagedAt }: EngineRun, module: ModuleRef, field: string): ModuleRequest {
  if (typeof module === "string") {
    const names = [module, basename(module, ".wasm")];
    return { label: `${field} ${module}`, names, location: module };
  }
  const names = [module.Alias, module.Target].filter((name) => name !== undefined);
  return {
    label: [field, ...names.slice(0, 1)].join(" "),
    names,
    location: stagedAt(module.Source),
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
