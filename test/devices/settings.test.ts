import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { callOnce } from "../../agent/link/https-client.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { Outbound } from "../../core/remote/outbound.ts";
import { addHollowBundle } from "../support/bundles.ts";
import { cableTo } from "../support/cable.ts";
import { Cluster, clusterOf } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { dunlin, fixedPort } from "../support/processes.ts";

const QUICK = "--healthy-after 0s --deadline 1m";

async function fleetWith(flags, settings) {
  const cluster = await clusterOf({}, settings);
  const dataDir = scratch();
  const cli = (words) => dunlin(words.split(" "), { env: { DUNLIN_API: cluster.api.url } }).done;
  async function start(more) {
    const agent = dunlin(["agent", "--data-dir", dataDir, "--name", "pi", ...more]);
    await agent.prints(/is connected/);
    return agent;
  }
  const agent = await start(["--join", await cluster.joinToken(), ...flags]);
  const info = async () => (await cluster.api.get("nodes/pi")).Node.Info;
  return { cluster, api: cluster.api, agent, cli, start, info, dataDir };
}

const allowing = (...rules) => rules.flatMap((rule) => ["--allow-setting", rule]);

test("settings change within the owner's limits, outlast a restart, and give way when the limits do", async () => {
  const flags = [
    "--max-executions",
    "5",
    ...allowing("max-executions=1..16", "label", "extra-ca", "proxy=none"),
  ];
  const { api, agent, cli, start, info } = await fleetWith(flags);
  expect(
    await cli(`node configure pi max-executions=8 label=a=1 label=b=2 ${QUICK}`),
  ).toMatchObject({ code: 0 });
  const changed = { Labels: { a: "1", b: "2" }, ComputeNodeInfo: { MaxExecutions: 8 } };
  expect(await info()).toMatchObject(changed);
  expect((await cli("node describe pi")).stdout).toMatch(
    /Set from here +max-executions=8 label=a=1 label=b=2/,
  );

  for (const [change, said] of [
    ["max-executions=17", "allows max-executions to be only 1..16, and not 17"],
    ["proxy=me:hunter2@127.0.0.1:1", "allows proxy to be only none, and not ***@127.0.0.1:1"],
    ["allow-path=/", "does not let allow-path be set remotely"],
    ["extra-ca=/no/such.pem", "went back, since it could not start: Can't read /no/such.pem"],
  ])
    expect(await cli(`node configure pi ${change} ${QUICK}`)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(said),
    });
  expect((await cli("node configure pi allow-upgrade=true")).stderr).toContain(
    "not a setting that can be changed remotely",
  );
  await addHollowBundle(api, "9.0.0");
  expect((await cli("node upgrade --all")).code).toBe(1);

  await agent.kill();
  const again = await start(flags);
  expect(await info()).toMatchObject(changed);
  expect(await cli(`node configure --all label- ${QUICK}`)).toMatchObject({ code: 0 });
  expect((await info()).Labels).not.toHaveProperty("a");
  await again.kill();
  await start(["--max-executions", "5", ...allowing("max-executions=..6")]);
  expect((await info()).ComputeNodeInfo.MaxExecutions).toBe(5);
});

test("new addresses are kept only if both work, and a crash in their trial drops them", async () => {
  const flags = allowing("orchestrator", "broker");
  const { cluster, api, agent, cli, start, info } = await fleetWith(flags);
  const { httpsUrl, brokerUrl } = cluster.server.loopback;
  const [https, broker] = [await cableTo(httpsUrl), await cableTo(brokerUrl)];
  const wrong = await cli(
    "node configure pi orchestrator=https://127.0.0.1:1 --healthy-after 0s --deadline 2s",
  );
  expect(wrong.stdout).toMatch(
    /went back, since after 2s it could not reach the orchestrator: .*ECONNREFUSED/,
  );

  const Settings = { orchestrator: https.url, broker: broker.url };
  const { ID } = await api.ok("POST", "upgrades", { Settings, All: true, HealthyAfter: "1h" });
  await expect.poll(async () => (await info()).Settings).toHaveProperty("broker");
  await agent.kill();
  await start(flags);
  await expect.poll(() => api.get(`upgrades/${ID}`)).toMatchObject({ State: "Failed" });
  expect((await info()).Settings).toBeUndefined();

  expect(
    await cli(`node configure pi orchestrator=${https.url} broker=${broker.url} ${QUICK}`),
  ).toMatchObject({ code: 0 });
  expect((await cli("node doctor pi")).stdout).toContain(`${https.url} answers`);
  broker.cut({ isSilent: false });
  await expect.poll(() => api.nodeRegistry()).toEqual({ pi: "DISCONNECTED" });
});

