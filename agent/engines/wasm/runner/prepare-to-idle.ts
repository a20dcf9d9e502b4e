import { readFileSync, statSync } from "node:fs";
import { KiB, MiB } from "../../../../core/base/units.ts";
import { isComponent } from "../../../../core/model/task/component.ts";
import { sha256 } from "../../../../core/platform/ids.ts";
import { collectGarbage } from "../../../../core/platform/runtime.ts";
import type { IdleRequest, RunRequest } from "../runner-protocol.ts";
import { execute } from "./execute.ts";
import type { ModuleCache } from "./module-cache.ts";

/** A larger module would cost an idle node more memory than its runner does. */
const PRELOADED_BYTES_MAX = 256 * KiB;

const WARM_UP_KEY = "warm-up";

/** The sections of a module that makes the calls that most programs make. */
const WARM_UP_MODULE = [
  "0061736d01000000",
  // The types: (i32, i32) -> i32, (i32, i32, i32, i32) -> i32, (i32) -> () and () -> ().
  "01160460027f7f017f60047f7f7f7f017f60017f00600000",
  // The imports, which are functions 0 to 2.
  `026e03${wasiImport("args_sizes_get", 0)}${wasiImport("fd_write", 1)}${wasiImport("proc_exit", 2)}`,
  "03020103", // One function.
  "0503010001", // One page of memory.
  `071302${nameOf("_start")}0003${nameOf("memory")}0200`,
  // args_sizes_get(8, 12), fd_write(1, 0, 1, 8) and proc_exit(0).
  "0a1a0118004108410c10001a410141004101410810011a410010020b",
].join("");

const WARM_UP: RunRequest = {
  entry: {
    label: "The warm-up module",
    names: [],
    location: { hostPath: "", writable: false, sha256: WARM_UP_KEY },
  },
  imports: [],
  importable: [],
  entrypoint: "_start",
  args: [],
  env: { WARM_UP: "1" },
  mounts: [],
  hasPorts: false,
  memoryBytesMax: MiB,
  diskBytesMax: 0,
};

/**
 * Does now what would slow the next run, and frees what the runner does not need. The runtime
 * compiles each function of the host on first use, which makes a first run ten times as slow.
 */
export async function prepareToIdle(
  { likelyModule }: IdleRequest["idle"],
  cache: ModuleCache,
): ReturnType<typeof execute> {
  if (likelyModule) preload(likelyModule, cache);
  cache.get(WARM_UP_KEY, () => Buffer.from(WARM_UP_MODULE, "hex"));
  const result = await execute({ head: WARM_UP }, cache, () => {});
  // The second collection waits for what the first left to another thread.
  collectGarbage();
  collectGarbage();
  return result;
}

/** Compiles a module, but runs none of it. */
function preload(path: string, cache: ModuleCache): void {
  try {
    if (statSync(path).size > PRELOADED_BYTES_MAX) return;
    const bytes = readFileSync(path);
    // The digest is computed anew, because the file may have been evicted and partly fetched again.
    if (!isComponent(bytes)) cache.get(sha256(bytes), () => bytes);
  } catch {
    // A job that needs the module will report what is wrong with it.
  }
}

function nameOf(text: string): string {
  return Buffer.from([text.length, ...Buffer.from(text)]).toString("hex");
}

function wasiImport(name: string, type: number): string {
  return `${nameOf("wasi_snapshot_preview1")}${nameOf(name)}000${type}`;
}
