/** The runner process: takes one request at a time, and gives each a fresh instance. */
import { extname } from "node:path";
import { enableFeatures, ownSupport } from "../binary/runtime-features.ts";
import {
  encodeMessage,
  type Greeting,
  MEASURE_MEMORY,
  READY,
  RESULT,
  type RunRequest,
} from "../runner-protocol.ts";
import { isInStep, receive, send } from "../to-host/channel.ts";
import { execute } from "./execute.ts";
import { collectIfGrown, isLookDue, isSmallEnoughToKeep } from "./garbage.ts";
import { measureLargestMemory } from "./memories.ts";
import { ModuleCache } from "./module-cache.ts";

// Ctrl-C and systemd signal the whole group. The agent decides what becomes of a run.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => {});

if (process.argv.includes("--watch-parent")) {
  const { Worker } = await import("node:worker_threads");
  const script = new URL(`./watch-parent${extname(import.meta.url)}`, import.meta.url);
  const watcher = new Worker(script, { workerData: process.ppid });
  await new Promise((resolve, reject) => watcher.once("message", resolve).once("error", reject));
}

if (process.argv.includes("--transpile")) await (await import("./transpile.ts")).transpileAndExit();

await enableFeatures();
const cache = new ModuleCache();
const greeting: Greeting = {
  support: ownSupport(),
  largestMemoryBytes: process.argv.includes(MEASURE_MEMORY) ? measureLargestMemory() : undefined,
};
send(READY, encodeMessage({ head: greeting }));

for (;;) {
  const result = await execute(receive<RunRequest>(), cache, send);
  result.reusable &&= isInStep();
  const looks = isLookDue();
  if (looks) result.reusable &&= isSmallEnoughToKeep(cache.sourceBytes);
  send(RESULT, encodeMessage({ head: result }));
  if (!looks) continue;
  // Lets the runtime finish what it has put off, such as optimised code, before this blocks again.
  await new Promise(setImmediate);
  collectIfGrown();
}
