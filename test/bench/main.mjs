// Small jobs on Dunlin and on each peer that is found, each with a server and one agent.
// The systems work one after the other, and then all idle at once.
import { once } from "node:events";
import { closeSync, fdatasyncSync, openSync, writeSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import * as bacalhau from "./contenders/bacalhau.mjs";
import * as dunlin from "./contenders/dunlin.mjs";
import * as nomad from "./contenders/nomad.mjs";
import {
  Bench,
  COMPUTE,
  exchange,
  fromManyClients,
  majorFaults,
  peaksDuring,
  percentile,
  processorSeconds,
  pssMiB,
  show,
  sumOver,
  timeEach,
  timeOf,
  timesOf,
} from "./harness.mjs";

const CONTENDERS = { dunlin, nomad, bacalhau };
const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    only: { type: "string", default: Object.keys(CONTENDERS).join() },
    "idle-seconds": { type: "string", default: "300" },
    "idle-rounds": { type: "string", default: "1" },
    "sync-ms": { type: "string", default: "0,10" },
  },
});
const [idleSeconds, idleRounds] = [flags["idle-seconds"], flags["idle-rounds"]].map(Number);
const syncDelays = flags["sync-ms"].split(",").map(Number);
const chosen = flags.only.split(",");
if (!chosen.every((name) => name in CONTENDERS))
  throw new Error(`--only takes a list of these: ${Object.keys(CONTENDERS).join()}`);
if (![idleSeconds, idleRounds - 1, ...syncDelays].every((number) => number >= 0))
  throw new Error("--idle-seconds and --sync-ms take numbers, and --idle-rounds one above 0");

/** A peer gets fewer jobs, or it would take a quarter of an hour. So does a slow disk. */
const COUNTS = {
  ours: { warmUp: 200, inRow: 1000, burst: 5000 },
  theirs: { warmUp: 5, inRow: 50, burst: 200 },
  oursSlowed: { warmUp: 20, inRow: 100, burst: 2000 },
  theirsSlowed: { warmUp: 2, inRow: 10, burst: 64 },
};
const COMPUTE_RUNS = 3;
/** Idle memory is also read this early, since some kernels drop a program's unused pages later. */
const SETTLING_SECONDS = 45;

const MEASURES = {
  median: { name: "Warm job, submit to result: median", unit: "ms" },
  p99: { name: "The same: p99, or the slowest", unit: "ms" },
  exit: { name: "Submit to the task's exit: median", unit: "ms", against: "median" },
  next: { name: `The next job after ${idleSeconds} idle seconds`, unit: "ms" },
  faults: { name: "The same: waits for code from disk", unit: "faults", against: "nothing" },
  rate: { name: "A burst, all submitted at once", unit: "a second", isMoreBetter: true },
  flow: { name: "From clients that each wait", unit: "a second", isMoreBetter: true },
  peak: { name: "The agent's processes in bursts: peak", unit: "MiB PSS" },
  idle: { name: "Idle agent, all processes", unit: "MiB PSS" },
  idleAnonymous: { name: "The same, without mapped files", unit: "MiB PSS" },
  serverMs: { name: "Processor for each job: server", unit: "ms" },
  agentMs: { name: "The same: agent, all processes", unit: "ms" },
  computeFirst: { name: "The compute module: first job", unit: "ms" },
  compute: { name: "The same: median of later jobs", unit: "ms" },
};

async function timeSyncs({ directory }) {
  const fd = openSync(join(directory, "probe"), "a");
  const result = await timeEach(200, () => {
    writeSync(fd, Buffer.alloc(4096));
    fdatasyncSync(fd);
  });
  closeSync(fd);
  return result;
}

/** Until the last result has been read. */
async function burstOf(count, { submit, awaitResult }) {
  const jobIds = [];
  await fromManyClients(count, async () => jobIds.push(await submit()));
  const oldestFirst = jobIds.values();
  await fromManyClients(count, () => awaitResult(oldestFirst.next().value));
}

/** `runOne` answers with the wall time at which the task exited, where the result comes much later. */
async function measureInRow({ runOne }, { warmUp, inRow }) {
  await timesOf(warmUp, runOne);
  const exits = [];
  const results = await timesOf(inRow, async () => {
    const startWallMs = Date.now();
    const exitWallMs = await runOne();
    if (exitWallMs) exits.push(exitWallMs - startWallMs);
  });
  return {
    median: percentile(results, 0.5),
    p99: percentile(results, 0.99),
    exit: percentile(exits, 0.5),
  };
}