test("an upgrade outlasts a restart of the orchestrator, and a returning node takes what it missed in order", async () => {
  const ports = {
    apiPort: await fixedPort(),
    mqttPort: await fixedPort(),
    httpsPort: await fixedPort(),
  };
  const flags = allowing("max-executions", "site-broker", "cpu");
  const { cluster, api, agent, cli, start, info, dataDir } = await fleetWith(flags, ports);
  await agent.kill();
  await expect.poll(() => api.nodeRegistry()).toEqual({ pi: "DISCONNECTED" });
  for (const Settings of [
    { cpu: "1" },
    { cpu: "2", "max-executions": 3 },
    { "max-executions": 4, "site-broker": "mqtt://me:hunter2@127.0.0.1:1" },
  ])
    await api.ok("POST", "upgrades", { Settings, All: true, HealthyAfter: "0s" });
  await api.ok("PUT", "upgrades/2", { Action: "pause" });
  await cluster.close();
  const reopened = await Cluster.startWith({ ...ports, directory: cluster.directory });
  cluster.server = reopened.server;

  await start(flags);
  expect((await cli("upgrade status 3 --watch")).stdout).toContain("pi: waits for upgrade 2");
  await cli("upgrade resume 2");
  await expect
    .poll(async () => (await api.get("upgrades")).Items.map(({ State }) => State))
    .toEqual(["Skipped", "Completed", "Completed"]);
  expect((await api.get("upgrades/1")).Items).toEqual([
    { NodeID: "pi", State: "Skipped", Reason: "takes upgrade 2 instead" },
  ]);
  expect((await info()).ComputeNodeInfo).toMatchObject({
    MaxExecutions: 4,
    MaxCapacity: { CPU: 2 },
  });
  for (const path of ["upgrades", "nodes/pi", "audit", "nodes/pi/logs"])
    expect(JSON.stringify(await api.get(path))).not.toContain("hunter2");
  expect(readFileSync(join(dataDir, "agent/upgrades.json"), "utf8")).toContain("hunter2");
});

test("a setting that stops working is left out alone, and the node says so", async () => {
  const flags = allowing("extra-ca", "max-executions");
  const { cluster, agent, cli, start, info } = await fleetWith(flags);
  const ca = join(scratch(), "ca.der");
  writeFileSync(
    ca,
    new X509Certificate(JSON.parse(readFileSync(join(cluster.directory, "keys.json"))).ca.cert).raw,
  );
  expect(await cli(`node configure pi max-executions=8 extra-ca=${ca} ${QUICK}`)).toMatchObject({
    code: 0,
  });
  await agent.kill();
  rmSync(ca);
  await start(flags);
  expect(await info()).toMatchObject({
    Settings: { "max-executions": ["8"] },
    Notices: [
      expect.stringContaining("could not start with the orchestrator's extra-ca: Can't read"),
    ],
  });
});

test("a store that a later version has migrated is set aside by the installed one, and refused by one with no launcher", async () => {
  const { agent, dataDir } = await fleetWith([]);
  await agent.kill();
  const store = await openLevelStore(join(dataDir, "agent/store"));
  await store.commit([{ key: "format", value: 99 }], { sync: true });
  await store.close();
  const start = (env) => dunlin(["agent", "--data-dir", dataDir], { env });
  expect((await start().done).stderr).toContain("has format 99");
  await start({ DUNLIN_SLOT: "installed" }).prints(/Agent pi is connected/);
});

test("a proxy that never answers does not hold the way back up", async () => {
  const silent = createServer((socket) => socket.on("error", () => {}));
  await once(silent.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void silent.close());
  const outbound = new Outbound({
    secure: `http://127.0.0.1:${silent.address().port}`,
    bypass: [],
  });
  const stop = new AbortController();
  silent.once("connection", () => stop.abort(new Error("stopped")));
  const call = { method: "GET", path: "/", signal: stop.signal };
  await expect(callOnce("https://hub.example.com", {}, call, outbound)).rejects.toThrow(
    /^stopped$/,
  );
});

test.for([
  [{ All: true }, 404, "There is no bundle yet"],
  [{ Settings: { cpu: 1 } }, 400, "Choose the nodes in one way"],
  [{ Settings: { cpu: 1 }, Selector: " , " }, 400, "Choose the nodes in one way"],
  [{ Settings: { cpu: 1 }, Selector: "site=mars" }, 400, "No approved node matches"],
  [{ Settings: { cpu: 1 }, Nodes: ["pie"] }, 404, "No node is named"],
  [{ Settings: {}, All: true }, 400, "name at least one"],
  [{ Settings: { cpu: 1 }, Version: "1", All: true }, 400, "combined with Version"],
  [{ Settings: { cpu: 1 }, All: true, Deadline: "0s" }, 400, "out of range"],
  [{ Version: "../x", All: true }, 400, "a bundle's version"],
])("the request %j is refused", async ([fields, status, said]) => {
  const { api } = await clusterOf({ pi: {} });
  expect(await api.call("POST", "upgrades", fields)).toMatchObject({
    status,
    body: { Message: expect.stringContaining(said) },
  });
  expect((await api.get("upgrades")).Items).toEqual([]);
});
