// A query on five real agents, and the merge of a large simulated fleet's rows.
import { execFile } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import {
  Bench,
  COMMAND,
  callApi,
  exchange,
  freePort,
  fromRoot,
  percentile,
  processorSeconds,
  show,
  sumOver,
  timeEach,
  timeOf,
  timesOf,
  until,
} from "./harness.mjs";
import { enrol } from "./simulated-fleet.mjs";

const { values: flags } = parseArgs({
  strict: false,
  options: {
    runtime: { type: "string", default: "node" },
    nodes: { type: "string", default: "10000" },
  },
});
const [AGENTS, ROWS, SENSORS] = [5, 1000, 10];
const Query =
  "SELECT sensor, sum(value) AS total, count(*) AS n, sketch(value) AS s FROM readings GROUP BY sensor";
const Merge =
  "SELECT sensor, sum(n), sum(total) / sum(n), quantile(s, 0.95) FROM results GROUP BY sensor";

async function query(apiUrl, nodeCount, fields) {
  const { reply } = await exchange("POST", `${apiUrl}/api/v1/query`, { Query, Merge, ...fields });
  const counts = reply.Rows.map(([, count]) => count);
  if (counts.length !== SENSORS || counts.some((count) => count !== (nodeCount * ROWS) / SENSORS))
    throw new Error(`A wrong answer: ${JSON.stringify(reply).slice(0, 1000)}`);
  return reply;
}

/** Returns one node's output, for the simulated nodes to repeat. */
async function smallFleet(bench) {
  const data = join(bench.directory, "readings");
  mkdirSync(data);
  const lines = Array.from({ length: ROWS }, (_, at) => `s${at % SENSORS},${15 + (at % 97) / 10}`);
  writeFileSync(join(data, "today.csv"), ["sensor,value", ...lines, ""].join("\n"));
  const { apiUrl } = await bench.startOrchestrator({ dataDir: "small" });
  for (let index = 0; index < AGENTS; index++) {
    const { Token } = await callApi(apiUrl, "POST", "join-tokens");
    const own = ["--name", `pi-${index}`, "--allow-path", data, "--on-poor-health", "bid"];
    await bench.start(["agent", "--join", Token, ...own], /is connected/, {
      dataDir: `pi-${index}`,
    });
  }
  const path = join(data, "*.csv");
  const ask = () => query(apiUrl, AGENTS, { Tables: { readings: path } });
  show(`The first query on ${AGENTS} nodes`, `${(await timeOf(ask)).toFixed(0)} ms`);
  await timesOf(5, ask);
  const before = sumOver(process.pid, processorSeconds);
  show(`A query on ${AGENTS} warm nodes, by HTTP`, await timeEach(50, ask));
  const usedMs = ((sumOver(process.pid, processorSeconds) - before) * 1000) / 50;
  show("Its processor time, in all processes", `${usedMs.toFixed(0)} ms`);
  const args = [COMMAND, "query", Query, "-t", `readings=${path}`, "-m", Merge, "--api", apiUrl];
  const command = () => promisify(execFile)(process.execPath, args);
  show("The same, by the command", await timeEach(10, command));

  const { Items } = await callApi(apiUrl, "GET", `jobs/${(await ask()).JobID}/executions`);
  await bench.stopAll();
  return Items.find(({ RunOutput }) => RunOutput?.Stdout).RunOutput.Stdout;
}

async function largeFleet(bench, sqlOutput, count) {
  const [path, mqttPort] = [join(bench.directory, "fleet.json"), await freePort()];
  const fleet = await enrol(join(bench.directory, "large", "orchestrator"), count);
  const brokerUrl = `mqtts://127.0.0.1:${mqttPort}`;
  writeFileSync(path, JSON.stringify({ ...fleet, brokerUrl, sqlOutput }));
  const { apiUrl, pid } = await bench.startOrchestrator({ mqttPort, dataDir: "large" });
  const agents = fromRoot("test/bench/simulated-agents.mjs");
  bench.spawn(process.execPath, ["--max-old-space-size=8192", agents, path]);
  const areConnected = async () =>
    (await callApi(apiUrl, "GET", "fleet")).Items.every(({ State }) => State !== "Offline");
  await until("the fleet", areConnected, { everyMs: 1000, timeoutMs: 300_000 });

  const [startMs, startSeconds] = [Date.now(), sumOver(pid, processorSeconds)];
  const pings = [];
  let endMs;
  const asking = query(apiUrl, count).finally(() => {
    endMs = Date.now();
  });
  asking.catch(() => {});
  while (!endMs) {
    const ping = () => exchange("GET", `${apiUrl}/api/v1/agent/alive`);
    pings.push({ atMs: Date.now(), ms: await timeOf(ping) });
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
  const usedSeconds = sumOver(pid, processorSeconds) - startSeconds;
  const { Job } = await callApi(apiUrl, "GET", `jobs/${(await asking).JobID}`);
  const jobEndMs = Job.ModifyTime / 1e6;
  const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
  show(
    `A query on ${count} simulated nodes`,
    `${seconds(endMs - startMs)} (processor, with the merge: ${usedSeconds.toFixed(1)} s)`,
  );
  show("From the last node's rows to the answer", seconds(endMs - jobEndMs));
  const waits = pings.filter(({ atMs }) => atMs >= jobEndMs).map(({ ms }) => ms);
  show("The slowest other request meanwhile", `${percentile(waits, 1)?.toFixed(0)} ms`);
}

const bench = new Bench(flags.runtime);
try {
  bench.showMachine();
  const sqlOutput = await smallFleet(bench);
  if (Number(flags.nodes) > 0) await largeFleet(bench, sqlOutput, Number(flags.nodes));
} finally {
  await bench.close();
}
