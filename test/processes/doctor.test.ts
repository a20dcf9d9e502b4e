import { execFileSync } from "node:child_process";
import { once } from "node:events";
import {
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { checkCgroups } from "../../agent/doctor/cgroups.ts";
import { examine } from "../../agent/doctor/examine.ts";
import { SystemFiles } from "../../agent/fingerprint/system-files.ts";
import { stdoutOf } from "../support/api.ts";
import { DAY_SECONDS, hasFaketime, toEpoch, wrongClock } from "../support/clocks.ts";
import { canMount, smallDisk } from "../support/disks.ts";
import { platform, runtimes, scratch } from "../support/environment.ts";
import { HELLO, wasmJob } from "../support/guests.ts";
import { hasMosquitto, mosquittoFor } from "../support/mosquitto.ts";
import { ANY_PORTS, dunlin, fixedPort, serve } from "../support/processes.ts";

const NO_DOCKER = ["--docker-host", "none"];
const RUNTIMES = runtimes().filter(({ executable }) => executable);

/** Each check's line, by its name, and the names of those that found a problem. */
async function doctor(dataDir, flags = [], options = {}) {
  const args = ["doctor", "-o", "json", "--data-dir", dataDir, ...NO_DOCKER, ...flags];
  const { code, stdout, stderr } = await dunlin(args, options).done;
  expect(stderr).toBe("");
  const items = JSON.parse(stdout);
  const problems = items.filter(({ Status }) => Status === "problem").map(({ Check }) => Check);
  expect(code).toBe(problems.length > 0 ? 1 : 0);
  const lineOf = ({ Status, Message, Fix = "" }) => `${Status}: ${Message} ${Fix}`;
  const lines = Object.fromEntries(items.map((item) => [item.Check, lineOf(item)]));
  return { ...lines, problems, paths: items.filter(({ Check }) => Check === "path").map(lineOf) };
}

async function startHub(flags = [], { dataDir = scratch(), ...options } = {}) {
  const args = ["orchestrator", "--data-dir", dataDir, "--advertise", "127.0.0.1", ...ANY_PORTS];
  const hub = await serve([...args, ...flags], options);
  return Object.assign(hub, { token: (await hub.api.ok("POST", "join-tokens")).Token });
}

async function startAgent({ token }) {
  const dataDir = scratch();
  const flags = ["--join", token, "--data-dir", dataDir, "--name", "pi", ...NO_DOCKER];
  const agent = dunlin(["agent", ...flags]);
  await agent.prints(/is connected/);
  const membership = JSON.parse(readFileSync(join(dataDir, "agent/membership.json"), "utf8"));
  return Object.assign(agent, { dataDir, flags, membership });
}

function directoryOf(files) {
  const directory = scratch();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  return directory;
}

/** A data directory with the agent's key, and its membership with those changes. */
function altered({ dataDir, membership }, changes) {
  const copy = directoryOf({
    "agent/membership.json": JSON.stringify({ ...membership, ...changes }),
  });
  cpSync(join(dataDir, "agent/node.key"), join(copy, "agent/node.key"));
  return copy;
}

async function listen(address, onConnection) {
  const server = createServer((socket) => onConnection(socket.on("error", () => {}).resume()));
  await once(server.listen(address), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

test("finds a healthy device so on every runtime, and neither it nor its agent is touched", async () => {
  const hub = await startHub();
  const agent = await startAgent(hub);
  await expect.poll(() => hub.api.nodeRegistry()).toEqual({ pi: "CONNECTED" });
  const snapshot = () =>
    readdirSync(agent.dataDir, { recursive: true }).map((name) => [
      name,
      statSync(join(agent.dataDir, name)).mtimeMs,
    ]);
  const [files, agentLog, hubLog] = [snapshot(), agent.stderr, hub.stderr];
  for (const runtime of RUNTIMES) {
    expect(await doctor(agent.dataDir, [], { runtime })).toMatchObject({
      problems: [],
      clock: expect.stringMatching(/^ok.*close to the orchestrator's/),
      orchestrator: expect.stringMatching(/^ok/),
      broker: expect.stringMatching(/^ok.*accepts/),
      certificate: expect.stringMatching(/^ok: pi/),
    });
  }
  const { code, stdout } = await dunlin(["doctor", ...agent.flags]).done;
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^ok +clock +It shows .*\nok +orch/)]);
  expect([snapshot(), agent.stderr, hub.stderr]).toEqual([files, agentLog, hubLog]);
  expect(await hub.api.nodeRegistry()).toEqual({ pi: "CONNECTED" });
  expect(stdoutOf(await hub.api.run(wasmJob(HELLO, ["doctor"])))).toBe("Hello, doctor!\n");
});

test("tells a closed port, a silent one and the wrong server apart", async () => {
  const [hub, other] = await Promise.all([startHub(), startHub()]);
  const [agent, stranger] = await Promise.all([startAgent(hub), startAgent(other)]);
  const at = (port) => ({
    httpsUrl: `https://127.0.0.1:${port}`,
    brokerUrl: `mqtts://127.0.0.1:${port}`,
  });
  const loopback = { host: "127.0.0.1", port: 0 };
  const { httpsUrl, brokerUrl } = stranger.membership;
  const finds = async (pattern, endpoints, flags, runtime) =>
    expect(await doctor(altered(agent, endpoints), flags, { runtime })).toMatchObject({
      problems: ["orchestrator", "broker"],
      orchestrator: expect.stringMatching(pattern),
      broker: expect.stringMatching(pattern),
    });
  for (const runtime of RUNTIMES) {
    await finds(/refuses connections. Start the/, at(await fixedPort()), [], runtime);
    await finds(/is not this fleet's/, { httpsUrl, brokerUrl }, [], runtime);
  }
  await finds(
    /is not this fleet's/,
    at(await listen(loopback, (socket) => socket.end("SSH-2.0-x\r\n"))),
  );
  await finds(/does not answer/, at(await listen(loopback, () => {})), ["--timeout", "1s"]);

  expect((await doctor(agent.dataDir, ["--join", other.token])).certificate).toMatch(
    /^problem.*another fleet/,
  );
  const [prefix, address] = other.token.split(".");
  const misled = [prefix, address, ...hub.token.split(".").slice(2)].join(".");
  expect((await doctor(scratch(), ["--join", misled])).orchestrator).toMatch(
    /^problem.*not the token's/,
  );
  expect((await doctor(altered(agent, { cert: stranger.membership.cert }))).certificate).toMatch(
    /^problem.*another key/,
  );
});

test("before joining it goes by the token and leaves it unused, and afterwards by the files", async () => {
  const hub = await startHub();
  const absent = join(scratch(), "new");
  for (const runtime of RUNTIMES) {
    expect(await doctor(absent, ["--join", hub.token], { runtime })).toMatchObject({
      problems: [],
      orchestrator: expect.stringMatching(/^ok/),
      broker: expect.stringMatching(/^skipped/),
    });
  }
  expect(readdirSync(dirname(absent))).toEqual([]);

  const agent = await startAgent(hub);
  const flags = ["--join", hub.token, "--broker", agent.membership.brokerUrl];
  expect((await doctor(absent, flags)).broker).toMatch(/^ok/);
  expect((await doctor(absent)).certificate).toMatch(/^problem: No agent has joined.*--join/);
  const keyless = altered(agent, {});
  rmSync(join(keyless, "agent/node.key"));
  expect(await doctor(keyless)).toMatchObject({
    problems: ["certificate"],
    certificate: expect.stringContaining("join-token --replace pi"),
  });
  expect((await doctor(altered(agent, { ca: "" }))).certificate).toMatch(/^problem.*is damaged/);

  const copy = altered(agent, { board: "the first board" });
  const results = await examine({
    ...platform,
    directory: join(copy, "agent"),
    allowedPaths: [],
    dockerSockets: [],
    timeoutMs: 10_000,
    systemRoot: directoryOf({ "sys/class/dmi/id/product_uuid": "another" }),
  });
  expect(results.find(({ check }) => check === "certificate").message).toContain("is a copy");
  expect(readdirSync(join(copy, "agent")).sort()).toEqual(["membership.json", "node.key"]);
});

test("finds a node that the orchestrator does not admit", async () => {
  const hub = await startHub();
  const agent = await startAgent(hub);
  await agent.kill();
  for (const [action, problems] of [
    ["reject", ["certificate"]],
    ["approve", []],
    ["revoke", ["certificate"]],
  ]) {
    await hub.api.changeNode("pi", action);
    const found = await doctor(agent.dataDir);
    expect(found.problems).toEqual(problems);
    expect(/pending, rejected or removed/.test(found.certificate)).toBe(problems.length > 0);
  }
});

test("finds an expired certificate, and blames the broker for nothing", async () => {
  const agent = await startAgent(await startHub(["--certificate-lifetime", "3s"]));
  await agent.kill();
  await expect
    .poll(() => doctor(agent.dataDir), { interval: 1000 })
    .toMatchObject({
      problems: ["certificate"],
      certificate: expect.stringMatching(/expired.*Start the agent/),
    });
});

describe.runIf(hasFaketime())("with a wrong clock", () => {
  test("says which way it is off, and judges the certificate by the orchestrator's", async () => {
    const hubClock = wrongClock(0);
    const { dataDir } = await startAgent(await startHub([], { env: hubClock.env }));
    for (const [seconds, pattern] of [
      [toEpoch(), /1970.*never been set.*NTP/],
      [-3600, /1h behind/],
      [200 * DAY_SECONDS, /ahead of/],
    ]) {
      const { problems, clock } = await doctor(dataDir, [], { env: wrongClock(seconds).env });
      expect([problems, clock]).toEqual([["clock"], expect.stringMatching(pattern)]);
    }
    hubClock.set(toEpoch());
    await expect
      .poll(async () => (await doctor(dataDir)).clock)
      .toMatch(/^warning.*orchestrator's shows 1970/);
  });
});

test.runIf(hasMosquitto())("sees whether Mosquitto accepts the device's certificate", async () => {
  const dataDir = scratch();
  const broker = await mosquittoFor(dataDir);
  const agent = await startAgent(await startHub(["--broker", broker.url], { dataDir }));
  expect((await doctor(agent.dataDir)).broker).toMatch(/^ok.*accepts/);

  const other = scratch();
  const otherBroker = await mosquittoFor(other);
  const { ca } = JSON.parse(readFileSync(join(other, "orchestrator/keys.json"), "utf8"));
  const unknown = altered(agent, { ca: ca.cert, brokerUrl: otherBroker.url });
  for (const runtime of RUNTIMES)
    expect((await doctor(unknown, [], { runtime })).broker).toMatch(
      /^problem.*refuses the device's/,
    );
});

test.runIf(canMount())(
  "finds a disk that is full, out of inodes, in memory or read-only",
  async () => {
    const diskOf = async (directory) => (await doctor(directory)).disk;
    expect(await diskOf(smallDisk(8).directory)).toMatch(/^problem.*under 64 ?MiB.*Delete files/);
    expect(await diskOf(smallDisk(100, 16).directory)).toMatch(/^problem.*out of inodes/);
    const { directory } = smallDisk(100);
    expect(await diskOf(directory)).toMatch(/^warning.*in memory/);
    execFileSync("mount", ["-o", "remount,ro", directory]);
    expect(await diskOf(directory)).toMatch(/^problem.*read-only/);
    const flags = ["--allow-path", directory, "--allow-path", `${directory}:rw`];
    expect((await doctor(scratch(), flags)).paths).toEqual([
      expect.stringMatching(/^ok/),
      expect.stringMatching(/^problem.*leave out :rw/),
    ]);
  },
);

test("takes its settings from the agent's file, and checks each allowed path", async () => {
  const [dataDir, data] = [scratch(), scratch()];
  const settings = {
    "allow-path": [`${data}:rw`, join(data, "later"), dataDir, "/a*b"],
    name: "pi",
  };
  const config = join(directoryOf({ config: JSON.stringify(settings) }), "config");
  expect((await doctor(dataDir, ["--config", config])).paths).toEqual(
    [/^ok.*written/, /^warning.*not exist/, /^warning.*overlaps/, /^problem.*not a plain path/].map(
      (pattern) => expect.stringMatching(pattern),
    ),
  );
});

test("finds a Docker that is absent, dead or elsewhere, and prints the fix below it", async () => {
  const socket = join(scratch(), "s");
  const printed = async (DOCKER_HOST) =>
    (await dunlin(["doctor", "--data-dir", scratch()], { env: { DOCKER_HOST } }).done).stdout;
  expect(await printed(`unix://${socket}`)).toMatch(
    /problem +docker +There is no socket.*\n +Fix: Install/,
  );
  expect(await printed("tcp://127.0.0.1:1")).toMatch(/problem +docker +DOCKER_HOST is not/);
  await listen(socket, (caller) => caller.destroy());
  expect((await doctor(scratch(), ["--docker-host", socket])).docker).toMatch(
    /^problem.*Restart it/,
  );
});

test("names each cgroup that is missing, which is a problem only with Docker", async () => {
  const check = (files, daemon) => checkCgroups(new SystemFiles(directoryOf(files)), daemon);
  const unified = (text) => ({ "sys/fs/cgroup/cgroup.controllers": `${text}\n` });
  const rows =
    "#subsys_name\thierarchy\tnum_cgroups\tenabled\ncpu\t2\t1\t1\nmemory\t0\t1\t0\npids\t3\t1\t1\n";
  const noMemory = {
    status: "warning",
    message: expect.stringContaining("container's memory can't"),
    fix: expect.stringContaining("cgroup_enable=memory"),
  };
  expect(await check(unified("cpuset cpu io memory pids"))).toMatchObject({ status: "ok" });
  expect(await check(unified("cpuset cpu io pids"))).toEqual(noMemory);
  expect(await check({ "proc/cgroups": rows })).toEqual(noMemory);
  expect(await check({})).toMatchObject({ status: "skipped" });
  const rootless = { isRootless: true, limits: { memory: true, cpu: false, processes: true } };
  expect(await check(unified("cpu memory pids"), rootless)).toMatchObject({
    status: "problem",
    fix: expect.stringContaining("Delegate the cpu"),
  });
});
