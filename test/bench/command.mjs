// The common commands from start to exit, beside the bare runtime and curl. With --large, on large inputs.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { DunlinClient } from "../../dist/cli/client/index.js";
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
import { enrol } from "./simulated-fleet.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    large: { type: "boolean", default: false },
    rounds: { type: "string" },
    // A pattern for the rows to run.
    only: { type: "string", default: "" },
    // Another build's dunlin.js, to compare with.
    command: { type: "string", default: COMMAND },
  },
});
const ROUNDS = Number(flags.rounds ?? (flags.large ? 3 : 21));
const LARGE = { nodes: 2000, jobs: 10_000, jobsInFile: 300, lines: 500_000, rows: 100_000 };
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

const dunlin = (...args) => [...commandToRun(runtime, flags.command), ...args];
const curl = (...args) => ["curl", "--silent", "--fail", "--noproxy", "*", ...args];

/** Each row has a command line, and a text that its output must contain. */
function smallRows(apiUrl) {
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

async function largeRows(apiUrl) {
  const client = new DunlinClient(apiUrl);
  const task = (Engine, more) => ({ Type: "batch", Tasks: [{ Name: "main", Engine }], ...more });
  const Code = `for (let n = 1; n <= ${LARGE.lines}; n++) console.log("line", n)`;
  await client.run(task({ Type: "javascript", Params: { Code } }, { Name: "long" }));
  // These jobs match no node, so they end at once.
  const copy = { Type: "wasm", Params: { EntryModule: "builtin:copy" } };
  const placeless = task(copy, { Constraints: ["absent"] });
  await client.submitBatch(Array(LARGE.jobs).fill(placeless));
  const waiting = jobText("Type: daemon\nConstraints: [absent]");
  const jobs = write("jobs.yaml", Array(LARGE.jobsInFile).fill(waiting).join("---\n"));
  const sql = `with recursive n(i) as (select 1 union all select i + 1 from n where i < ${LARGE.rows}) select i, 'row ' || i as name from n`;
  const query = (format) => dunlin("query", sql, "-s", "site=real", "-o", format);
  const [lastLine, lastRow, lastNode] = [
    `line ${LARGE.lines}`,
    `row ${LARGE.rows}`,
    `n${LARGE.nodes - 1}`,
  ];
  const api = `${apiUrl}/api/v1/orchestrator`;
  const allJobs = (format) => dunlin("job", "list", "--limit", "0", "-o", format);
  return {
    [`curl, a log of ${LARGE.lines} lines`]: [curl(`${api}/jobs/long/logs`), lastLine],
    "dunlin job logs, the same": [dunlin("job", "logs", "long"), lastLine],
    [`dunlin job list, ${LARGE.jobs} jobs`]: [allJobs("table"), "long"],
    "dunlin job list, the same as JSON": [allJobs("json"), "long"],
    "dunlin job list, the same as YAML": [allJobs("yaml"), "long"],
    [`dunlin node list, ${LARGE.nodes} nodes`]: [dunlin("node", "list", "--limit", "0"), lastNode],
    "dunlin node label, all of them": [
      dunlin("node", "label", "-s", "site=simulated", "a=b"),
      lastNode,
    ],
    [`dunlin query, ${LARGE.rows} rows`]: [query("table"), lastRow],
    "dunlin query, the same as CSV": [query("csv"), lastRow],
    [`dunlin job validate, ${LARGE.jobsInFile} jobs`]: [dunlin("job", "validate", jobs), "valid"],
    "dunlin job run --detach, the same": [dunlin("job", "run", "--detach", jobs), "j-"],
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
      throw new Error(`${args.join(" ")} exited with ${code}, and printed ${printed.slice(-500)}`);
  });
  return { elapsedMs, processorMs: childMs() - beforeMs };
}

try {
  bench.showMachine();
  show("The command's runtime", runtime.name);
  if (flags.large) await enrol(join(bench.directory, "data", "orchestrator"), LARGE.nodes);
  const { apiUrl } = await bench.startFleet(["--label", "site=real"]);
  const env = { DUNLIN_API: apiUrl };
  const rows = Object.entries(await (flags.large ? largeRows : smallRows)(apiUrl))
    .filter(([title]) => title.match(flags.only))
    .map(([title, row]) => ({ title, row, runs: [] }));
  if (!flags.large) for (const { row } of rows) await measure(row, env);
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
