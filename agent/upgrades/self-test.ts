import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../core/base/errors.ts";
import { MiB } from "../../core/base/units.ts";
import { abortable } from "../../core/platform/promises.ts";
import {
  defaultRunnerCommand,
  RunnerProcess,
  spawnRunner,
} from "../engines/wasm/runner-process.ts";
import type { RunRequest } from "../engines/wasm/runner-protocol.ts";

/** `(module (memory 1) (func (export "_start")))` */
const MODULE = Buffer.from(
  "0061736d01000000010401600000030201000503010001070a01065f737461727400000a040102000b",
  "hex",
);

/**
 * Runs a module in a runner of this version, because an agent that connects may still be unable to
 * run tasks. Returns a phrase to follow "it", or undefined if the module ran.
 */
export async function whyWasmFails(
  directory: string,
  runnerCommand: [string, ...string[]] | undefined,
  signal: AbortSignal,
): Promise<string | undefined> {
  const hostPath = join(directory, "self-test.wasm");
  const request: RunRequest = {
    entry: { label: "The test module", names: [], location: { hostPath, writable: false } },
    imports: [],
    importable: [],
    entrypoint: "_start",
    args: [],
    env: {},
    mounts: [],
    hasPorts: false,
    memoryBytesMax: MiB,
    diskBytesMax: 0,
  };
  const host = { write: (): void => {}, answer: async () => ({ head: {} }) };
  const child = spawnRunner(runnerCommand ?? (await defaultRunnerCommand()));
  try {
    const runner = await abortable(RunnerProcess.start(child), signal);
    await writeFile(hostPath, MODULE);
    const result = await runner.run({ head: request }, host, signal);
    if ("failure" in result) throw new Error(result.failure.message);
    return undefined;
  } catch (error) {
    return `could not run a Wasm module: ${messageOf(error)}`;
  } finally {
    child.kill("SIGKILL");
    await rm(hostPath, { force: true });
  }
}
