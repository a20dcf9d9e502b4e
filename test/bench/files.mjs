// Moves many small files through a job and back, beside cp and tar. It needs Linux.
import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import { commandToRun } from "../../dist/core/platform/runtime.js";
import {
  Bench,
  batchJob,
  COMMAND,
  callApi,
  fromRoot,
  processorSeconds,
  show,
  sumOver,
  timeOf,
  until,
} from "./harness.mjs";
import { Inputs } from "./text-inputs.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    files: { type: "string", default: "50000" },
  },
});
const run = promisify(execFile);
const bench = new Bench(flags.runtime);
const inBench = (name) => join(bench.directory, name);
const shell = (script) => run("sh", ["-ec", script], { cwd: bench.directory });

try {
  bench.showMachine();
  const SourcePath = inBench("in");
  new Inputs(1).writeTree(SourcePath, Number(flags.files), 10);
  const { apiUrl, orchestrator, agent } = await bench.startFleet(["--allow-path", SourcePath]);
  const [executable, ...prefix] = commandToRun(
    { name: flags.runtime, executable: flags.runtime },
    COMMAND,
  );
  const env = { ...process.env, DUNLIN_API: apiUrl };
  const dunlin = (...args) => run(executable, [...prefix, ...args], { env });
  const seconds = () =>
    processorSeconds(process.pid) +
    processorSeconds(orchestrator.pid) +
    sumOver(agent.pid, processorSeconds);

  async function measure(name, work) {
    const before = seconds();
    const ms = await timeOf(work);
    show(name, `${(ms / 1000).toFixed(1)} s, processor ${(seconds() - before).toFixed(1)} s`);
  }
  const workspacesAreGone = () =>
    until(
      "the agent to clean up",
      async () => readdirSync(inBench("data/agent/work")).length === 0,
    );

  await shell("sync -f .");
  await measure("cp -a, tar -czf and sync", () =>
    shell("cp -a in copy; tar -czf copy.tgz copy; sync copy.tgz"),
  );
  let reply;
  await measure(`A result of ${flags.files} files, until stored`, async () => {
    const job = batchJob(
      { Type: "wasm", Params: { EntryModule: "builtin:copy" } },
      {
        InputSources: [
          { Source: { Type: "localDirectory", Params: { SourcePath } }, Target: "/in" },
        ],
        ResultPaths: [{ Name: "out", Path: "/out" }],
      },
    );
    reply = await callApi(apiUrl, "POST", "jobs?wait=5m", job);
    if (reply.Job.State.StateType !== "Completed") throw new Error(reply.Job.State.Message);
  });
  await measure("The removal of its workspace", workspacesAreGone);
  await measure("rm -r", () => shell("rm -r copy"));

  await measure("dunlin job get", () =>
    dunlin("job", "get", reply.JobID, "--output-dir", inBench("got")),
  );
  await measure("tar -xzf", () => shell("tar -xzf copy.tgz"));
  await shell("diff -r in got/out");

  await measure("The same tree with dunlin run --upload", () =>
    dunlin("run", fromRoot("wasm-examples/hello/hello.wasm"), "--upload", SourcePath),
  );
  await measure("tar -czf and tar -xzf", () =>
    shell("tar -czf in.tgz in; mkdir again; tar -C again -xzf in.tgz"),
  );
  await workspacesAreGone();
} finally {
  await bench.close();
}
