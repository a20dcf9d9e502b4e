// One orchestrator, and a fleet of simulated agents on real connections.
import { chmodSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import {
  Bench,
  callApi,
  freePort,
  fromRoot,
  percentile,
  processorSeconds,
  residentMiB,
  show,
  timeEach,
  timeOf,
  until,
} from "./harness.mjs";
import { bridge, fleetBroker, S3_VARIABLES, startMinio, startPostgres } from "./services.mjs";
import { enrol } from "./simulated-fleet.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    nodes: { type: "string", default: "10000" },
    mosquitto: { type: "boolean", default: false },
    postgres: { type: "boolean", default: false },
    // A process may open only so many files, so a larger fleet gets more brokers and agent processes.
    "per-process": { type: "string", default: "10000" },
  },
});
const NODES = Number(flags.nodes);
const PARTS = Math.ceil(NODES / Number(flags["per-process"]));
const REQUESTS = 10;
const ROUTES = [
  "jobs",
  "nodes?limit=100",
  "nodes/n1",
  "fleet",
  "jobs/daemon",
  "jobs/daemon/nodes?limit=100",
  "jobs/daemon/executions?limit=100",
  "queues",
  "/metrics",
];
const jobOf = (Type, ends, more) => ({
  Type,
  Tasks: [{ Name: "t", Engine: { Type: "simulated", Params: { ends } } }],
  ...more,
});

