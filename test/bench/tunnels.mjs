// Times tunnels to one real agent, and a file on its way to a simulated fleet. Linux only.
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs, promisify } from "node:util";
import {
  Bench,
  COMMAND,
  callApi,
  freePort,
  fromRoot,
  residentMiB,
  show,
  timeEach,
  timeOf,
  until,
} from "./harness.mjs";
import { enrol } from "./simulated-fleet.mjs";

const { values: flags } = parseArgs({
  options: {
    runtime: { type: "string", default: "node" },
    nodes: { type: "string", default: "1000" },
  },
});
const MEGABYTE = randomBytes(1e6);
const MEGABYTES = 500;
const bench = new Bench(flags.runtime);
const dunlin = (apiUrl, ...args) =>
  promisify(execFile)(process.execPath, [COMMAND, ...args, "--api", apiUrl]);
const rateOf = async (work) => `${Math.round((1000 * MEGABYTES) / (await timeOf(work)))} MB/s`;
const megabytes = (count) => Array(count).fill(MEGABYTE);

/** It greets like sshd. Then `d` has it send data, and anything else is read to its end. */
async function startServer() {
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    socket.on("error", () => {}).write("hello");
    let isSending = false;
    socket.once("data", ([first]) => {
      isSending = first === "d".charCodeAt(0);
      if (isSending) pipeline(megabytes(MEGABYTES), socket).catch(() => {});
    });
    socket.on("end", () => isSending || socket.end()).resume();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${server.address().port}`;
}

async function oneDevice() {
  const [address, port, shared] = [
    await startServer(),
    await freePort(),
    join(bench.directory, "shared"),
  ];
  mkdirSync(shared);
  const { apiUrl, orchestrator, agentPid } = await bench.startFleet([
    ...["--name", "pi", "--allow-forward", address, "--allow-path", `${shared}:rw`],
  ]);
  const command = bench.spawn(process.execPath, [
    COMMAND,
    "forward",
    "pi",
    `${port}:${address}`,
    "--api",
    apiUrl,
  ]);
  await once(command.stdout, "data");
  const open = async () => {
    const socket = connect({ host: "127.0.0.1", port, allowHalfOpen: true });
    await once(socket, "data");
    return socket;
  };
  const greet = async () => (await open()).destroy();
  show("The first connection, to the greeting", `${(await timeOf(greet)).toFixed(0)} ms`);
  show("Later ones", await timeEach(200, greet));
  const download = async () => {
    const socket = await open();
    socket.end("d");
    let bytes = 0;
    for await (const chunk of socket) bytes += chunk.length;
    if (bytes !== 1e6 * MEGABYTES) throw new Error(`${bytes} bytes arrived`);
  };
  const upload = async () => {
    const socket = await open();
    await Promise.all([
      pipeline(["u", ...megabytes(MEGABYTES)], socket),
      once(socket.resume(), "end"),
    ]);
  };
  show("From the device", await rateOf(download));
  show("To the device", await rateOf(upload));

  const memory = () => [orchestrator.pid, agentPid].map((pid) => residentMiB(pid)).join(" and ");
  const [before, stalled] = [memory(), await open()];
  stalled.pause().write("d");
  await sleep(5000);
  show("Orchestrator and agent, a reader stalled", `from ${before} to ${memory()} MiB`);
  stalled.destroy();

  const local = join(bench.directory, "large");
  writeFileSync(local, Buffer.concat(megabytes(MEGABYTES)));
  show(
    "node cp to the device",
    await rateOf(() => dunlin(apiUrl, "node", "cp", local, `pi:${shared}`)),
  );
  show(
    "node cp from the device",
    await rateOf(() => dunlin(apiUrl, "node", "cp", `pi:${shared}/large`, local)),
  );
  show("node ls", await timeEach(10, () => dunlin(apiUrl, "node", "ls", "pi", shared)));
  await bench.stopAll();
}

async function manyDevices(count) {
  const inside = (...names) => join(bench.directory, ...names);
  const [mqttPort, httpsPort] = [await freePort(), await freePort()];
  const fleet = await enrol(inside("large-fleet", "orchestrator"), count);
  const { apiUrl } = await bench.startOrchestrator({ mqttPort, httpsPort, dataDir: "large-fleet" });
  const info = { ...fleet.info, engines: ["files"], sources: ["inline"], allowedPaths: ["/:rw"] };
  info.capacity = { ...info.capacity, Disk: 2 ** 30 };
  const urls = {
    brokerUrl: `mqtts://127.0.0.1:${mqttPort}`,
    httpsUrl: `https://127.0.0.1:${httpsPort}`,
  };
  writeFileSync(
    inside("fleet.json"),
    JSON.stringify({ ...fleet, ...urls, info, filesRoot: inside("nodes") }),
  );
  bench.spawn(process.execPath, [
    fromRoot("test/bench/simulated-agents.mjs"),
    inside("fleet.json"),
  ]);
  const isUp = async () =>
    (await callApi(apiUrl, "GET", `nodes/n${count - 1}`)).Node.ConnectionState.ConnectedSince;
  await until("the fleet", isUp, { timeoutMs: 600_000 });

  const Files = [{ File: "model.bin", To: "/model.bin" }];
  const task = { Name: "model", Engine: { Type: "files", Params: { Files } } };
  writeFileSync(inside("model.bin"), MEGABYTE);
  writeFileSync(
    inside("job.json"),
    JSON.stringify({ Name: "model", Type: "daemon", Tasks: [task] }),
  );
  const paths = fleet.nodes.map(({ name }) => inside("nodes", name, "model.bin"));
  const ms = await timeOf(async () => {
    await dunlin(apiUrl, "job", "run", inside("job.json"), "--detach");
    await until("the files", async () => paths.every(existsSync), { timeoutMs: 600_000 });
  });
  const right = paths.filter((path) => readFileSync(path).equals(MEGABYTE)).length;
  show(`1 MB, sent once, on ${right} simulated nodes`, `${(ms / 1000).toFixed(1)} s`);
}

try {
  bench.showMachine();
  await oneDevice();
  await manyDevices(Number(flags.nodes));
} finally {
  await bench.close();
}
process.exit();
