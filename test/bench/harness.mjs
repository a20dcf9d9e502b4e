// Runs the built product from outside, as separate processes, with TLS and synced writes on.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { Agent, request } from "node:http";
import { cpus, loadavg } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { commandToRun } from "../../dist/core/platform/runtime.js";

export const fromRoot = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const show = (name, value) => console.log(`${name.padEnd(44)}${value}`);

/** Gives a function that runs one job on a kept-alive connection, checks its output, and answers with the job. */
export function jobRunner(apiUrl, Engine, stdout) {
  const agent = new Agent({ keepAlive: true });
  const body = JSON.stringify({ Type: "batch", Tasks: [{ Name: "hello", Engine }] });
  return async () => {
    const outgoing = request(`${apiUrl}/api/v1/orchestrator/jobs?wait=60s`, {
      method: "POST",
      agent,
    });
    const [response] = await once(outgoing.end(body), "response");
    const reply = await json(response);
    if (reply.Executions?.Items.at(-1)?.RunOutput?.Stdout === stdout) return reply.Job;
    throw new Error(`A job did not complete: ${JSON.stringify(reply)}`);
  };
}

export async function timeOf(work) {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

export function percentile(times, share) {
  return times.toSorted((a, b) => a - b)[Math.ceil(share * times.length) - 1];
}

export async function timeEach(count, work) {
  const times = [];
  while (times.length < count) times.push(await timeOf(work));
  return `median ${percentile(times, 0.5).toFixed(2)} ms, p99 ${percentile(times, 0.99).toFixed(2)} ms`;
}

export class Bench {
  // In the checkout, since the system's temporary folder may be in memory, where a sync is free.
  directory = mkdtempSync(fromRoot(".dunlin-bench-"));
  #runtime;
  #children = [];

  constructor(name) {
    this.#runtime = { name, executable: name === "node" ? process.execPath : name };
  }

  spawn(executable, args, env) {
    const quiet = { DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1" };
    const options = {
      env: { ...process.env, ...quiet, ...env },
      stdio: ["ignore", "pipe", "inherit"],
    };
    const child = spawn(executable, args, options);
    this.#children.push(child);
    return child;
  }

  /** An orchestrator and one agent. */
  async startFleet(agentFlags = [], agentEnv = {}) {
    const ports = ["--api-port", "0", "--mqtt-port", "0", "--https-port", "0"];
    const { match } = await this.#start(
      ["orchestrator", "--advertise", "127.0.0.1", ...ports],
      /API is at (\S+).*--join (\S+)\n/s,
    );
    const { pid } = await this.#start(
      ["agent", "--join", match[2], ...agentFlags],
      /is connected/,
      agentEnv,
    );
    return { apiUrl: match[1], agentPid: pid };
  }

  showMachine() {
    const { name } = this.#runtime;
    show("Machine", `${cpus().length} × ${cpus()[0].model}, load ${loadavg()[0].toFixed(1)}`);
    show("Runtime", name === "node" ? `node ${process.version}` : name);
  }

  async close() {
    for (const child of this.#children.reverse()) if (child.kill()) await once(child, "exit");
    rmSync(this.directory, { recursive: true });
  }

  /** Starts a Dunlin process, and waits until it has printed the pattern. */
  async #start(args, pattern, env) {
    const [executable, ...rest] = commandToRun(this.#runtime, fromRoot("dist/cli/main.js"));
    const common = ["--data-dir", join(this.directory, "data"), "--log-level", "error"];
    const child = this.spawn(executable, [...rest, ...args, ...common], env);
    let text = "";
    for await (const chunk of child.stdout.iterator({ destroyOnReturn: false })) {
      text += chunk;
      if (pattern.test(text)) return { pid: child.pid, match: pattern.exec(text) };
    }
    throw new Error(`dunlin ${args[0]} ended early`);
  }
}
