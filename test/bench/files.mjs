// Moves many small files through a job and back, beside cp and tar. It needs Linux.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Bench, fromRoot, until } from "./harness.mjs";
import { localInput, stopwatchFor } from "./stopwatch.mjs";
import { Inputs } from "./text-inputs.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    files: { type: "string", default: "50000" },
  },
});
const bench = new Bench(flags.runtime);
const WORK = join(bench.directory, "data/agent/work");
const workspacesAreGone = () =>
  until("the agent to clean up", async () => readdirSync(WORK).length === 0, {
    timeoutMs: 300_000,
  });

try {
  bench.showMachine();
  const tree = join(bench.directory, "in");
  new Inputs(1).writeTree(tree, Number(flags.files), 10);
  const fleet = await bench.startFleet(["--allow-path", tree]);
  const { measure, runJob, shell } = stopwatchFor(bench, fleet, flags.runtime);
  const measureShell = (name, script) => measure(name, () => shell(script));

  await shell("sync -f .");
  const task = { InputSources: [localInput(tree)], ResultPaths: [{ Name: "out", Path: "/out" }] };
  const { JobID } = await measure(`A result of ${flags.files} files, until stored`, () =>
    runJob("builtin:copy", [], task),
  );
  await measure("The removal of its workspace", workspacesAreGone);
  await measureShell(
    "  cp -a, tar -czf and sync",
    "cp -a in copy; tar -czf a.tgz copy; sync a.tgz",
  );
  await measureShell("  rm -r", "rm -r copy");

  await measureShell("dunlin job get", `dunlin job get ${JobID} --output-dir got`);
  await measureShell("  tar -xzf", "tar -xzf a.tgz");
  await shell("diff -r in got/out; rm -r got copy");

  const hello = fromRoot("wasm-examples/hello/hello.wasm");
  await measureShell("The same tree as an upload", `dunlin run '${hello}' --upload in`);
  await workspacesAreGone();
  await measureShell("  tar -czf and tar -xzf", "tar -czf a.tgz in; mkdir b; tar -C b -xzf a.tgz");
} finally {
  await bench.close();
}
