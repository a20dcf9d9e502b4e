import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { expect, onTestFinished } from "vitest";
import { commandToRun } from "../../core/platform/runtime.ts";
import { Api } from "./api.ts";
import { fromRoot, NODE, outputOf, quietEnv, scratch } from "./environment.ts";

export const CLI = fromRoot("dist/bin/dunlin.js");

/** Starts a program, and kills it when the test ends. */
export function launch([executable, ...args], { env, input, ...options } = {}) {
  const child = spawn(executable, args, {
    cwd: fromRoot(),
    env: { ...quietEnv(), ...env },
    ...options,
  });
  child.stdin.end(input);
  const program = {
    pid: child.pid,
    stdout: "",
    stderr: "",
    done: once(child, "close").then(([code]) => ({
      code,
      stdout: program.stdout,
      stderr: program.stderr,
    })),
    kill(signal = "SIGKILL") {
      child.kill(signal);
      return program.done;
    },
    async prints(pattern) {
      await expect.poll(() => program.stdout + program.stderr).toMatch(pattern);
      return pattern.exec(program.stdout + program.stderr);
    },
  };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      program[stream] += text;
    });
  }
  onTestFinished(({ task }) => {
    const isAlive = child.exitCode === null && child.signalCode === null;
    if (isAlive && task.result?.state === "fail") {
      process.stderr.write(`Still running: ${args.join(" ")}\n${program.stderr.slice(-2000)}\n`);
    }
    return program.kill();
  });
  return program;
}

export function dunlin(args, { runtime = NODE, prefix = [], script = CLI, ...options } = {}) {
  return launch([...prefix, ...commandToRun(runtime, script), ...args], options);
}

export const ANY_PORTS = ["--api-port", "0", "--mqtt-port", "0", "--https-port", "0"];

/**
 * Ports that a restarted orchestrator can take again. They lie below the range from which the
 * system hands out its own, and each of Vitest's workers has a stretch to itself.
 */
const PORTS_PER_WORKER = 2500;
const firstPort = 20_000 + Number(process.env.VITEST_POOL_ID ?? 0) * PORTS_PER_WORKER;
let portsTried = (process.pid % 20) * 100;
export async function fixedPort() {
  const port = firstPort + (++portsTried % PORTS_PER_WORKER);
  return (await isFree(port)) ? port : fixedPort();
}

export async function fixedPorts() {
  const flags = [];
  for (const flag of ["--api-port", "--mqtt-port", "--https-port"])
    flags.push(flag, String(await fixedPort()));
  return flags;
}

function isFree(port) {
  const server = createServer();
  return new Promise((resolve) =>
    server.on("error", () => resolve(false)).listen(port, () => server.close(() => resolve(true))),
  );
}

/** Starts `up` or `orchestrator`, and waits for its API. */
export async function serve(args, options) {
  const program = dunlin(args, options);
  const [, url] = await program.prints(/Its API is at (\S+)\n/);
  const api = new Api(url);
  const joinToken = async () => (await api.ok("POST", "join-tokens")).Token;
  const cli = (cliArgs, more) =>
    dunlin(cliArgs, { runtime: options?.runtime, env: { DUNLIN_API: url }, ...more }).done;
  return Object.assign(program, { api, cli, joinToken });
}

export const up = (args = [], options) =>
  serve(["up", "--data-dir", scratch(), ...ANY_PORTS, ...args], options);

/** Every process that has not ended. A slim Linux has no `ps`, and other systems no /proc. */
function processes() {
  const rows = existsSync("/proc/self/stat")
    ? readdirSync("/proc")
        .filter((name) => /^\d+$/.test(name))
        .flatMap(rowOf)
    : outputOf("ps", "-A", "-o", "pid=,stat=,ppid=,args=").split("\n");
  return rows
    .map((row) => row.trim().split(/\s+/))
    .filter(([, state]) => !state.startsWith("Z"))
    .map(([pid, , parent, ...args]) => ({
      pid: Number(pid),
      parent: Number(parent),
      command: args.join(" "),
    }));
}

function rowOf(pid) {
  try {
    const [state, parent] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
    return `${pid} ${state} ${parent} ${readFileSync(`/proc/${pid}/cmdline`, "utf8")}`;
  } catch {
    return [];
  }
}

export const runnersOf = ({ pid }) =>
  processes()
    .filter(({ parent, command }) => parent === pid && command.includes("runner/main"))
    .map((each) => each.pid);

export const isRunning = (pid) => processes().some((each) => each.pid === pid);