const bench = new Bench(flags.runtime);
try {
  bench.showMachine();
  const [mqttPort, watchPort] = [await freePort(), await freePort()];
  const fleet = await enrol(join(bench.directory, "data", "orchestrator"), NODES);
  const brokers = [];
  while (flags.mosquitto && brokers.length < PARTS)
    brokers.push(await fleetBroker(bench, "data", `broker-${brokers.length}`));
  const [broker, ...bridged] = brokers;
  for (const each of bridged) bridge(each, broker, fleet.newIdentity());
  let mosquittos = [];
  async function startBrokers() {
    mosquittos = [];
    for (const each of brokers) mosquittos.push(await each.start());
  }
  await startBrokers();

  const options = { mqttPort, flags: broker ? ["--broker", broker.url] : [], env: {} };
  if (flags.postgres) {
    // For PostgreSQL, where it runs as another user.
    chmodSync(bench.directory, 0o711);
    // The orchestrator moves the enrolled nodes into the database when it first starts.
    options.flags.push("--store", await startPostgres(bench), "--blobs", "s3://bench/blobs");
    options.flags.push("--s3-endpoint", await startMinio(bench));
    Object.assign(options.env, S3_VARIABLES);
  }
  const isWatched = flags.runtime === "node";
  if (isWatched) {
    options.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ""} --import=${new URL("loop-watch.mjs", import.meta.url)}`;
    options.env.LOOP_WATCH_PORT = watchPort;
  }
  let hub = await bench.startOrchestrator(options);
  const call = (...args) => callApi(hub.apiUrl, ...args);
  const allAre = (isSo) =>
    until("the fleet", async () => (await call("GET", "fleet")).Items.every(isSo), {
      everyMs: Math.max(1000, NODES / 10),
      timeoutMs: 900_000,
    });
  const agents = Array.from({ length: PARTS }, (_, part) => {
    const path = join(bench.directory, `fleet-${part}.json`);
    const nodes = fleet.nodes.filter((_, at) => at % PARTS === part);
    const brokerUrl = brokers[part]?.url ?? `mqtts://127.0.0.1:${mqttPort}`;
    writeFileSync(path, JSON.stringify({ ...fleet, nodes, brokerUrl }));
    const script = fromRoot("test/bench/simulated-agents.mjs");
    return bench.spawn(process.execPath, ["--max-old-space-size=8192", script, path]);
  });
  const sumOf = (processes, read) =>
    processes.reduce((sum, { pid }) => sum + (existsSync(`/proc/${pid}`) ? read(pid) : 0), 0);
  function showMemory(name) {
    const [ours, brokers, theirs] = [[hub], mosquittos, agents].map((each) =>
      sumOf(each, residentMiB),
    );
    show(name, `orchestrator ${ours} MiB, Mosquitto ${brokers} MiB, agents ${theirs} MiB`);
  }
  async function timed(name, work) {
    const used = () => [[hub], mosquittos, agents].map((each) => sumOf(each, processorSeconds));
    const [startMs, before] = [performance.now(), used()];
    await work();
    const [ours, brokers, theirs] = used().map((seconds, at) => (seconds - before[at]).toFixed(1));
    show(
      name,
      `${((performance.now() - startMs) / 1000).toFixed(1)} s (processor: orchestrator ${ours} s, Mosquitto ${brokers} s, agents ${theirs} s)`,
    );
  }

  async function timeRoute(route) {
    const url = new URL(route, `${hub.apiUrl}/api/v1/orchestrator/`);
    const watch = async (step) => (await fetch(`http://127.0.0.1:${watchPort}/${step}`)).json();
    const samples = [];
    while (samples.length < REQUESTS) {
      if (isWatched) await watch("start");
      const ms = await timeOf(async () => {
        const response = await fetch(url);
        const text = await response.text();
        if (!response.ok) throw new Error(`GET ${route}: ${text}`);
      });
      samples.push({ ms, ...(isWatched && (await watch("stop"))) });
    }
    const spread = (kind) => {
      const times = samples.map((sample) => sample[kind]);
      return `${percentile(times, 0.5).toFixed(0)} / ${percentile(times, 1).toFixed(0)} ms`;
    };
    const held = () =>
      `, holds the loop ${spread("elapsedMs")} (processor: ${spread("processorMs")})`;
    show(`GET ${route}`, spread("ms") + (isWatched ? held() : ""));
  }

  await timed(`All ${NODES} connected`, () => allAre(({ State }) => State !== "Offline"));
  await sleep(5000);
  await timed("An ops job on all", async () => {
    const { JobID } = await call("POST", "jobs", jobOf("ops", true));
    const { Message } = (await call("GET", `jobs/${JobID}?wait=300s`)).Job.State;
    if (!Message.startsWith(`${NODES} of ${NODES}`)) throw new Error(Message);
  });
  await timed("A daemon placed on all", async () => {
    // By default a daemon's copies are never taken for lost. This is the default of other jobs.
    const Disconnect = { ReplaceAfter: "5m" };
    await call("POST", "jobs", jobOf("daemon", false, { Name: "daemon", Disconnect }));
    while (
      (await call("GET", "jobs/daemon/nodes?limit=1")).Summary.some(
        ({ State }) => State !== "Running",
      )
    )
      await sleep(1000);
  });
  await until("every copy to run", async () => (await daemonCopies()).size === NODES, {
    everyMs: 2000,
    timeoutMs: 300_000,
  });
  const copies = [...(await daemonCopies())];
  showMemory("Memory");
  show(`Each GET, ${REQUESTS} times`, "median / worst");
  for (const route of ROUTES) await timeRoute(route);
  show(
    "A batch job, submit to result",
    await timeEach(100, () => call("POST", "jobs?wait=60s", jobOf("batch", true))),
  );

  async function daemonCopies() {
    const running = new Set();
    let token = "";
    do {
      const page = await call("GET", `jobs/daemon/executions?limit=1000&next_token=${token}`);
      for (const { ID, ComputeState } of page.Items)
        if (ComputeState.Name === "Running") running.add(ID);
      token = page.NextToken;
    } while (token);
    return running;
  }
  if (broker) {
    for (const each of mosquittos) each.kill("SIGKILL");
    await allAre(({ State }) => State === "Offline");
  } else await hub.kill();
  await timed("All back, after the broker's SIGKILL", async () => {
    if (broker) await startBrokers();
    else hub = await bench.startOrchestrator(options);
    await allAre(({ State }) => State !== "Offline");
  });
  // One that was given up on would have been started anew.
  const copiesAfter = await daemonCopies();
  show("Copies that were taken for lost", copies.filter((id) => !copiesAfter.has(id)).length);
  showMemory("Memory afterwards");
} finally {
  await bench.close();
}
