// Sends readings through a real Mosquitto to the sensors example's filter, and times its alerts.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";

import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { connectAsync } from "mqtt";
import { Bench, freePort, fromRoot, percentile, show, timeEach, timeOf } from "./harness.mjs";
import { startMosquitto } from "./services.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    messages: { type: "string", default: "10000" },
    rate: { type: "string", default: "1000" },
    concurrency: { type: "string", default: "1" },
    append: { type: "boolean", default: false },
  },
});
const MESSAGES = Number(flags.messages);
const SINGLE_MESSAGES = 1000;
const WARM_UP_MESSAGES = 5000;
/** Well within the trigger's default backlog, so that the filter is never idle and drops nothing. */
const UNANSWERED_MAX = 100;
const QUIET_MS_MAX = 3000;

const bench = new Bench(flags.runtime);
const readings = join(bench.directory, "readings");

async function startSiteBroker() {
  const [path, port] = [join(bench.directory, "mosquitto.conf"), await freePort()];
  const settings = ["allow_anonymous true", "set_tcp_nodelay true", "log_dest none"];
  writeFileSync(path, [`listener ${port} 127.0.0.1`, ...settings, ""].join("\n"));
  await startMosquitto(bench, path, port);
  const url = `mqtt://127.0.0.1:${port}`;
  return { url, client: await connectAsync(url, { reconnectPeriod: 0 }) };
}

async function submitFilter(apiUrl) {
  const URL = `data:;base64,${readFileSync(fromRoot("wasm-examples/sensors/filter.wasm"), "base64")}`;
  const EntryModule = { Source: { Type: "inline", Params: { URL } } };
  const Params = { SourcePath: readings, ReadWrite: true, CreateAs: "dir" };
  const task = {
    Name: "filter",
    Engine: { Type: "wasm", Params: { EntryModule, Parameters: flags.append ? ["/in"] : [] } },
    Env: { THRESHOLD: "0" },
    InputSources: flags.append ? [{ Source: { Type: "local", Params }, Target: "/in" }] : [],
    Publisher: { Type: "mqtt", Params: { Topic: "alerts/{topic}" } },
  };
  const Trigger = { MQTT: { Topic: "sensors/#" }, Concurrency: Number(flags.concurrency) };
  const body = JSON.stringify({ Type: "daemon", Trigger, Tasks: [task] });
  const reply = await fetch(`${apiUrl}/api/v1/orchestrator/jobs`, { method: "POST", body });
  if (!reply.ok) throw new Error(await reply.text());
}

/** What the agent, and its runners past and present, have had of the processor. Linux only. */
function processorMsOf(agentPid) {
  const MS_PER_TICK = 10;
  const used = { agent: 0, runners: 0 };
  for (const pid of readdirSync("/proc").map(Number).filter(Boolean)) {
    let fields;
    try {
      fields = readFileSync(`/proc/${pid}/stat`, "latin1").split(") ").at(-1).split(" ");
    } catch {
      continue;
    }
    const msAt = (index) => MS_PER_TICK * (Number(fields[index]) + Number(fields[index + 1]));
    const [parentPid, ownMs, endedChildrenMs] = [Number(fields[1]), msAt(11), msAt(13)];
    if (parentPid === agentPid) used.runners += ownMs;
    if (pid !== agentPid) continue;
    used.agent = ownMs;
    used.runners += endedChildrenMs;
  }
  return used;
}

/** Each reading is a new number above the threshold, by which its alert is known. */
class Sensor {
  #client;
  #waiting = new Map();
  #count = 0;

  constructor(client) {
    this.#client = client;
    client.on("message", (_, alert) => this.#waiting.get(JSON.parse(alert).value)?.());
  }

  /** Answers with the time until the alert, which is infinite if none comes. */
  send(timeoutMs = QUIET_MS_MAX) {
    const value = ++this.#count;
    return new Promise((resolve) => {
      const end = (ms) => {
        clearTimeout(timer);
        this.#waiting.delete(value);
        resolve(ms);
      };
      const timer = globalThis.setTimeout(end, timeoutMs, Number.POSITIVE_INFINITY);
      const startMs = performance.now();
      this.#waiting.set(value, () => end(performance.now() - startMs));
      this.#client.publish("sensors/bench", String(value), { qos: 1 });
    });
  }

  async sendSurely() {
    if (!Number.isFinite(await this.send())) throw new Error("An alert is lost");
  }

  async flood(count) {
    let left = count;
    const lane = async () => {
      while (left-- > 0) await this.sendSurely();
    };
    await Promise.all(Array.from({ length: UNANSWERED_MAX }, lane));
  }

  /** Keeps to the clock, however far the alerts fall behind. */
  async pace(count, perSecond) {
    const [sent, startMs] = [[], performance.now()];
    while (sent.length < count) {
      if (performance.now() - startMs < (1000 * sent.length) / perSecond) await setTimeout(1);
      else sent.push(this.send());
    }
    return Promise.all(sent);
  }
}

let broker;
try {
  broker = await startSiteBroker();
  broker.client.stream.setNoDelay(true);
  await broker.client.subscribeAsync("alerts/#", { qos: 1 });
  const { apiUrl, agentPid } = await bench.startFleet([
    ...["--site-broker", broker.url, "--allow-path", `${readings}:rw`],
    ...["--allow-topic", "sensors/#", "--allow-topic", "alerts/#:rw"],
  ]);
  bench.showMachine();
  await submitFilter(apiUrl);
  const sensor = new Sensor(broker.client);
  for (let tries = 1; !Number.isFinite(await sensor.send(200)); tries++)
    if (tries === 150) throw new Error("The filter never answered");
  await sensor.flood(WARM_UP_MESSAGES);

  show(
    `${SINGLE_MESSAGES} one at a time`,
    await timeEach(SINGLE_MESSAGES, () => sensor.sendSurely()),
  );
  const before = process.platform === "linux" && processorMsOf(agentPid);
  const floodMs = await timeOf(() => sensor.flood(MESSAGES));
  show(
    `${MESSAGES} as fast as they are answered`,
    `${Math.round((1000 * MESSAGES) / floodMs)} a second`,
  );
  if (before) {
    const after = processorMsOf(agentPid);
    const each = (part) => `${part} ${((after[part] - before[part]) / MESSAGES).toFixed(2)} ms`;
    show("Processor time for each of those", `${each("agent")}, ${each("runners")}`);
  }
  const times = await sensor.pace(MESSAGES, Number(flags.rate));
  const lost = times.filter((ms) => !Number.isFinite(ms)).length;
  const [median, p99] = [0.5, 0.99]
    .map((share) => percentile(times, share))
    .map((ms) => (Number.isFinite(ms) ? `${ms.toFixed(2)} ms` : "lost"));
  show(`${MESSAGES} at ${flags.rate} a second`, `median ${median}, p99 ${p99}; ${lost} lost`);
} finally {
  broker?.client.end(true);
  await bench.close();
}
