// One orchestrator, and a fleet of simulated agents on real connections.
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import {
  Bench,
  callApi,
  freePort,
  fromRoot,
  processorSeconds,
  residentMiB,
  show,
  timeEach,
  until,
} from "./harness.mjs";
import { fleetBroker } from "./services.mjs";
import { enrol } from "./simulated-fleet.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    nodes: { type: "string", default: "10000" },
    mosquitto: { type: "boolean", default: false },
  },
});
const NODES = Number(flags.nodes);
const ROUTES = [
  "jobs",
  "nodes?limit=100",
  "nodes/n1",
  "fleet",
  "jobs/daemon",
  "jobs/daemon/nodes?limit=100",
];
const jobOf = (Type, ends, more) => ({
  Type,
  Tasks: [{ Name: "t", Engine: { Type: "simulated", Params: { ends } } }],
  ...more,
});

const bench = new Bench(flags.runtime);
try {
  bench.showMachine();
  const [path, mqttPort] = [join(bench.directory, "fleet.json"), await freePort()];
  const fleet = await enrol(join(bench.directory, "data", "orchestrator"), NODES);
  const broker = flags.mosquitto ? await fleetBroker(bench) : undefined;
  let mosquitto = await broker?.start();
  const brokerUrl = broker?.url ?? `mqtts://127.0.0.1:${mqttPort}`;
  writeFileSync(path, JSON.stringify({ ...fleet, brokerUrl }));
  let hub = await bench.startOrchestrator(
    broker ? { flags: ["--broker", brokerUrl] } : { mqttPort },
  );
  const call = (...args) => callApi(hub.apiUrl, ...args);
  const allAre = (isSo) =>
    until("the fleet", async () => (await call("GET", "fleet")).Items.every(isSo), {
      everyMs: 1000,
      timeoutMs: 300_000,
    });
  const agents = bench.spawn(process.execPath, [
    "--max-old-space-size=8192",
    fromRoot("test/bench/simulated-agents.mjs"),
    path,
  ]);
  async function timed(name, work) {
    const used = () =>
      [hub.pid, agents.pid].map((pid) => (existsSync(`/proc/${pid}`) ? processorSeconds(pid) : 0));
    const [startMs, before] = [performance.now(), used()];
    await work();
    const [ours, theirs] = used().map((seconds, at) => (seconds - before[at]).toFixed(1));
    show(
      name,
      `${((performance.now() - startMs) / 1000).toFixed(1)} s (processor: orchestrator ${ours} s, agents ${theirs} s)`,
    );
  }

  await timed(`All ${NODES} connected`, () => allAre(({ State }) => State !== "Offline"));
  await sleep(5000);
  await timed("An ops job on all", async () => {
    const { JobID } = await call("POST", "jobs", jobOf("ops", true));
    const { Message } = (await call("GET", `jobs/${JobID}?wait=300s`)).Job.State;
    if (!Message.startsWith(`${NODES} of ${NODES}`)) throw new Error(Message);
  });
  await timed("A daemon placed on all", async () => {
    await call("POST", "jobs", jobOf("daemon", false, { Name: "daemon" }));
    while (
      (await call("GET", "jobs/daemon/nodes?limit=1")).Summary.some(
        ({ State }) => State !== "Running",
      )
    )
      await sleep(1000);
  });
  await sleep(15_000);
  show("The orchestrator's memory, settled", `${residentMiB(hub.pid)} MiB`);
  for (const route of ROUTES) show(`GET ${route}`, await timeEach(200, () => call("GET", route)));
  show(
    "GET /metrics",
    await timeEach(200, async () => (await fetch(`${hub.apiUrl}/metrics`)).text()),
  );
  show(
    "A batch job, submit to result",
    await timeEach(200, () => call("POST", "jobs?wait=60s", jobOf("batch", true))),
  );
  show("The orchestrator's memory", `${residentMiB(hub.pid)} MiB`);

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
  const copies = [...(await daemonCopies())];
  if (copies.length !== NODES) throw new Error(`Only ${copies.length} copies run`);
  if (broker) {
    mosquitto.kill("SIGKILL");
    await allAre(({ State }) => State === "Offline");
  } else await hub.kill();
  await timed("All back, after the broker's SIGKILL", async () => {
    if (broker) mosquitto = await broker.start();
    else hub = await bench.startOrchestrator({ mqttPort });
    await allAre(({ State }) => State !== "Offline");
  });
  // One that was given up on would have been started anew.
  const copiesAfter = await daemonCopies();
  show("Copies that were taken for lost", copies.filter((id) => !copiesAfter.has(id)).length);
  show("The orchestrator's memory", `${residentMiB(hub.pid)} MiB`);
} finally {
  await bench.close();
}
