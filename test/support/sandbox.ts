import { realpathSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { FileCache } from "../../agent/cache/file-cache.ts";
import { AddressPolicy } from "../../agent/egress/address-policy.ts";
import { PortPool } from "../../agent/engines/ports.ts";
import { RUNNER_ENGINES } from "../../agent/engines/wasm/run-request.ts";
import { defaultRunnerCommand } from "../../agent/engines/wasm/runner-process.ts";
import { WasmEngine } from "../../agent/engines/wasm/wasm-engine.ts";
import { localPublisher } from "../../agent/publishers/local.ts";
import { TaskRunner } from "../../agent/runs/task-runner.ts";
import { inlineSource } from "../../agent/sources/inline.ts";
import { localSource } from "../../agent/sources/local.ts";
import { PathPolicy } from "../../agent/sources/path-policy.ts";
import { FrameDecoder, joinStream, STDERR, STDOUT } from "../../core/base/frames.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { compileScript } from "../../core/platform/compile-script.ts";
import { fromRoot, NODE, platform, scratch } from "./environment.ts";
import { inline, wasmJob } from "./guests.ts";
import { INTERPRETER_PATH, pythonJob } from "./python.ts";

export const RUNNER_SCRIPT = fromRoot("dist/bin/runner/main.js");

export const runnerCommand = (runtime = NODE) => defaultRunnerCommand(runtime, RUNNER_SCRIPT);

/** There is no orchestrator here, so live logs have nowhere to go. */
const offline = { append: () => Promise.reject(new Error("offline")) };

/** Has the engine itself run the job's task. What it stages is at `modulePath`. */
export async function runOn(engine, job, { modulePath, ...more } = {}) {
  const frames = [];
  const { code } = await engine.run({
    executionId: "e-direct",
    number: 1,
    task: readSubmission(job).spec.Tasks[0],
    env: {},
    mounts: [],
    results: [],
    stagedAt: () => ({ hostPath: modulePath, writable: false }),
    write: (type, bytes) => frames.push({ type, bytes }),
    notify() {},
    withMountsLocked: (mount) => mount(),
    signal: new AbortController().signal,
    ...more,
  });
  return { code, stdout: joinStream(frames, STDOUT) };
}

/** The agent's real task runner and Wasm engine, with its runner on the given runtime. */
export function useSandbox(runtime = NODE, { allowedAddresses = [] } = {}) {
  let runner: TaskRunner;
  const directory = scratch();
  let count = 0;
  const sandbox = {
    engine: undefined,
    cacheDirectory: join(directory, "cache"),
    latestWorkspace: () => join(directory, "work", `e-${count}`),
    run: (module, args, options, signal) => sandbox.runJob(wasmJob(module, args, options), signal),
    /** `options` are those of `wasmJob`. The script is compiled as the orchestrator would. */
    async runScript(code, args = [], { name = "main.js", ...options } = {}, signal = undefined) {
      const compiled = await compileScript({ name, bytes: Buffer.from(code) });
      const job = wasmJob(compiled, args, options);
      const [task] = job.Tasks;
      const File = { ...task.Engine.Params.EntryModule, Alias: name };
      task.Engine = { Type: "javascript", Params: { File, Parameters: args } };
      return sandbox.runJob(job, signal);
    },
    /** `options` are those of `wasmJob`. The interpreter is added as the orchestrator would. */
    runPython(code, args = [], { params, ...options } = {}) {
      const File = { Source: inline(code), Alias: "main.py" };
      const { spec } = readSubmission(
        pythonJob(undefined, args, { ...options, params: { File, ...params } }),
      );
      const Source = {
        Type: "localDirectory",
        Params: { SourcePath: realpathSync(INTERPRETER_PATH) },
      };
      spec.Tasks[0].Engine.Params.Interpreter = { Source };
      return sandbox.runSpec(spec);
    },
    runJob: (job, signal) => sandbox.runSpec(readSubmission(job).spec, signal),
    async runSpec(spec, signal = new AbortController().signal) {
      const executionId = `e-${++count}`;
      const assignment = {
        execution: { jobId: "j-1", jobVersion: 1, executionId },
        taskName: "main",
        partition: 0,
        spec,
      };
      const sealed = await runner.run(assignment, 1, { signal });
      const { output, failure } = sealed.outcome;
      const frames = [...new FrameDecoder().push(Buffer.from(output.head, "base64"))];
      const [stdout, stderr] = [STDOUT, STDERR].map((stream) =>
        joinStream(frames, stream).toString(),
      );
      return {
        stdout,
        stderr,
        exitCode: output.exitCode,
        failure,
        sealed,

        cleanUp: () => runner.cleanUp(executionId),
      };
    },
  };
  beforeAll(async () => {
    const cache = await FileCache.open(sandbox.cacheDirectory, 2 ** 29, platform);
    sandbox.engine = new WasmEngine({
      ...platform,
      cache,
      ports: new PortPool(),
      nodeLabels: () => ({ site: "oslo" }),
      runnerCommand: await runnerCommand(runtime),
    });
    runner = new TaskRunner({
      ...platform,
      node: { name: "pi", info: { labels: {}, capacity: { Disk: 0 } } },
      workDirectory: join(directory, "work"),
      engines: Object.fromEntries(RUNNER_ENGINES.map((type) => [type, sandbox.engine])),
      sources: {
        inline: inlineSource(cache),
        localDirectory: localSource(await PathPolicy.create(["/:rw"], directory)),
      },
      publishers: { local: localPublisher() },
      addresses: new AddressPolicy(allowedAddresses),
      blobs: offline,
    });
  });
  afterAll(() => sandbox.engine?.close());
  return sandbox;
}
