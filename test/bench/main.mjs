// Measures the built product from outside, as separate processes, with TLS and synced writes on.
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  closeSync,
  fdatasyncSync,
  mkdtempSync,
  openSync,
  readFileSync,
  rmSync,
  writeSync,
} from "node:fs";
import { Agent, request } from "node:http";
import { cpus, loadavg } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { commandToRun } from "../../dist/core/platform/runtime.js";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    jobs: { type: "string", default: "1000" },
  },
});
const JOBS = Number(flags.jobs);
const WARM_UP_JOBS = 50;
const BURST_CLIENTS = 64;

const fromRoot = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const runtime = {
  name: flags.runtime,
  executable: flags.runtime === "node" ? process.execPath : flags.runtime,
};

// In the checkout, since the system's temporary folder may be in memory, where a sync is free.
const directory = mkdtempSync(fromRoot(".dunlin-bench-"));
const children = [];

/** Starts a Dunlin process, and waits until it has printed the pattern. */
async function start(args, pattern) {
  const [executable, ...rest] = commandToRun(runtime, fromRoot("dist/cli/main.js"));
  const env = { ...process.env, DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1" };
  const all = [...rest, ...args, "--data-dir", directory, "--log-level", "error"];
  const child = spawn(executable, all, { env, stdio: ["ignore", "pipe", "inherit"] });
  children.push(child);
  let text = "";
  for await (const chunk of child.stdout.iterator({ destroyOnReturn: false })) {
    text += chunk;
    if (pattern.test(text)) return pattern.exec(text);
  }
  throw new Error(`dunlin ${args[0]} ended early`);
}

function helloRunner(apiUrl) {
  const agent = new Agent({ keepAlive: true });
  const URL = `data:;base64,${readFileSync(fromRoot("wasm-examples/hello/hello.wasm"), "base64")}`;
  const Engine = {
    Type: "wasm",
    Params: { EntryModule: { Source: { Type: "inline", Params: { URL } } } },
  };
  const body = JSON.stringify({ Type: "batch", Tasks: [{ Name: "hello", Engine }] });
  return async () => {
    const outgoing = request(`${apiUrl}/api/v1/orchestrator/jobs?wait=60s`, {
      method: "POST",
      agent,
    });
    const [response] = await once(outgoing.end(body), "response");
    const reply = await json(response);
    if (reply.Executions?.Items.at(-1)?.RunOutput?.Stdout !== "Hello, world!\n") {
      throw new Error(`A job did not complete: ${JSON.stringify(reply)}`);
    }
  };
}

async function timeEach(count, work) {
  const times = [];
  while (times.length < count) {
    const startMs = performance.now();
    await work();
    times.push(performance.now() - startMs);
  }
  times.sort((a, b) => a - b);
  const at = (share) => times[Math.ceil(share * count) - 1].toFixed(2);
  return `median ${at(0.5)} ms, p99 ${at(0.99)} ms`;
}

async function timeSyncs() {
  const fd = openSync(join(directory, "probe"), "a");
  const result = await timeEach(200, () => {
    writeSync(fd, Buffer.alloc(4096));
    fdatasyncSync(fd);
  });
  closeSync(fd);
  return result;
}

const show = (name, value) => console.log(`${name.padEnd(44)}${value}`);

try {
  const ports = ["--api-port", "0", "--mqtt-port", "0", "--https-port", "0"];
  const [, apiUrl, token] = await start(
    ["orchestrator", "--advertise", "127.0.0.1", ...ports],
    /API is at (\S+).*--join (\S+)\n/s,
  );
  await start(["agent", "--join", token], /is connected/);
  const runHello = helloRunner(apiUrl);

  show("Machine", `${cpus().length} × ${cpus()[0].model}, load ${loadavg()[0].toFixed(1)}`);
  show("Runtime", flags.runtime === "node" ? `node ${process.version}` : flags.runtime);
  show("One synced write to this disk", await timeSyncs());
  show(`Hello, the first ${WARM_UP_JOBS}`, await timeEach(WARM_UP_JOBS, runHello));
  show(`Hello, warm, ${JOBS} in a row`, await timeEach(JOBS, runHello));

  const startMs = performance.now();
  const each = Math.ceil(JOBS / BURST_CLIENTS);
  await Promise.all(Array.from({ length: BURST_CLIENTS }, () => timeEach(each, runHello)));
  const perSecond = (each * BURST_CLIENTS * 1000) / (performance.now() - startMs);
  show(
    `Hello, ${each * BURST_CLIENTS} from ${BURST_CLIENTS} clients at once`,
    `${Math.round(perSecond)} a second`,
  );
} finally {
  for (const child of children.reverse()) if (child.kill()) await once(child, "exit");
  rmSync(directory, { recursive: true });
}
