// Scripts against a compiled module, and against the same scripts on this machine's Node and Python.
// wasm-examples/build-native.sh builds the modules.

import { execFile } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs, promisify } from "node:util";
import {
  Bench,
  COMMAND,
  fromRoot,
  HELLO_ENGINE,
  HELLO_STDOUT,
  inline,
  jobRunner,
  percentile,
  processorSeconds,
  show,
  sumOver,
  timeEach,
  timeOf,
  timesOf,
} from "./harness.mjs";
import { timeService } from "./http-service.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    // A ready interpreter. Without it, the benchmark builds one.
    python: { type: "string" },
    only: { type: "string", default: "hello,service,posted,csv" },
  },
});
const bench = new Bench(flags.runtime);
const run = promisify(execFile);
const example = (name) => fromRoot(`wasm-examples/${name}`);
const script = (Type, name) => ({
  Type,
  Params: { File: { Source: inline(readFileSync(example(`scripts/${name}`))), Alias: name } },
});
const REQUESTS = 20_000;
const POSTS = 200;
const CSV_REPEATS = 3;

async function hello({ apiUrl }) {
  const engines = {
    "Hello module": HELLO_ENGINE,
    "Hello script, JavaScript": {
      Type: "javascript",
      Params: { Code: "console.log('Hello, world!')" },
    },
    "Hello script, Python": { Type: "python", Params: { Code: "print('Hello, world!')" } },
  };
  for (const [name, engine] of Object.entries(engines)) {
    const job = jobRunner(apiUrl, engine, HELLO_STDOUT);
    const firstMs = await timeOf(job);
    await timesOf(100, job);
    show(name, `${await timeEach(300, job)}; the first ${Math.round(firstMs)} ms`);
  }
}

function service(fleet) {
  const Engine = script("javascript", "service.js");
  return timeService(fleet, {
    name: "Script service",
    Engine,
    count: REQUESTS,
    answer: "requests",
  });
}

/** As with `curl -F module=@FILE`, each request carries the whole module. */
async function posted({ apiUrl, orchestrator, agentPid }) {
  const module = readFileSync(example("go/summary.wasm"));
  const form = new FormData();
  form.set("module", new Blob([module]), "summary.wasm");
  for (const arg of ["20", "23"]) form.append("arg", arg);
  const encoded = new Response(form);
  const options = {
    method: "POST",
    headers: { "Content-Type": encoded.headers.get("Content-Type") },
    agent: new Agent({ keepAlive: true }),
  };
  const body = Buffer.from(await encoded.arrayBuffer());
  const post = async () => {
    const [response] = await once(request(`${apiUrl}/api/v1/run`, options).end(body), "response");
    const reply = await text(response);
    if (reply !== '{"count":2,"mean":21.5}\n') throw new Error(`The Go module printed: ${reply}`);
  };
  const firstMs = await timeOf(post);
  await timesOf(20, post);
  const used = () => [
    processorSeconds(orchestrator.pid),
    processorSeconds(agentPid),
    sumOver(agentPid, processorSeconds),
  ];
  const before = used();
  const name = `Go module (${(module.length / 1e6).toFixed(1)} MB), posted again`;
  show(name, `${await timeEach(POSTS, post)}; the first ${Math.round(firstMs)} ms`);
  const [server, agent, node] = used().map((now, at) => (1000 * (now - before[at])) / POSTS);
  const parts = Object.entries({ orchestrator: server, agent, runner: node - agent });
  show("Processor for each", parts.map(([part, ms]) => `${part} ${ms.toFixed(1)} ms`).join(", "));
  options.agent.destroy();
}

function writeReadings(directory, bytes) {
  mkdirSync(directory);
  const path = join(directory, "readings.csv");
  writeFileSync(path, "time,sensor,value\n");
  for (let [row, size] = [0, 0]; size < bytes; ) {
    const line = () =>
      `${new Date(1000 * row++).toISOString()},sensor-${row % 20},${((row * 7919) % 1000) / 10}\n`;
    const lines = Array.from({ length: 1000 }, line).join("");
    appendFileSync(path, lines);
    size += lines.length;
  }
}

async function csv({ apiUrl }) {
  for (const megabytes of [10, 100]) {
    const SourcePath = join(bench.directory, "in", `${megabytes}`);
    writeReadings(SourcePath, megabytes * 1e6);
    const InputSources = [{ Source: { Type: "local", Params: { SourcePath } }, Target: "/inputs" }];
    const here = (command, name) => () => run(command, [example(`scripts/${name}`), SourcePath]);
    const { stdout } = await here(process.execPath, "summary.js")();
    const EntryModule = { Source: inline(readFileSync(example("rust/summary.wasm"))) };
    const rust = { Type: "wasm", Params: { EntryModule, Parameters: ["/inputs/readings.csv"] } };
    const contenders = {
      JavaScript: jobRunner(apiUrl, script("javascript", "summary.js"), stdout, { InputSources }),
      Python: jobRunner(apiUrl, script("python", "summary.py"), stdout, { InputSources }),
      "Rust module": jobRunner(apiUrl, rust, stdout, { InputSources }),
      "Node, no sandbox": here(process.execPath, "summary.js"),
      "CPython, no sandbox": here("python3", "summary.py"),
    };
    for (const [name, summarise] of Object.entries(contenders)) {
      const ms = percentile(await timesOf(CSV_REPEATS, summarise), 0.5);
      show(`${megabytes} MB of CSV, ${name}`, `${(ms / 1000).toFixed(2)} s`);
    }
  }
}

try {
  const inputs = join(bench.directory, "in");
  mkdirSync(inputs);
  const fleet = await bench.startFleet(["--allow-path", inputs, "--allow-network", "all"]);
  bench.showMachine();
  const parts = flags.only.split(",");
  if (parts.some((part) => part === "hello" || part === "csv")) {
    const from = flags.python ? ["--from", flags.python] : [];
    const env = { ...process.env, DUNLIN_API: fleet.apiUrl };
    await run(process.execPath, [COMMAND, "interpreter", "add", "python", ...from], { env });
  }
  for (const part of parts) await { hello, service, posted, csv }[part](fleet);
} finally {
  await bench.close();
}
