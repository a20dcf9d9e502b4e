/** The runner process: takes one request at a time, and gives each a fresh instance. */
import { extname } from "node:path";
import { STDOUT } from "../../../../core/base/frames.ts";
import { enableFeatures, ownSupport } from "../binary/runtime-features.ts";
import {
  encodeMessage,
  type IdleRequest,
  MEASURE_MEMORY,
  type Message,
  READY,
  RESULT,
  type RunnerInfo,
  type RunRequest,
} from "../runner-protocol.ts";
import { isInSync, receive, send, sendLater } from "../to-host/stdio.ts";
import { execute } from "./execute.ts";
import { collectIfGrown, isSampleDue, isSmallEnoughToKeep } from "./garbage.ts";
import { measureLargestMemory } from "./memories.ts";
import { ModuleCache } from "./module-cache.ts";
import { prepareToIdle } from "./prepare-to-idle.ts";

/** A series ends after this long, so that its other runs can go to a runner that is free. */
const SERIES_MS_MAX = 50;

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
  const { head, bytes } = receive<RunRequest | IdleRequest>();
  if ("idle" in head) {
    send(RESULT, encodeMessage({ head: await prepareToIdle(head.idle, cache) }));
    continue;
  }
  const runs = runsIn({ head, bytes });
  const endMs = performance.now() + SERIES_MS_MAX;
  for (const [index, run] of runs.entries()) {
    const result = await execute(run, cache, run.head.isStdoutCaptured ? holdStdout : send);
    result.reusable &&= isInSync();
    const shouldSample = isSampleDue();
    if (shouldSample) result.reusable &&= isSmallEnoughToKeep(cache.sourceBytes);
    result.hasNext = result.reusable && index + 1 < runs.length && performance.now() < endMs;
    send(RESULT, encodeMessage({ head: result }));
    if (shouldSample) {
      // The runtime gets to finish deferred work, such as optimising code, before the loop blocks
      // again.
      await new Promise(setImmediate);
      collectIfGrown();
    }
    if (!result.hasNext) break;
  }
}

function holdStdout(stream: number, bytes: Uint8Array): void {
  (stream === STDOUT ? sendLater : send)(stream, bytes);
}

function runsIn({ head, bytes = new Uint8Array() }: Message<RunRequest>): Message<RunRequest>[] {
  const { following = [] } = head;
  let end = following.reduce((length, { stdinBytes }) => length - stdinBytes, bytes.length);
  const runs = [{ head, bytes: bytes.subarray(0, end) }];
  for (const { env, stdinBytes } of following) {
    const stdin = bytes.subarray(end, end + stdinBytes);
    runs.push({ head: { ...head, env: { ...head.env, ...env } }, bytes: stdin });
    end += stdinBytes;
  }
  return runs;
}
