// One node's query beside Debian's sqlite3, and a query on a file far larger than its memory.
import { execFile } from "node:child_process";
import { appendFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import {
  Bench,
  exchange,
  percentile,
  processorSeconds,
  residentMiB,
  show,
  sumOver,
  timeOf,
  withDescendants,
} from "./harness.mjs";

const { values: flags } = parseArgs({
  strict: false,
  options: {
    runtime: { type: "string", default: "node" },
    rounds: { type: "string", default: "7" },
  },
});
const bench = new Bench(flags.runtime);
const [ROWS, SENSORS, MEMORY_MIB] = [1_000_000, 100, 32];
const groupedBy = (key) =>
  `SELECT ${key}, count(*) AS n, avg(value) AS mean, max(value) AS high FROM readings GROUP BY 1`;

function writeReadings(name, rows) {
  const path = join(bench.directory, name);
  appendFileSync(path, "time,sensor,value\n");
  let seed = 1;
  const next = (limit) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % limit;
  };
  for (let start = 0; start < rows; start += 100_000) {
    const line = (_, at) =>
      `${1_700_000_000 + start + at},sensor-${next(SENSORS)},${(next(100_000) / 100).toFixed(2)}\n`;
    appendFileSync(path, Array.from({ length: 100_000 }, line).join(""));
  }
  return path;
}

async function ask(apiUrl, Query, path, more) {
  const request = { Query, Tables: { readings: path }, ...more };
  const { reply } = await exchange("POST", `${apiUrl}/api/v1/query`, request);
  if (reply.Answered?.length !== 1) throw new Error(JSON.stringify(reply));
  return reply.Rows.map((row) => row.slice(1));
}

async function native(query, path) {
  const create = "CREATE TABLE readings (time INTEGER, sensor TEXT, value REAL)";
  const args = ["-json", ":memory:", create, `.import --csv --skip 1 ${path} readings`, query];
  return JSON.parse((await promisify(execFile)("sqlite3", args)).stdout).map(Object.values);
}

/** The two take turns, so that both meet the same load on the machine. */
async function compare(name, query, apiUrl, path) {
  const sides = { Dunlin: () => ask(apiUrl, query, path), sqlite3: () => native(query, path) };
  const runs = { Dunlin: [], sqlite3: [] };
  for (let round = 0; round < Number(flags.rounds); round++) {
    const answers = [];
    for (const [side, run] of Object.entries(sides)) {
      const before = sumOver(process.pid, processorSeconds);
      const ms = await timeOf(async () => answers.push((await run()).flat()));
      runs[side].push({ ms, usedMs: 1000 * (sumOver(process.pid, processorSeconds) - before) });
    }
    const [own, theirs] = answers;
    // Newer versions of SQLite round a sum less.
    const agrees = (value, at) => value === own[at] || Math.abs(value - own[at]) < 1e-9;
    if (own.length !== theirs.length || !theirs.every(agrees))
      throw new Error("The answers differ");
  }
  console.log(name);
  for (const [side, all] of Object.entries(runs)) {
    const median = (field) =>
      percentile(
        all.map((run) => run[field]),
        0.5,
      ).toFixed(0);
    show(
      `  ${side}`,
      `${median("ms")} ms, processor ${median("usedMs")} ms, first ${all[0].ms.toFixed(0)} ms`,
    );
  }
}

try {
  bench.showMachine();
  const path = writeReadings("million.csv", ROWS);
  const large = writeReadings("large.csv", 13 * ROWS);
  const agentFlags = ["--allow-path", bench.directory, "--on-poor-health", "bid"];
  const { apiUrl, agentPid } = await bench.startFleet(agentFlags);
  await compare("GROUP BY a column", groupedBy("sensor"), apiUrl, path);
  await compare("GROUP BY an expression", groupedBy("time / 3600 AS hour"), apiUrl, path);

  let [peakMiB, rows] = [0, []];
  const sampling = setInterval(() => {
    try {
      for (const pid of withDescendants(agentPid).slice(1))
        peakMiB = Math.max(peakMiB, residentMiB(pid, "RssAnon"));
    } catch {
      // A runner ended meanwhile.
    }
  }, 50);
  const ms = await timeOf(async () => {
    rows = await ask(apiUrl, groupedBy("sensor"), large, { Memory: `${MEMORY_MIB}MiB` });
  }).finally(() => clearInterval(sampling));
  if (rows.reduce((sum, [, count]) => sum + count, 0) !== 13 * ROWS)
    throw new Error("Rows are missing");
  show(
    `${(statSync(large).size / 2 ** 20).toFixed(0)} MiB with a limit of ${MEMORY_MIB} MiB`,
    `${(ms / 1000).toFixed(1)} s, runner at most ${peakMiB} MiB`,
  );
} finally {
  await bench.close();
}
