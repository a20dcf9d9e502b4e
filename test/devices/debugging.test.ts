import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { callOnce } from "../../agent/link/https-client.ts";
import { prove } from "../../core/protocol/keys.ts";
import { mqttDialer } from "../../core/protocol/mqtt-transport.ts";
import { downTopic, upTopic } from "../../core/protocol/topics.ts";
import { addHollowBundle } from "../support/bundles.ts";
import { cableTo } from "../support/cable.ts";
import { Cluster, clusterOf } from "../support/cluster.ts";
import { movableClock, notingLogger, scratch } from "../support/environment.ts";
import { SHELL, wasmJob } from "../support/guests.ts";
import { dunlin, fixedPort } from "../support/processes.ts";

const cliOf = (cluster) => (words) =>
  dunlin(words.split(" "), { env: { DUNLIN_API: cluster.api.url } });

test("an agent's log and its doctor are read over its own connection, past a restart too", async () => {
  const cluster = await clusterOf({});
  const cli = cliOf(cluster);
  const flags = [
    "agent",
    "--data-dir",
    scratch(),
    "--name",
    "pi",
    "--log-level",
    "error",
    "--docker-host",
    "none",
    "--join",
    await cluster.joinToken(),
  ];
  const first = dunlin([...flags, "--allow-path", "/no/such\u009bplace"]);
  await first.prints(/is connected/);
  expect(first.stderr).toBe("");
  const { stdout } = await cli("node logs pi").done;
  expect(stdout).toMatch(
    /^\d{4}-\S+ \S+ warn An allowed path does not exist yet path="\/no\/such\\x9bplace"\n.* info Connected/,
  );
  expect(await cli("node doctor pi").done).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/ok +broker.*warning +path/s),
  });
  const reader = cluster.api.with(
    (await cluster.api.ok("POST", "tokens", { Name: "r", Role: "read" })).Token,
  );
  expect((await reader.call("GET", "nodes/pi/logs")).status).toBe(403);

  const following = cli("node logs pi -f -n 1");
  await following.prints(/Connected/);
  await first.kill();
  await following.prints(/pi is not connected. Waiting/);
  expect((await cli("node doctor pi").done).stderr).toContain("`dunlin node describe pi` shows");
  expect(await dunlin([...flags, "--extra-ca", "/no/such.pem"]).done).toMatchObject({ code: 1 });
  dunlin(flags);
  await expect
    .poll(() => following.stdout)
    .toMatch(
      /^[^\n]*Connected[^\n]*\n[^\n]*The agent died[^\n]*such.pem[^\n]*\n[^\n]*Connected[^\n]*\n$/,
    );
});

