// Measures an MQTT trigger's queue with a real Mosquitto: its rate, its memory and what it writes. Linux only.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import { connectAsync } from "mqtt";
import { generate } from "mqtt-packet";
import {
  Bench,
  callApi,
  freePort,
  fromRoot,
  residentMiB,
  show,
  timeOf,
  until,
} from "./harness.mjs";
import { startMosquitto } from "./services.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    messages: { type: "string", default: "1000000" },
  },
});
const MESSAGES = Number(flags.messages);
const STEADY = { perSecond: 100, seconds: 30 };
const BURST = 20_000;
const PUBACK_BYTES = 4;

const bench = new Bench(flags.runtime);
const gate = join(bench.directory, "gate");
const reading = (n) =>
  `{"n":${n},"sensor":"${randomBytes(4).toString("hex")}","value":${Math.random()}}`;
const bytesWritten = (pid) =>
  Number(/^write_bytes: (\d+)/m.exec(readFileSync(`/proc/${pid}/io`, "utf8"))[1]);

function submit(apiUrl, Name, Parameters, MQTT = {}) {
  const URL = `data:;base64,${readFileSync(fromRoot("test/guests/shell.wasm"), "base64")}`;
  const EntryModule = { Source: { Type: "inline", Params: { URL } } };
  const task = {
    Name,
    Engine: { Type: "wasm", Params: { EntryModule, Parameters } },
    InputSources: [{ Source: { Type: "local", Params: { SourcePath: gate } }, Target: "/gate" }],
    Publisher: { Type: "mqtt", Params: { Topic: `out/${Name}` } },
  };
  const Trigger = { MQTT: { Topic: `in/${Name}`, ...MQTT } };
  return callApi(apiUrl, "POST", "jobs", { Name, Type: "daemon", Trigger, Tasks: [task] });
}

/** Writes ready-made packets, since MQTT.js would be slower than the queue. */
async function rawPublisher(port) {
  const socket = connect(port, "127.0.0.1");
  socket.write(generate({ cmd: "connect", clientId: "bench", keepalive: 0 }));
  await once(socket, "data");
  return async (topic, count) => {
    const packets = Array.from({ length: count }, (_, n) =>
      generate({ cmd: "publish", topic, qos: 1, messageId: n + 1, payload: reading(n) }),
    );
    let left = count * PUBACK_BYTES;
    socket.write(Buffer.concat(packets));
    for await (const chunk of socket.iterator({ destroyOnReturn: false })) {
      left -= chunk.length;
      if (left <= 0) return;
    }
  };
}

let client;
try {
  mkdirSync(gate);
  const [path, port] = [join(bench.directory, "mosquitto.conf"), await freePort()];
  const settings = ["allow_anonymous true", "set_tcp_nodelay true", "max_queued_messages 1000000"];
  writeFileSync(path, [`listener ${port} 127.0.0.1`, ...settings, "log_dest none", ""].join("\n"));
  await startMosquitto(bench, path, port);
  const url = `mqtt://127.0.0.1:${port}`;
  const { apiUrl, agentPid } = await bench.startFleet([
    ...["--site-broker", url, "--allow-path", gate],
    ...["--allow-topic", "in/#", "--allow-topic", "out/#:rw"],
  ]);
  bench.showMachine();
  client = await connectAsync(url, { reconnectPeriod: 0 });
  let answered = 0;
  client.on("message", (_, payload) => {
    for (let at = payload.indexOf("}"); at >= 0; at = payload.indexOf("}", at + 1)) answered++;
  });
  await client.subscribeAsync("out/#", { qos: 1 });
  const tallyOf = async (name) => (await callApi(apiUrl, "GET", `jobs/${name}/trigger`)).Items[0];
  const isActive = async (name) => {
    const { Queue, WaitsBecause } = await tallyOf(name);
    return Queue && !WaitsBecause;
  };
  const patiently = { everyMs: 10, timeoutMs: 600_000 };
  async function perMessage(count, work) {
    const before = bytesWritten(agentPid);
    const ms = await timeOf(work);
    const bytes = Math.round((bytesWritten(agentPid) - before) / count);
    return `${Math.round((1000 * count) / ms)} a second, ${bytes} bytes written for each`;
  }
  async function steadily(topic) {
    for (let n = 0; n < STEADY.perSecond * STEADY.seconds; n++) {
      client.publish(topic, reading(n), { qos: 1 });
      await setTimeout(1000 / STEADY.perSecond);
    }
  }

  await submit(apiUrl, "relay", ["stdin"]);
  await submit(apiUrl, "backlog", ["await gate/go", "stdin"], { Batch: { Size: 1000 } });
  for (const name of ["relay", "backlog"]) await until(name, () => isActive(name));
  const steadyCount = STEADY.perSecond * STEADY.seconds;
  show("Steady, handled at once", await perMessage(steadyCount, () => steadily("in/relay")));
  show("Steady, stored", await perMessage(steadyCount, () => steadily("in/backlog")));

  const publish = await rawPublisher(port);

  const fill = async () => {
    for (let sent = 0; sent < MESSAGES; sent += BURST)
      await publish("in/backlog", Math.min(BURST, MESSAGES - sent));
    await until(
      "the queue",
      async () => {
        const { Queue } = await tallyOf("backlog");
        return Queue.Waiting === MESSAGES + steadyCount;
      },
      patiently,
    );
  };
  show(`Storing ${MESSAGES}, until reported`, await perMessage(MESSAGES, fill));
  const queues = join(bench.directory, "data/agent/queues");
  const diskMiB = () =>
    Math.round(
      readdirSync(queues).reduce(
        (sum, name) => sum + (statSync(join(queues, name), { throwIfNoEntry: false })?.size ?? 0),
        0,
      ) /
        2 ** 20,
    );
  const footprint = () => `${diskMiB()} MiB of disk, agent ${residentMiB(agentPid, "RssAnon")} MiB`;
  show("With those waiting", footprint());
  answered = 0;
  const drain = async () => {
    writeFileSync(join(gate, "go"), "");
    await until("the answers", async () => answered >= MESSAGES + steadyCount, patiently);
  };
  show("Draining them, 1,000 to a run", await perMessage(MESSAGES, drain));
  await setTimeout(15_000);
  show("Afterwards", footprint());

  const before = bytesWritten(agentPid);
  await setTimeout(30_000);
  show("Idle for 30 s", `${bytesWritten(agentPid) - before} bytes written`);

  writeFileSync(`/proc/${agentPid}/clear_refs`, "5");
  const residentBefore = residentMiB(agentPid);
  await client.publishAsync("in/relay", Buffer.alloc(200e6), { qos: 1 });
  await until("the refusal", async () => (await tallyOf("relay")).Dropped === 1);
  show(
    "A message of 200 MB",
    `agent from ${residentBefore} to ${residentMiB(agentPid, "VmHWM")} MiB`,
  );
} finally {
  client?.end(true);
  await bench.close();
}
process.exit();
