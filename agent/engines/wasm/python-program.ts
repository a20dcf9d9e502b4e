import { readdirSync, statSync } from "node:fs";
import { basename, resolve } from "node:path/posix";
import { RunError } from "../../../core/base/failure.ts";
import type { PythonParams } from "../../../core/model/task/engines/python.ts";
import type { EngineRun, Mount } from "../engine.ts";
import type { RunRequest } from "./runner-protocol.ts";

const SCRIPT_DIRECTORY = "/script";
const MAIN = "__main__.py";

/** The interpreter is an ordinary component. Its first argument is the script's path. */
export function pythonProgram(run: EngineRun): Pick<RunRequest, "entry" | "args" | "mounts"> {
  const { Interpreter, File = "", Parameters } = run.task.Engine.Params as PythonParams;
  if (!Interpreter) throw new Error("a Python task came without its interpreter");
  const entry = { label: "The interpreter", names: [], location: run.stagedAt(Interpreter.Source) };
  if (typeof File === "string")
    return { entry, args: [resolve("/", File), ...Parameters], mounts: [] };

  const { hostPath } = run.stagedAt(File.Source);
  const directory = unusedDirectory(run.mounts);
  const name = basename(resolve("/", File.Alias ?? "")) || MAIN;
  const isTree = statSync(hostPath).isDirectory();
  const path = `${directory}/${isTree ? scriptAmong(readdirSync(hostPath), name) : name}`;
  const mount = { hostPath, guestPath: isTree ? directory : path, writable: false };
  return { entry, args: [path, ...Parameters], mounts: [mount] };
}

function unusedDirectory(mounts: Mount[]): string {
  let directory = SCRIPT_DIRECTORY;
  const isTaken = ({ guestPath }: Mount): boolean => `${guestPath}/`.startsWith(`${directory}/`);
  while (mounts.some(isTaken)) directory += "_";
  return directory;
}

function scriptAmong(names: string[], wanted: string): string {
  const name = names.length === 1 ? names[0] : [wanted, MAIN].find((each) => names.includes(each));
  if (name !== undefined) return name;
  throw new RunError(
    "InvalidModule",
    `File is a directory or an archive without ${MAIN}`,
    `Add ${MAIN} at its top, or give the script's name as the File's Alias.`,
  );
}
