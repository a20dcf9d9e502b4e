// Nomad has no Wasm driver, so it runs /bin/true, with no isolation and no TLS.
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { exchange, freePort, until } from "../harness.mjs";

export const NAME = "Nomad";
export const HINT = "Put `nomad` on the PATH, or set NOMAD_BIN.";

const EXECUTABLE = process.env.NOMAD_BIN ?? "nomad";
const ENV = { CHECKPOINT_DISABLE: "1" };
const LOOPBACK = "127.0.0.1";

export function version() {
  const { stdout } = spawnSync(EXECUTABLE, ["version"], { env: { ...process.env, ...ENV } });
  return /v(\S+)/.exec(stdout ?? "")?.[1];
}

async function startAgent(bench, name, executable, settings) {
  const ports = { http: await freePort(), rpc: await freePort(), serf: await freePort() };
  const path = join(bench.directory, `${name}.json`);
  const common = {
    name,
    ports,
    data_dir: join(bench.directory, name),
    bind_addr: LOOPBACK,
    advertise: { http: LOOPBACK, rpc: LOOPBACK, serf: LOOPBACK },
    disable_update_check: true,
    disable_anonymous_signature: true,
    consul: { auto_advertise: false, server_auto_join: false, client_auto_join: false },
  };
  writeFileSync(path, JSON.stringify({ ...common, ...settings }));
  return {
    ports,
    pid: bench.spawn(executable, ["agent", "-config", path], { env: ENV, stdio: "ignore" }).pid,
  };
}

const clientOf = ({ ports }) => ({
  client: {
    enabled: true,
    servers: [`${LOOPBACK}:${ports.rpc}`],
    network_interface: "lo",
    // Keeps its removal of finished allocations out of the timings.
    gc_max_allocs: 5000,
    options: {
      "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,consul,vault",
      "driver.allowlist": "raw_exec",
    },
  },
  plugin: [{ raw_exec: [{ config: [{ enabled: true }] }] }],
});

const GROUP = {
  Name: "hello",
  EphemeralDisk: { SizeMB: 10 },
  RestartPolicy: { Attempts: 0, Mode: "fail" },
  Tasks: [
    {
      Name: "hello",
      Driver: "raw_exec",
      Config: { command: "/bin/true" },
      Resources: { CPU: 10, MemoryMB: 32 },
      LogConfig: { MaxFiles: 1, MaxFileSizeMB: 1 },
    },
  ],
};

/** As root, it leaves a small file system mounted for each task. */
function unmountUnder(directory) {
  const points = readFileSync("/proc/self/mounts", "utf8")
    .split("\n")
    .map((line) => line.split(" ")[1])
    .filter((point) => point?.startsWith(`${directory}/`));
  if (points.length > 0) execFileSync("umount", points.reverse());
}

export async function start(bench) {
  bench.beforeRemoval = () => unmountUnder(bench.directory);
  const server = await startAgent(bench, "server", EXECUTABLE, {
    server: { enabled: true, bootstrap_expect: 1 },
  });
  const url = `http://${LOOPBACK}:${server.ports.http}`;
  const get = async (path) => (await exchange("GET", url + path)).reply;
  // A client that comes before the server has a key waits 20 s.
  await until("Nomad's server", async () => (await get("/.well-known/jwks.json")).keys.length > 0);
  const client = await startAgent(
    bench,
    "client",
    await bench.forAgent(EXECUTABLE),
    clientOf(server),
  );
  await until("Nomad's client", async () => (await get("/v1/nodes"))[0]?.Status === "ready");

  async function submit() {
    const ID = crypto.randomUUID();
    const Job = { ID, Type: "batch", Datacenters: ["*"], TaskGroups: [GROUP] };
    await exchange("POST", `${url}/v1/jobs`, { Job });
    return ID;
  }
  async function awaitResult(ID) {
    for (let index = 1; ; ) {
      const path = `/v1/job/${ID}/allocations?index=${index}&wait=30s`;
      const { reply, headers } = await exchange("GET", url + path);
      const { ClientStatus, TaskStates } = reply[0] ?? {};
      if (ClientStatus === "complete") return Date.parse(TaskStates.hello.FinishedAt);
      if (ClientStatus === "failed") throw new Error(`A job failed: ${JSON.stringify(TaskStates)}`);
      index = headers["x-nomad-index"];
    }
  }
  return {
    serverPid: server.pid,
    agentPid: client.pid,
    submit,
    awaitResult,
    runOne: async () => awaitResult(await submit()),
    tidyUp: () => fetch(`http://${LOOPBACK}:${client.ports.http}/v1/client/gc`),
  };
}
