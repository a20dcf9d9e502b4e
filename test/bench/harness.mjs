// Runs the built product from outside, as separate processes, with TLS and synced writes on.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { Agent, request } from "node:http";
import { createServer } from "node:net";
import { cpus, loadavg } from "node:os";
import { basename, delimiter, join } from "node:path";
import { json, text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { syncPath } from "../../dist/core/platform/files.js";
import { commandToRun } from "../../dist/core/platform/runtime.js";

const CLIENTS = 64;

export const fromRoot = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const COMMAND = fromRoot("dist/bin/dunlin.js");
export const show = (name, value) => console.log(`${name.padEnd(44)}${value}`);

export const batchJob = (Engine, more) => ({
  Type: "batch",
  Tasks: [{ Name: "hello", Engine, ...more }],
});

export function checkResult(reply, stdout) {
  const output = reply.Executions?.Items.at(-1)?.RunOutput;
  if (reply.Job?.State.StateType === "Completed" && output.Stdout === stdout) return reply.Job;
  throw new Error(`A job did not complete: ${JSON.stringify(reply)}`);
}

/** Gives a function that runs one job on a kept-alive connection, checks its output, and answers with the job. */
export function jobRunner(apiUrl, Engine, stdout, more) {
  const agent = new Agent({ keepAlive: true });
  const body = JSON.stringify(batchJob(Engine, more));
  return async () => {
    const outgoing = request(`${apiUrl}/api/v1/orchestrator/jobs?wait=60s`, {
      method: "POST",
      agent,
    });
    const [response] = await once(outgoing.end(body), "response");
    return checkResult(await json(response), stdout);
  };
}

export const inline = (bytes) => ({
  Type: "inline",
  Params: { URL: `data:application/octet-stream;base64,${Buffer.from(bytes).toString("base64")}` },
});
/** Bacalhau refuses a module that has none. */
const NAME_SECTION = Buffer.from("\0\x0d\x04name\0\x06\x05hello");
const namedModule = (path) => inline(Buffer.concat([readFileSync(fromRoot(path)), NAME_SECTION]));
export const HELLO = namedModule("wasm-examples/hello/hello.wasm");
export const HELLO_STDOUT = "Hello, world!\n";

/** It prints the solutions for 14 queens, the primes below 10,000,000, and the digits of pi. */
export const COMPUTE = {
  source: namedModule("test/guests/bench/compute.wasm"),
  stdout: "365596 664579 3141592\n",
};

export const wasmEngine = (Source) => ({ Type: "wasm", Params: { EntryModule: { Source } } });
export const HELLO_ENGINE = wasmEngine(HELLO);
export const helloRunner = (apiUrl) => jobRunner(apiUrl, HELLO_ENGINE, HELLO_STDOUT);

export async function exchange(method, url, body) {
  const outgoing = request(url, { method, headers: { "Content-Type": "application/json" } });
  const [response] = await once(outgoing.end(body && JSON.stringify(body)), "response");
  const reply = await text(response);
  if (response.statusCode !== 200) throw new Error(`${method} ${url}: ${reply}`);
  return { reply: JSON.parse(reply), headers: response.headers };
}

export const callApi = async (apiUrl, method, path, body) =>
  (await exchange(method, `${apiUrl}/api/v1/orchestrator/${path}`, body)).reply;

/** Waits for something that is starting, and may not answer yet. */
export async function until(what, isSo, { everyMs = 100, timeoutMs = 60_000 } = {}) {
  for (const startMs = performance.now(); !(await isSo().catch(() => false)); await sleep(everyMs))
    if (performance.now() - startMs > timeoutMs) throw new Error(`Gave up waiting for ${what}`);
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

const statOf = (pid) =>
  readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ").map(Number);

/** With that of the children that it has waited for. */
export function processorSeconds(pid) {
  return (
    statOf(pid)
      .slice(11, 15)
      .reduce((sum, ticks) => sum + ticks, 0) / 100
  );
}

/** How often the process has waited for a mapped page to be read from disk. */
export const majorFaults = (pid) => statOf(pid)[9];

/** `VmHWM` is the peak, and `RssAnon` leaves out the files that are mapped, such as the runtime's own. */
export function residentMiB(pid, field = "VmRSS") {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Math.round(new RegExp(`${field}:\\s+(\\d+)`).exec(status)[1] / 1024);
}

export function withDescendants(pid) {
  const children = readdirSync(`/proc/${pid}/task`).flatMap(
    (task) => readFileSync(`/proc/${pid}/task/${task}/children`, "utf8").match(/\d+/g) ?? [],
  );
  return [pid, ...children.flatMap(withDescendants)];
}

export function sumOver(pid, read) {
  for (;;) {
    try {
      return withDescendants(pid).reduce((sum, each) => sum + read(each), 0);
    } catch (error) {
      // A descendant may exit between its listing and its reading.
      if (!["ENOENT", "ESRCH"].includes(error.code) || !existsSync(`/proc/${pid}`)) throw error;
    }
  }
}

/** The memory of a process and its descendants, with each shared page divided among its users. */
export function pssMiB(pid, field = "Pss") {
  const kibibytesOf = (each) => {
    try {
      const totals = readFileSync(`/proc/${each}/smaps_rollup`, "utf8");
      return Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(totals)[1]);
    } catch (error) {
      // A process that has exited stays listed until its parent has waited for it.
      if (error.code === "ESRCH") return 0;
      throw error;
    }
  };
  return Math.round(sumOver(pid, kibibytesOf) / 1024);
}

export async function timeOf(work) {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

/** Returns how long the work took, and the highest sample in each quarter of that time. */
export async function peaksDuring(sample, work) {
  const samples = [sample()];
  const sampling = setInterval(() => samples.push(sample()), 500);
  const ms = await timeOf(work).finally(() => clearInterval(sampling));
  const startOf = (quarter) => (quarter * samples.length) / 4;
  const peakOf = (n) => Math.max(...samples.slice(startOf(n), Math.ceil(startOf(n + 1))));
  return { ms, quarters: [0, 1, 2, 3].map(peakOf) };
}

export function percentile(times, share) {
  return times.toSorted((a, b) => a - b)[Math.ceil(share * times.length) - 1];
}

export async function timesOf(count, work) {
  const times = [];
  while (times.length < count) times.push(await timeOf(work));
  return times;
}

/** Each client begins anew as soon as it is done, until the count is reached. */
export async function fromManyClients(count, work) {
  let begun = 0;
  const client = async () => {
    while (begun++ < count) await work();
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
}

export async function timeEach(count, work) {
  const times = await timesOf(count, work);
  return `median ${percentile(times, 0.5).toFixed(2)} ms, p99 ${percentile(times, 0.99).toFixed(2)} ms`;
}

export class Bench {
  // In the checkout, since the system's temporary folder may be in memory, where a sync is free.
  directory = mkdtempSync(fromRoot(".dunlin-bench-"));
  #runtime;
  #children = [];

  #isAgentApart;
  #wrapper = [];

  /** With `isAgentApart`, an agent shares no page of its runtime with the server, as on a device. */
  constructor(name, { isAgentApart = false } = {}) {
    this.#isAgentApart = isAgentApart;
    this.#runtime = { name, executable: name === "node" ? process.execPath : name };
  }

  /** Delays every sync of the processes that are started from now on. */
  slowSyncs(ms) {
    const program = join(this.directory, "slow-syncs");
    execFileSync("cc", ["-O2", "-pthread", "-o", program, fromRoot("test/bench/slow-syncs.c")]);
    this.#wrapper = [program, String(ms)];
  }

  /** Returns the executable that an agent should run, which may be a copy of the given one. */
  async forAgent(executable) {
    if (!this.#isAgentApart) return executable;
    const copy = join(this.directory, `agent-${basename(executable)}`);
    if (existsSync(copy)) return copy;
    const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, executable));
    copyFileSync(executable.includes("/") ? executable : onPath.find(existsSync), copy);
    await syncPath(copy);
    return copy;
  }

  spawn(executable, args, { env, stdio = ["ignore", "pipe", "inherit"], ...options } = {}) {
    const quiet = { DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1" };
    const [program, ...words] = [...this.#wrapper, executable, ...args];
    const child = spawn(program, words, {
      ...options,
      stdio,
      env: { ...process.env, ...quiet, ...env },
    });
    this.#children.push(child);
    return child;
  }

  async startOrchestrator({ mqttPort = 0, httpsPort = 0, flags = [], ...options } = {}) {
    const ports = ["--api-port", "0", "--mqtt-port", mqttPort, "--https-port", httpsPort];
    const args = ["orchestrator", "--advertise", "127.0.0.1", ...ports, ...flags];
    const { match, ...started } = await this.start(
      args,
      /API is at (http:\/\/[\d.]+:\d+)\D/,
      options,
    );
    return { ...started, apiUrl: match[1] };
  }

  /** An orchestrator and one agent. */
  async startFleet(agentFlags = [], agentEnv = {}, options = {}) {
    const { apiUrl, ...orchestrator } = await this.startOrchestrator(options);
    const { Token } = await callApi(apiUrl, "POST", "join-tokens");
    const agent = await this.start(["agent", "--join", Token, ...agentFlags], /is connected/, {
      env: agentEnv,
    });
    return { apiUrl, orchestrator, agent, agentPid: agent.pid };
  }

  showMachine() {
    const { name } = this.#runtime;
    show("Machine", `${cpus().length} × ${cpus()[0].model}, load ${loadavg()[0].toFixed(1)}`);
    show("Runtime", name === "node" ? `node ${process.version}` : name);
  }

  async stopAll() {
    for (const child of this.#children.splice(0).reverse())
      if (child.kill() && child.kill("SIGCONT")) await once(child, "exit");
  }

  async close() {
    await this.stopAll();
    this.beforeRemoval?.();
    rmSync(this.directory, { recursive: true });
  }

  /** Starts a Dunlin process, and waits until it has printed the pattern. */
  async start(args, pattern, { env, dataDir = "data" } = {}) {
    const [runtime, ...rest] = commandToRun(this.#runtime, COMMAND);
    const executable = args[0] === "agent" ? await this.forAgent(runtime) : runtime;
    const common = ["--data-dir", join(this.directory, dataDir), "--log-level", "error"];
    const child = this.spawn(executable, [...rest, ...args, ...common], { env });
    let printed = "";
    for await (const chunk of child.stdout.iterator({ destroyOnReturn: false })) {
      printed += chunk;
      const kill = (signal = "SIGKILL") => child.kill(signal) && once(child, "exit");
      if (pattern.test(printed)) return { pid: child.pid, match: pattern.exec(printed), kill };
    }
    throw new Error(`dunlin ${args[0]} ended early`);
  }
}
