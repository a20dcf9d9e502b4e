/** The runner process: takes one request at a time, and gives each a fresh instance. */
import { extname } from "node:path";
import { enableFeatures, ownSupport } from "../binary/runtime-features.ts";
import {
  encodeMessage,
  MEASURE_MEMORY,
  READY,
  RESULT,
  type RunnerInfo,
  type RunRequest,
} from "../runner-protocol.ts";
import { isInSync, receive, send } from "../to-host/stdio.ts";
import { execute } from "./execute.ts";
import { collectIfGrown, isSampleDue, isSmallEnoughToKeep } from "./garbage.ts";
import { measureLargestMemory } from "./memories.ts";
import { ModuleCache } from "./module-cache.ts";

// Ctrl-C and systemd signal the whole process group, but only the agent may end a run.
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
const info: RunnerInfo = {
  support: ownSupport(),
  largestMemoryBytes: process.argv.includes(MEASURE_MEMORY) ? measureLargestMemory() : undefined,
};
send(READY, encodeMessage({ head: info }));

for (;;) {
  const result = await execute(receive<RunRequest>(), cache, send);
  result.reusable &&= isInSync();
  const shouldSample = isSampleDue();
  if (shouldSample) result.reusable &&= isSmallEnoughToKeep(cache.sourceBytes);
  send(RESULT, encodeMessage({ head: result }));
  if (!shouldSample) continue;
  // The runtime gets to finish deferred work, such as optimising code, before the loop blocks
  // again.
  await new Promise(setImmediate);
  collectIfGrown();
}
