import { closeSync, constants, fstatSync, openSync, readFileSync } from "node:fs";
import { codeOf } from "../../../../core/base/errors.ts";
import { RunError } from "../../../../core/base/failure.ts";
import { formatBytes } from "../../../../core/base/units.ts";
import { MODULE_BYTES_MAX } from "../../../../core/model/task/engines/wasm.ts";
import { lookUp, OPEN_SAFELY } from "../../../../core/platform/host-files.ts";
import { sha256 } from "../../../../core/platform/ids.ts";
import type { Mount } from "../../engine.ts";
import type { ModuleRequest } from "../runner-protocol.ts";
import { errnoOf } from "../wasip1/abi.ts";
import { FileSystem } from "../wasip1/file-system.ts";
import type { Compiled, Component } from "./module-cache.ts";
import type { Session } from "./session.ts";

export function loadModule(
  module: ModuleRequest,
  { request, cache, stores }: Session,
): Compiled | Component {
  return withModuleFile(module, request.mounts, (read, digest) => {
    if (digest) return cache.get(digest, read, stores?.rewrites);
    const bytes = read();
    return cache.get(sha256(bytes), () => bytes, stores?.rewrites);
  });
}

/** Reads a module or a script the way a guest would, so a path or a link can't lead out of the mounts. */
export function withModuleFile<T>(
  { label, location }: ModuleRequest,
  mounts: Mount[],
  use: (read: () => Uint8Array, digest: string | undefined) => T,
): T {
  const [path, within] =
    typeof location === "string"
      ? [location, mounts]
      : ["module", [{ ...location, guestPath: "/module" }]];
  const relative = path.replace(/^\/+/, "") || ".";
  const digest = within.find(({ guestPath }) => guestPath === `/${relative}`)?.sha256;
  try {
    return use(() => readFrom(within, relative), digest);
  } catch (error) {
    if (!(error instanceof RunError)) throw error;
    throw RunError.from({ ...error.failure, message: `${label} ${error.message}` });
  }
}

/** Whether a guest would find something at the path. */
export function isMounted(path: string, files: FileSystem): boolean {
  try {
    return files.at(
      files.root,
      path.replace(/^\/+/, ""),
      true,
      (place) => lookUp(place.hostPath) !== undefined,
    );
  } catch (error) {
    if (errnoOf(error) === undefined) throw error;
    return false;
  }
}

function readFrom(mounts: Mount[], path: string): Uint8Array {
  const files = new FileSystem(mounts);
  const read = (at: string): Uint8Array =>
    files.at(files.root, at, true, (place) =>
      at === path && lookUp(place.hostPath)?.isDirectory()
        ? read(`${path}/${onlyModuleIn(files.list(place))}`)
        : readFile(place.hostPath ?? ""),
    );
  try {
    return read(path);
  } catch (error) {
    if (errnoOf(error) === undefined) throw error;
    const problem =
      codeOf(error) === "EACCES" ? "may not be read by the agent's user" : "does not exist";
    throw new RunError(
      "InvalidModule",
      problem,
      "Check the path against the Targets of the inputs.",
    );
  } finally {
    files.close();
  }
}

function onlyModuleIn(names: string[]): string {
  const modules = names.length === 1 ? names : names.filter((name) => name.endsWith(".wasm"));
  if (modules.length === 1 && modules[0]) return modules[0];
  throw new RunError(
    "InvalidModule",
    `is a directory with ${modules.length} .wasm files`,
    "Name the file itself, or leave exactly one in the directory.",
  );
}

function readFile(hostPath: string): Uint8Array {
  const fd = openSync(hostPath, constants.O_RDONLY | OPEN_SAFELY);
  try {
    const stats = fstatSync(fd);
    if (stats.isFile() && stats.size <= MODULE_BYTES_MAX) return readFileSync(fd);
    const limit = formatBytes(MODULE_BYTES_MAX);
    throw new RunError(
      "InvalidModule",
      `is not a file of at most ${limit}`,
      "Name a .wasm file, and strip its debug data.",
    );
  } finally {
    closeSync(fd);
  }
}
