// Scripts against a compiled module, and against the same scripts on this machine's Node and Python.
// wasm-examples/build-native.sh builds the module.

import { execFile } from "node:child_process";
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { Agent, get } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs, promisify } from "node:util";
import {
  Bench,
  batchJob,
  COMMAND,
  callApi,
  freePort,
  fromManyClients,
  fromRoot,
  HELLO_ENGINE,
  HELLO_STDOUT,
  inline,
  jobRunner,
  percentile,
  show,
  timeEach,
  timeOf,
  timesOf,
  until,
} from "./harness.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    // A ready interpreter. Without it, the benchmark builds one.
    python: { type: "string" },
    only: { type: "string", default: "hello,service,csv" },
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
const CSV_REPEATS = 3;

async function hello(apiUrl) {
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

async function service(apiUrl) {
  const port = await freePort();
  const Network = { Ports: [{ Name: "http", Static: port }] };
  const job = batchJob(script("javascript", "service.js"), { Network });
  const { JobID } = await callApi(apiUrl, "POST", "jobs", { ...job, Type: "service" });
  const agent = new Agent({ keepAlive: true });
  const request = async () => {
    const response = await new Promise((resolve, reject) =>
      get({ host: "127.0.0.1", port, agent }, resolve).on("error", reject),
    );
    return JSON.parse(await text(response)).requests;
  };
  await until("the service", request);
  await fromManyClients(REQUESTS / 4, request);
  const ms = await timeOf(() => fromManyClients(REQUESTS, request));
  show("Script service, 64 clients", `${Math.round((1000 * REQUESTS) / ms)} requests a second`);
  show("Script service, one client", await timeEach(2000, request));
  agent.destroy();
  await callApi(apiUrl, "DELETE", `jobs/${JobID}`);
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

async function csv(apiUrl) {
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
  const { apiUrl } = await bench.startFleet(["--allow-path", inputs, "--allow-network", "all"]);
  bench.showMachine();
  const parts = flags.only.split(",");
  if (parts.some((part) => part !== "service")) {
    const from = flags.python ? ["--from", flags.python] : [];
    const env = { ...process.env, DUNLIN_API: apiUrl };
    await run(process.execPath, [COMMAND, "interpreter", "add", "python", ...from], { env });
  }
  for (const part of parts) await { hello, service, csv }[part](apiUrl);
} finally {
  await bench.close();
}
