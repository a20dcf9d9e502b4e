// The common commands from start to exit, beside the bare runtime and curl.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { commandToRun } from "../../dist/core/platform/runtime.js";
import {
  Bench,
  COMMAND,
  fromRoot,
  HELLO_STDOUT,
  percentile,
  processorSeconds,
  show,
  timeOf,
} from "./harness.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    rounds: { type: "string", default: "21" },
    // Another build's dunlin.js, to compare with.
    command: { type: "string", default: COMMAND },
  },
});
const ROUNDS = Number(flags.rounds);
const MODULE = fromRoot("wasm-examples/hello/hello.wasm");
const runtime = {
  name: flags.runtime,
  executable: flags.runtime === "node" ? process.execPath : flags.runtime,
};
// Only the command changes its runtime, so that the figures differ by the command alone.
const bench = new Bench("node");

function write(name, content) {
  writeFileSync(join(bench.directory, name), content);
  return join(bench.directory, name);
}

const jobText = (head) => `${head}
Tasks:
  - Name: main
    Engine: { Type: wasm, Params: { EntryModule: ${JSON.stringify(MODULE)} } }
`;

/** Each row has a command line, and a text that its output must contain. */
function rowsFor(apiUrl) {
  const dunlin = (...args) => [...commandToRun(runtime, flags.command), ...args];
  const curl = (...args) => ["curl", "--silent", "--fail", "--noproxy", "*", ...args];
  const script = write("hello.js", 'console.log("Hello, script!");\n');
  const job = write("job.yaml", jobText("Type: batch"));
  mkdirSync(join(bench.directory, "fleet"));
  write("fleet/job.yaml", jobText("Name: applied\nType: daemon\nConstraints: [absent]"));
  return {
    "The runtime, on an empty file": [commandToRun(runtime, write("empty.cjs", "")), ""],
    "curl, to run hello.wasm": [
      curl("-F", `module=@${MODULE}`, `${apiUrl}/api/v1/run`),
      HELLO_STDOUT,
    ],
    "curl, to list jobs": [curl(`${apiUrl}/api/v1/orchestrator/jobs?limit=20`), "Completed"],
    "dunlin run hello.wasm": [dunlin("run", MODULE), HELLO_STDOUT],
    "dunlin run hello.js": [dunlin("run", script), "Hello, script!"],
    "dunlin job run job.yaml": [dunlin("job", "run", job), HELLO_STDOUT],
    "dunlin job list": [dunlin("job", "list"), "Completed"],
    "dunlin node list": [dunlin("node", "list"), "NAME"],
    "dunlin query 'select 6 * 7'": [dunlin("query", "select 6 * 7"), "42"],
    "dunlin apply, of one job": [dunlin("apply", join(bench.directory, "fleet")), "1 "],
  };
}

/** The processor time is that of this process with its children, of which its own is taken off. */
async function measure([[executable, ...args], expected], env) {
  const childMs = () => {
    const { user, system } = process.cpuUsage();
    return processorSeconds(process.pid) * 1000 - (user + system) / 1000;
  };
  const beforeMs = childMs();
  const elapsedMs = await timeOf(async () => {
    const child = bench.spawn(executable, args, { env });
    const [printed, [code]] = await Promise.all([text(child.stdout), once(child, "exit")]);
    if (code !== 0 || !printed.includes(expected))
      throw new Error(`${args.join(" ")} exited with ${code}, and printed ${printed}`);
  });
  return { elapsedMs, processorMs: childMs() - beforeMs };
}

try {
  bench.showMachine();
  show("The command's runtime", runtime.name);
  const { apiUrl } = await bench.startFleet();
  const env = { DUNLIN_API: apiUrl };
  const rows = Object.entries(rowsFor(apiUrl)).map(([title, row]) => ({ title, row, runs: [] }));
  for (const { row } of rows) await measure(row, env);
  // The rows take turns, so that a change in the machine's load affects them alike.
  for (let round = 0; round < ROUNDS; round++)
    for (const { row, runs } of rows) runs.push(await measure(row, env));
  for (const { title, runs } of rows) {
    const times = runs.map(({ elapsedMs }) => elapsedMs);
    const processorMs = runs.reduce((sum, run) => sum + run.processorMs, 0) / runs.length;
    const [median, best] = [percentile(times, 0.5), Math.min(...times)].map(Math.round);
    show(title, `median ${median} ms, best ${best} ms, processor ${Math.round(processorMs)} ms`);
  }
} finally {
  await bench.close();
}