async function measureBursts(system, { burst }) {
  const { serverPid, agentPid, runOne, runAmongMany = runOne } = system;
  const sample = () => pssMiB(agentPid);
  const used = () => [serverPid, agentPid].map((pid) => sumOver(pid, processorSeconds));
  const flow = await peaksDuring(sample, () => fromManyClients(burst, runAmongMany));
  const before = used();
  const atOnce = await peaksDuring(sample, () => burstOf(burst, system));
  const [serverMs, agentMs] = used().map((each, index) => (1000 * (each - before[index])) / burst);
  return {
    flow: (1000 * burst) / flow.ms,
    rate: (1000 * burst) / atOnce.ms,
    peak: Math.max(...flow.quarters, ...atOnce.quarters),
    serverMs,
    agentMs,
  };
}

async function measureCompute({ runnerOf }) {
  if (!runnerOf) return {};
  const [computeFirst, ...later] = await timesOf(1 + COMPUTE_RUNS, runnerOf(COMPUTE));
  return { computeFirst, compute: percentile(later, 0.5) };
}

/** The client's own code goes cold too, which would count against the first system to be timed. */
async function warmUpClient() {
  const server = createServer((_, response) => response.end("{}")).listen(0, "127.0.0.1");
  await once(server, "listening");
  await timesOf(20, () => exchange("POST", `http://127.0.0.1:${server.address().port}`, {}));
  server.close();
}

async function measureIdle(entries) {
  const rounds = new Map(entries.map((entry) => [entry, []]));
  for (let round = 0; round < idleRounds; round++) {
    const settlingSeconds = Math.min(SETTLING_SECONDS, idleSeconds);
    for (const seconds of [settlingSeconds, idleSeconds - settlingSeconds]) {
      await sleep(1000 * seconds);
      for (const { system, figures } of entries)
        for (const [key, field] of Object.entries({ idle: "Pss", idleAnonymous: "Pss_Anon" }))
          figures[key] = Math.max(figures[key] ?? 0, pssMiB(system.agentPid, field));
    }
    await warmUpClient();
    for (const entry of entries) {
      // What one system does after its job must not slow the next.
      await sleep(500);
      const { serverPid, agentPid, runOne } = entry.system;
      const faults = () => sumOver(serverPid, majorFaults) + sumOver(agentPid, majorFaults);
      const before = faults();
      rounds.get(entry).push({ next: await timeOf(runOne), faults: faults() - before });
    }
  }
  for (const [{ figures }, results] of rounds)
    for (const key of ["next", "faults"])
      figures[key] = percentile(
        results.map((result) => result[key]),
        0.5,
      );
}

function report({ title, figures }, ours) {
  console.log(`\n${title}`);
  for (const [key, { name, unit, against = key, isMoreBetter }] of Object.entries(MEASURES)) {
    const value = figures[key];
    if (value === undefined) continue;
    const ratio = ours && (isMoreBetter ? ours[against] / value : value / ours[against]);
    const versus = ratio ? ` (Dunlin does ${ratio.toFixed(1)} times as well)` : "";
    const digits = value < 100 && ["ms", "a second"].includes(unit) ? 1 : 0;
    show(`  ${name}`, `${value.toFixed(digits)} ${unit}${versus}`);
  }
}

const found = chosen.flatMap((name) => {
  const contender = CONTENDERS[name];
  const version = contender.version();
  if (version === undefined) console.log(`${contender.NAME} is left out. ${contender.HINT}`);
  return version === undefined ? [] : [{ contender, version }];
});
const entries = [];
try {
  for (const syncMs of syncDelays)
    for (const { contender, version } of found) {
      const isOurs = contender === dunlin;
      const counts = COUNTS[`${isOurs ? "ours" : "theirs"}${syncMs > 0 ? "Slowed" : ""}`];
      const slowed = syncMs > 0 ? `, each sync ${syncMs} ms slower` : "";
      const title = `${contender.NAME} ${version}${slowed}: ${counts.inRow} jobs in a row, and bursts of ${counts.burst}`;
      const bench = new Bench(flags.runtime, { isAgentApart: true });
      const entry = { bench, title, syncMs, isOurs };
      if (entries.push(entry) === 1) {
        bench.showMachine();
        show("One synced write to this disk", await timeSyncs(bench));
      }
      console.error(`Running ${title}…`);
      if (syncMs > 0) bench.slowSyncs(syncMs);
      const system = await contender.start(bench);
      const inRow = await measureInRow(system, counts);
      const figures = { ...inRow, ...(await measureBursts(system, counts)) };
      await system.tidyUp?.();
      Object.assign(entry, { system, figures });
    }
  console.error("Idling…");
  await measureIdle(entries);
  for (const { system, figures, syncMs } of entries)
    if (syncMs === 0) Object.assign(figures, await measureCompute(system));
  for (const entry of entries) {
    const ours = entries.find(({ isOurs, syncMs }) => isOurs && syncMs === entry.syncMs);
    report(entry, entry.isOurs ? undefined : ours?.figures);
  }
} finally {
  for (const { bench } of entries) await bench.close();
}
