/** The runner process: takes one request at a time, and gives each a fresh instance. */
import { writeSync } from "node:fs";
import { extname } from "node:path";
import { codeOf } from "../../../../core/model/errors.ts";
import { encodeFrame } from "../../../../core/model/frames.ts";
import { READY, RESULT, type RunRequest } from "../runner-protocol.ts";
import { sleepSync } from "../wasi/poll.ts";
import { execute } from "./execute.ts";
import { ModuleCache } from "./module-cache.ts";

const STDOUT_FD = 1;

/** Blocks while the agent is behind, which holds a noisy guest back. */
function send(type: number, bytes: Uint8Array): void {
  const frame = encodeFrame({ type, bytes });
  for (let sent = 0; sent < frame.length; ) {
    try {
      sent += writeSync(STDOUT_FD, frame, sent);
    } catch (error) {
      if (codeOf(error) !== "EAGAIN") process.exit(1);
      sleepSync(1);
    }
  }
}

// Ctrl-C and systemd signal the whole group. The agent decides what becomes of a run.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => {});

if (process.argv.includes("--watch-parent")) {
  const { Worker } = await import("node:worker_threads");
  const script = new URL(`./watch-parent${extname(import.meta.url)}`, import.meta.url);
  const watcher = new Worker(script, { workerData: process.ppid });
  await new Promise((resolve, reject) => watcher.once("message", resolve).once("error", reject));
}

const cache = new ModuleCache();
send(READY, new Uint8Array());

let pending = "";
for await (const chunk of process.stdin.setEncoding("utf8")) {
  pending += chunk;
  if (!pending.endsWith("\n")) continue;
  const result = execute(JSON.parse(pending) as RunRequest, cache, send);
  pending = "";
  send(RESULT, Buffer.from(JSON.stringify(result)));
}
process.exit(0);
