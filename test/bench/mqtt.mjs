// Sends readings through a real Mosquitto to a handler, to a module and to Node-RED. Linux only.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import {
  Bench,
  callApi,
  freePort,
  fromRoot,
  inline,
  peaksDuring,
  percentile,
  processorSeconds,
  pssMiB,
  show,
  sumOver,
  timeOf,
  until,
} from "./harness.mjs";
import { startNodeRed } from "./node-red.mjs";
import { Sensor } from "./sensor.mjs";
import { startMosquitto } from "./services.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    only: { type: "string", multiple: true },
    "node-red": { type: "string" },
    seconds: { type: "string", default: "3" },
    rate: { type: "string", default: "1000" },
    backlog: { type: "string" },
  },
});
/** Each contender is tried with each of these many readings unanswered, and its best rate counts. */
const WINDOWS = [100, 500, 2000, 8000];
const ROUNDS = 3;
const [FROM, TO] = ["sensors/#", "alerts/bench"];
const JSON_READING = (n) => `{"id":${n},"sensor":"boiler","value":21.5}`;

const HANDLER = `export function onMessage(message, state, emit) {
  const { id, value } = JSON.parse(message.text);
  state.count = (state.count ?? 0) + 1;
  state.sum = (state.sum ?? 0) + value;
  emit({ id, mean: state.sum / state.count });
}`;
const FUNCTION_NODE = `const { id, value } = JSON.parse(msg.payload);
context.count = (context.count ?? 0) + 1;
context.sum = (context.sum ?? 0) + value;
return { payload: JSON.stringify({ id, mean: context.sum / context.count }) };`;
const FILTER = { Source: inline(readFileSync(fromRoot("wasm-examples/sensors/filter.wasm"))) };

const bench = new Bench(flags.runtime);
const port = await freePort();
/** The generator has a Unix socket, which costs Mosquitto less than TCP does. */
const socketPath = join(bench.directory, "mqtt");

async function startBroker() {
  const path = join(bench.directory, "mosquitto.conf");
  const settings = [
    `listener ${port} 127.0.0.1`,
    `listener 0 ${socketPath}`,
    `user ${userInfo().username}`,
    "allow_anonymous true",
    "set_tcp_nodelay true",
    "max_inflight_messages 0",
    "max_queued_messages 1000000",
    "log_dest none",
  ];
  writeFileSync(path, `${settings.join("\n")}\n`);
  return (await startMosquitto(bench, path, port)).pid;
}

async function startAgent() {
  rmSync(join(bench.directory, "data"), { recursive: true, force: true });
  const { apiUrl, agentPid } = await bench.startFleet([
    ...["--site-broker", `mqtt://127.0.0.1:${port}`, "--queue-size", "10GiB"],
    ...["--allow-topic", FROM, "--allow-topic", "alerts/#:rw"],
  ]);
  const submit = (Engine, more) =>
    callApi(apiUrl, "POST", "jobs", {
      Name: "bench",
      Type: "daemon",
      Trigger: { MQTT: { Topic: FROM } },
      Tasks: [
        {
          Name: "main",
          Engine,
          ...more,
          Env: { THRESHOLD: "0" },
          Publisher: { Type: "mqtt", Params: { Topic: TO } },
        },
      ],
    });
  return { apiUrl, pid: agentPid, submit };
}

async function startJob(Engine) {
  const agent = await startAgent();
  await agent.submit(Engine);
  return agent;
}

const script = (Code) => ({ Type: "javascript", Params: { Code } });
const CONTENDERS = {
  handler: { payloadOf: JSON_READING, start: () => startJob(script(HANDLER)) },
  module: {
    payloadOf: String,
    start: () => startJob({ Type: "wasm", Params: { EntryModule: FILTER } }),
  },
  "node-red": flags["node-red"] && {
    payloadOf: JSON_READING,
    start: () =>
      startNodeRed(bench, flags["node-red"], { port, from: FROM, to: TO, body: FUNCTION_NODE }),
  },
};

const fieldOf = (file, name) => (pid) =>
  Number(
    new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(readFileSync(`/proc/${pid}/${file}`, "utf8"))[1],
  );
const count = (number) => Math.round(number).toLocaleString("en");
const openSensor = (payloadOf, answers = TO) =>
  Sensor.open(socketPath, { topic: "sensors/bench", answers, payloadOf });

