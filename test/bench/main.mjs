// Small jobs on Dunlin and on each peer that is found, one after the other: a server, and one agent.
import { closeSync, fdatasyncSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import * as bacalhau from "./contenders/bacalhau.mjs";
import * as dunlin from "./contenders/dunlin.mjs";
import * as nomad from "./contenders/nomad.mjs";
import {
  Bench,
  fromManyClients,
  percentile,
  residentMiB,
  show,
  sumOver,
  timeEach,
  timeOf,
} from "./harness.mjs";

const { values: flags } = parseArgs({ options: { runtime: { type: "string", default: "node" } } });
const DRAINING_MS = 30_000;

/** A peer gets fewer jobs, or it would take a quarter of an hour. */
const OURS = { warmUp: 200, inRow: 1000, burst: 5000 };
const THEIRS = { warmUp: 5, inRow: 50, burst: 200 };

const MEASURES = {
  median: { name: "Submit to result: median", unit: "ms" },
  p99: { name: "The same: p99, or the slowest of 50", unit: "ms" },
  exit: { name: "Submit to the task's exit: median", unit: "ms", against: "median" },
  flow: { name: "From clients that each wait", unit: "a second", isMoreBetter: true },
  rate: { name: "A burst, all submitted at once", unit: "a second", isMoreBetter: true },
  warm: { name: "The agent's processes, after the burst", unit: "MiB" },
  idle: { name: "The same, 30 s later", unit: "MiB" },
  next: { name: "The next job", unit: "ms" },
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
async function measure(contender, { warmUp, inRow, burst }) {
  const { agentPid, runOne, runAmongMany = runOne, tidyUp } = contender;
  const rateOf = async (work) => (1000 * burst) / (await timeOf(work));
  for (let count = 0; count < warmUp; count++) await runOne();
  const [results, exits] = [[], []];
  while (results.length < inRow) {
    const [startWallMs, startMs] = [Date.now(), performance.now()];
    const exitWallMs = await runOne();
    results.push(performance.now() - startMs);
    if (exitWallMs) exits.push(exitWallMs - startWallMs);
  }
  const flow = await rateOf(() => fromManyClients(burst, runAmongMany));
  const rate = await rateOf(() => burstOf(burst, contender));
  const warm = sumOver(agentPid, residentMiB);
  await tidyUp?.();
  await sleep(DRAINING_MS);
  return {
    median: percentile(results, 0.5),
    p99: percentile(results, 0.99),
    exit: percentile(exits, 0.5),
    flow,
    rate,
    warm,
    idle: sumOver(agentPid, residentMiB),
    next: await timeOf(runOne),
  };
}

function report(figures, ours) {
  for (const [key, { name, unit, against = key, isMoreBetter }] of Object.entries(MEASURES)) {
    const value = figures[key];
    if (value === undefined) continue;
    const ratio = ours && (isMoreBetter ? ours[against] / value : value / ours[against]);
    const versus = ours ? ` (Dunlin does ${ratio.toFixed(1)} times as well)` : "";
    show(`  ${name}`, `${value.toFixed(value < 100 && unit !== "MiB" ? 1 : 0)} ${unit}${versus}`);
  }
}

let ours;
for (const contender of [dunlin, nomad, bacalhau]) {
  const version = contender.version();
  if (version === undefined) {
    console.log(`\n${contender.NAME} is left out. ${contender.HINT}`);
    continue;
  }
  const bench = new Bench(flags.runtime);
  const counts = ours ? THEIRS : OURS;
  try {
    if (!ours) {
      bench.showMachine();
      show("One synced write to this disk", await timeSyncs(bench));
    }
    console.log(
      `\n${contender.NAME} ${version}: ${counts.inRow} jobs in a row, and a burst of ${counts.burst}`,
    );
    const figures = await measure(await contender.start(bench), counts);
    report(figures, ours);
    ours ??= figures;
  } finally {
    await bench.close();
  }
}