test("a silent node shows its last vitals and how it left, also after a restart, and on its return whether it had rebooted", async () => {
  const ports = {
    apiPort: await fixedPort(),
    mqttPort: await fixedPort(),
    httpsPort: await fixedPort(),
  };
  const clock = movableClock();
  // Long waits are looked at again soon, so that a skip in time is noticed.
  const hurried = {
    ...clock,
    after: (ms, callback) => clock.after(ms > 100_000 && ms <= 150_000 ? 50 : ms, callback),
  };
  const cluster = await clusterOf({}, { ...ports, clock: hurried });
  const { api } = cluster;
  const systemRoot = scratch();
  const put = (directory, name, text) => {
    mkdirSync(join(systemRoot, directory), { recursive: true });
    writeFileSync(join(systemRoot, directory, name), text);
  };
  const heat = (degrees) => put("sys/class/thermal/thermal_zone0", "temp", `${degrees}000`);
  heat(60);
  put("proc/sys/kernel/random", "boot_id", "first");
  const cable = await cableTo(cluster.server.loopback.brokerUrl);
  const options = { name: "pi", systemRoot, addresses: { brokerUrl: cable.url } };
  let device = await cluster.addAgent(options);
  const node = async () => (await api.get("nodes/pi")).Node;
  const ending = () => expect.poll(async () => (await node()).LastDisconnection);
  const heardAt = (degrees) =>
    expect.poll(async () => (await node()).Vitals?.TemperatureC).toBe(degrees);
  await heardAt(60);
  expect((await node()).LastDisconnection).toBeUndefined();

  cable.cut({ isSilent: false });
  await ending().toMatchObject({ How: "dropped" });
  cable.mend();
  await ending().toMatchObject({ How: "dropped", Restarted: false, Rebooted: false });
  heat(70);
  device = await cluster.restart(device, options);
  await ending().toMatchObject({ How: "stopped", Restarted: true, Rebooted: false });

  await heardAt(70);
  heat(79);
  // As when the broker's keep-alive runs out.
  clock.skip(135_000);
  cable.cut({ isSilent: false });
  await ending().toMatchObject({ How: "silent" });
  cable.mend();
  await heardAt(79);

  cable.cut({ isSilent: true });
  await device.close();
  clock.skip(150_000);
  await ending().not.toHaveProperty("BackAt");
  await ending().toMatchObject({ How: "silent" });
  await cluster.close();
  cluster.server = (await Cluster.startWith({ ...ports, directory: cluster.directory })).server;
  const described = async () => (await cliOf(cluster)("node describe pi").done).stdout;
  expect(await described()).toMatch(/Last heard .*It fell silent.*Last temperature +79 °C/s);

  put("proc/sys/kernel/random", "boot_id", "second");
  cable.mend();
  await cluster.restart(device, options);
  expect(await described()).toMatch(/It fell silent.*The device had rebooted \(left .*, back /);
});

async function stoppedMember(cluster) {
  await cluster.nodes.pi.close();
  const read = (name) => readFileSync(join(cluster.nodes.pi.directory, "agent", name), "utf8");
  return { ...JSON.parse(read("membership.json")), key: read("node.key") };
}

test("the orchestrator works with a newer agent that still speaks its protocol, and says why not with one that doesn't", async () => {
  const cluster = await clusterOf({ pi: {} });
  const { httpsUrl, brokerUrl, keyId, ca, cert, key } = await stoppedMember(cluster);
  const post = (path, body) =>
    callOnce(
      httpsUrl,
      { ca },
      { method: "POST", path, body: JSON.stringify(body), signal: new AbortController().signal },
    );
  const greeting = {
    proof: prove({ cert, key }, "x"),
    instance: "x",
    protocols: { min: 2, max: 3 },
    info: "of another shape",
  };
  const why = "The agent speaks protocol 2 to 3, and the orchestrator 1";
  await expect(post("/v1/enrol", greeting)).rejects.toMatchObject({
    message: why,
    hint: "Upgrade the orchestrator.",
  });
  expect(await post("/v1/check-in", greeting)).toEqual({
    standing: "INCOMPATIBLE",
    protocols: { min: 1, max: 1 },
  });
  expect((await cliOf(cluster)("node describe pi").done).stdout).toContain(
    `${why}. Upgrade the orchestrator.`,
  );

  const heard = [];
  const connection = mqttDialer(keyId, () => ({ brokerUrl, credentials: { ca, cert, key } }))({
    subscription: downTopic(keyId),
    onOpen: () =>
      connection.publish(
        upTopic(keyId, "info"),
        JSON.stringify({ v: 2, connection: "c", type: "hi" }),
      ),
    onMessage: ({ payload }) => heard.push(JSON.parse(payload)),
    onClose() {},
  });
  await expect.poll(() => heard).toMatchObject([{ v: 1, connection: "c", type: "dismissed" }]);
  await connection.close();

  const hardware = { cpu: "", cores: 1, memoryBytes: 1, diskBytes: 1, os: "" };
  const devices = { board: "", gpus: [], cameras: [], serialPorts: [], lasers: [] };
  const lists = { engines: [], sources: [], publishers: [], allowedPaths: [], caveats: [] };
  const capacity = { CPU: 1, Memory: 1, Disk: 1, GPU: 0 };
  const info = {
    ...lists,
    version: "9",
    labels: {},
    hardware,
    devices,
    capacity,
    executionsMax: 1,
    network: "a kind that is yet to come",
    holdsBids: false,
  };
  expect(
    await post("/v1/check-in", { ...greeting, name: "pi", info, protocols: { min: 1, max: 3 } }),
  ).toMatchObject({ standing: "APPROVED" });
  await cluster.restart(cluster.nodes.pi);
  expect((await cluster.api.get("nodes/pi")).Node.Incompatible).toBeUndefined();

  await addHollowBundle(cluster.api, "9.0.0", { protocols: { min: 2, max: 2 } });
  expect((await cluster.api.call("POST", "upgrades", { All: true })).body.Message).toContain(
    "No node could come back on 9.0.0",
  );
});

test("an agent that a newer orchestrator has left behind says so, and connects once they agree again", async () => {
  const cluster = await clusterOf({ pi: {} });
  await stoppedMember(cluster);
  const { server: tls } = JSON.parse(readFileSync(join(cluster.directory, "keys.json"), "utf8"));
  const newer = createServer(tls, (_, response) =>
    response.end(JSON.stringify({ standing: "INCOMPATIBLE", protocols: { min: 2, max: 4 } })),
  );
  await once(newer.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void newer.close());
  const logger = notingLogger();
  const httpsUrls = [`https://127.0.0.1:${newer.address().port}`, cluster.server.loopback.httpsUrl];
  const device = await cluster.startAgent({
    directory: cluster.nodes.pi.directory,
    logger,
    addresses: { httpsUrls },
  });
  await device.connectFailed;
  expect(logger.text()).toMatch(
    /The agent speaks protocol 1, and the orchestrator 2 to 4.*Install a newer agent/,
  );
  newer.close();
  await device.connected;
});

test("a newer orchestrator's unknown standings and error codes cost an agent no work", async () => {
  const cluster = await clusterOf({ pi: {} });
  const id = await cluster.api.submit(wasmJob(SHELL, ["sleep 600000"], { Type: "daemon" }));
  const runs = async () =>
    (await cluster.api.executions(id)).map(({ ComputeState }) => ComputeState.Name);
  await expect.poll(runs).toEqual(["Running"]);
  await stoppedMember(cluster);
  const { server: tls, ca } = JSON.parse(
    readFileSync(join(cluster.directory, "keys.json"), "utf8"),
  );
  const newer = createServer(tls, ({ url }, response) => {
    if (url === "/v1/check-in") return response.end(JSON.stringify({ standing: "ON_LEAVE" }));
    response.writeHead(503).end(JSON.stringify({ Code: "Moving", Message: "", Retryable: true }));
  });
  await once(newer.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void newer.close());
  const url = `https://127.0.0.1:${newer.address().port}`;
  await expect(
    callOnce(
      url,
      { ca: ca.cert },
      { method: "GET", path: "/", signal: new AbortController().signal },
    ),
  ).rejects.toMatchObject({
    retryable: true,
  });

  const logger = notingLogger();
  const addresses = { httpsUrls: [url, cluster.server.loopback.httpsUrl] };
  const device = await cluster.startAgent({
    directory: cluster.nodes.pi.directory,
    logger,
    addresses,
  });
  await device.connectFailed;
  expect(logger.text()).toContain("This node is ON_LEAVE");
  newer.close();
  await device.connected;
  await expect.poll(async () => (await cluster.api.executions(id))[0].Run).toBe(2);
  expect(await runs()).toEqual(["Running"]);
});