/** Floods for about `--seconds`, and returns the rate and what each message has cost. */
async function measureFlood(sensor, pids, window, expectedRate) {
  const messages = Math.ceil(expectedRate * Number(flags.seconds));
  const usage = () => ({
    own: processorSeconds(pids.contender),
    all: sumOver(pids.contender, processorSeconds),
    broker: processorSeconds(pids.broker),
    generator: processorSeconds(process.pid),
    written: sumOver(pids.contender, fieldOf("io", "write_bytes")),
  });
  const before = usage();
  const { ms, quarters } = await peaksDuring(
    () => pssMiB(pids.contender),
    () => sensor.flood(messages, window),
  );
  const each = Object.entries(usage()).map(([name, used]) => [
    name,
    (used - before[name]) / messages,
  ]);
  return {
    window,
    rate: (1000 * messages) / ms,
    pss: Math.max(...quarters),
    ...Object.fromEntries(each),
  };
}

async function measure(name, { payloadOf, start }) {
  const pids = { broker: await startBroker(), contender: (await start()).pid };
  const sensor = await openSensor(payloadOf);
  await sensor.whenAnswered();
  const floods = [];
  for (const window of WINDOWS) {
    const trialMs = await timeOf(() => sensor.flood(20_000, window));
    floods.push(await measureFlood(sensor, pids, window, 20_000_000 / trialMs));
  }
  const byRate = (a, b) => a.rate - b.rate;
  const { window, rate } = floods.toSorted(byRate).at(-1);
  const rounds = [];
  while (rounds.length < ROUNDS) rounds.push(await measureFlood(sensor, pids, window, rate));
  const best = rounds.sort(byRate)[ROUNDS >> 1];
  const delays = await sensor.pace(10 * Number(flags.rate), Number(flags.rate));
  const us = (seconds) => `${(1e6 * seconds).toFixed(1)} µs`;
  const ms = (share) => `${percentile(delays, share).toFixed(2)} ms`;
  console.log(`\n${name}`);
  show(
    "A second, by readings unanswered",
    floods.map((each) => `${each.window}: ${count(each.rate)}`).join("; "),
  );
  show(
    `A second, ${ROUNDS} rounds at ${window}`,
    rounds.map((each) => count(each.rate)).join("; "),
  );
  show(
    "Processor time for each",
    `${us(best.all)}, of which ${us(best.all - best.own)} in runners`,
  );
  show("Beside it", `Mosquitto ${us(best.broker)}, load generator ${us(best.generator)}`);
  show("Bytes written for each", best.written.toFixed(0));
  show("Most PSS at that rate", `${Math.max(...rounds.map(({ pss }) => pss))} MiB`);
  show(`Delay at ${flags.rate} a second`, `median ${ms(0.5)}, p99 ${ms(0.99)}`);
  show("Out of order or repeated", String(sensor.misplaced));
  sensor.close();
}

/** The generator takes its own readings as answers, which gives the most that the rest could do. */
async function measureBrokerAlone() {
  await startBroker();
  const sensor = await openSensor(JSON_READING, FROM);
  const ms = await timeOf(() => sensor.flood(500_000, 2000));
  show("Generator and Mosquitto alone, one pass", `${count(500_000_000 / ms)} a second`);
  sensor.close();
}

/** A first version that never returns lets the readings pile up, and the handler then takes over. */
async function measureBacklog(messages) {
  await startBroker();
  const { apiUrl, pid, submit } = await startAgent();
  const stuck = "export const onMessage = () => new Promise((end) => setTimeout(end, 8e7));";
  await submit(script(stuck), { Timeouts: { ExecutionTimeout: 86_400 } });
  const whenWaiting = (least) =>
    until("the queue", async () => {
      const [{ Queue, WaitsBecause }] = (await callApi(apiUrl, "GET", "jobs/bench/trigger")).Items;
      return !WaitsBecause && Queue.Waiting >= least;
    });
  await whenWaiting(0);
  const sensor = await openSensor(JSON_READING);
  const fill = async () => {
    while (sensor.sent < messages) {
      await sensor.fill(Math.min(100_000, messages - sensor.sent), 2000);
      // Mosquitto drops what exceeds its queue.
      await whenWaiting(sensor.sent - 800_000);
    }
    await whenWaiting(messages);
  };
  const report = async (what, work) => {
    const { ms, quarters } = await peaksDuring(() => pssMiB(pid), work);
    show(
      what,
      `${count((1000 * messages) / ms)} a second; PSS by quarter ${quarters.join(", ")} MiB`,
    );
  };
  await report(`Storing ${count(messages)}`, fill);
  await submit(script(HANDLER));
  await report("Draining them through the handler", () => sensor.flood(0, 0));
  show("Out of order or repeated", String(sensor.misplaced));
  sensor.close();
}

try {
  bench.showMachine();
  if (flags.backlog) await measureBacklog(Number(flags.backlog));
  else {
    if (!flags.only) await measureBrokerAlone();
    for (const [name, contender] of Object.entries(CONTENDERS)) {
      await bench.stopAll();
      if (contender && (flags.only?.includes(name) ?? true)) await measure(name, contender);
    }
  }
} finally {
  await bench.close();
}
process.exit();
