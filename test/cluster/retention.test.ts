import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { expect, test } from "vitest";
import { systemClock } from "../../core/platform/clock.ts";
import { sha256 } from "../../core/platform/ids.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { SILENCE_MS_MAX } from "../../core/protocol/messages.ts";
import { SWEEP_INTERVAL_MS } from "../../orchestrator/retention/retention.ts";
import { download, runOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { movableClock } from "../support/environment.ts";
import { HELLO, inline, SHELL, wasmJob } from "../support/guests.ts";
import { script, workflow } from "../support/workflows.ts";

const HOUR = 3_600_000;
/** How long the orchestrator gives a connection to send a request's headers. */
const HEADERS_MS = 45_000;
const MiB = 2 ** 20;
const GAP = /--- .* ---/;
const OUT = { ResultPaths: [{ Name: "out", Path: "/out" }] };

async function fleetWith(retention) {
  const clock = movableClock(SWEEP_INTERVAL_MS);
  const cluster = await clusterOf({ pi: {} }, { clock, retention });
  const names = async () => (await cluster.api.get("jobs")).Items.map(({ Name }) => Name);
  const files = (folder) => readdirSync(join(cluster.directory, folder));
  return { cluster, api: cluster.api, clock, names, files };
}

test("a part of a bundle outlasts a sweep while the rest is being sent", async () => {
  const { cluster, api, clock, files } = await fleetWith({});
  const { SHA256 } = await api.ok("POST", "bundle-parts", Buffer.from("the first part"));
  writeFileSync(join(cluster.directory, "blobs", sha256("stray")), "stray");
  clock.skip(2 * HOUR);
  await expect.poll(() => files("blobs")).not.toContain(sha256("stray"));
  expect(files("blobs")).toEqual([SHA256]);
  clock.skip(5 * HOUR);
  await expect.poll(() => files("blobs")).toEqual([]);
});

test("what has ended goes when it is old, with its history, logs and blobs, and leaves no trace", async () => {
  const { cluster, api, clock, names, files } = await fleetWith({ ageMs: 24 * HOUR });
  await api.run(wasmJob(SHELL, ["write out/a one"], { Name: "twice", task: OUT }));
  await api.run(wasmJob(SHELL, ["write out/a two"], { Name: "twice", task: OUT }));
  await api.run(
    wasmJob(
      SHELL,
      [`echo ${"x".repeat(4000)}`].flatMap((line) => Array(5).fill(line)),
      { Name: "long" },
    ),
  );
  await api.run(wasmJob(HELLO, [], { Name: "impossible", task: { Resources: { CPU: 99 } } }));
  await api.submit(wasmJob(SHELL, ["sleep 999998"], { Name: "replaced" }));
  await api.run(wasmJob(SHELL, ["echo done"], { Name: "replaced" }));
  writeFileSync(join(cluster.directory, "blobs", sha256("left by a crash")), "left by a crash");

  clock.skip(23 * HOUR);
  await expect.poll(() => files("blobs")).not.toContain(sha256("left by a crash"));
  expect(await names()).toEqual(["twice", "long", "impossible", "replaced"]);
  expect(files("blobs")).toHaveLength(5);

  clock.skip(HOUR);
  await expect.poll(names).toEqual([]);
  await expect.poll(() => [...files("blobs"), ...files("uploads")]).toEqual([]);
  await cluster.close();
  const store = await openLevelStore(join(cluster.directory, "store"));
  const entries = await store.list({ prefix: "" });
  await store.close();
  expect(
    entries
      .map(({ key }) => key)
      .filter((key) => !/audit|^join-token|^commit|^feed|^offline|^contact|^acked\/pi$/.test(key)),
  ).toEqual(["format", "node/pi", "watermark"]);
  expect(entries.at(-1).value.endedCount).toBe(0);
});

test("the oldest go first when there are too many, and a live job keeps its module", async () => {
  const { api, clock, names, files } = await fleetWith({ count: 2 });
  await api.submit(wasmJob(SHELL, ["sleep 999999"], { Name: "live" }));
  for (const Name of ["a", "b", "c", "d"]) await api.run(wasmJob(SHELL, ["echo x"], { Name }));
  clock.skip(HOUR);
  await expect.poll(names).toEqual(["live", "c", "d"]);
  clock.skip(1000 * HOUR);
  await expect.poll(names).toEqual(["live"]);
  expect(files("blobs")).toEqual([sha256(SHELL)]);
  expect(stdoutOf(await api.run(wasmJob(SHELL, ["echo again"], { Name: "a" })))).toBe("again\n");
});

test("blobs are kept within their size, at the cost of no more jobs than that takes", async () => {
  const { api, clock, names } = await fleetWith({ bytes: SHELL.length + 25_000 });
  await api.run(
    wasmJob(HELLO, [], {
      Name: "bare",
      task: { Resources: { CPU: 99 } },
      params: { EntryModule: { Source: { Type: "inline", Params: { URL: "data:,x" } } } },
    }),
  );
  for (const Name of ["a", "b", "c"])
    await api.run(wasmJob(SHELL, Array(5).fill(`echo ${Name.repeat(4000)}`), { Name }));
  clock.skip(HOUR);
  await expect.poll(names).toEqual(["bare", "c"]);
  expect(await api.logs("c")).toHaveLength(20_005);
});

test("the oldest workflows give way with their steps, whose output counts towards the size", async () => {
  const { api, clock, names } = await fleetWith({ bytes: 50_000 });
  for (const Name of ["a", "b", "c"]) {
    const prints = (step, job) => script(step, `console.log("${Name}${step}".repeat(10_000))`, job);
    await api.run(workflow([prints("x"), prints("y", { DependsOn: "x" })], { Name }));
  }
  clock.skip(HOUR);
  await expect.poll(names).toEqual(["c", "c@x.1", "c@y.1"]);
  expect(await api.logs("c", "?stream=stdout")).toHaveLength(40_002);
});

test("too many jobs cost no more workflows than that takes", async () => {
  const { api, clock, names } = await fleetWith({ count: 8 });
  const steps = ["x", "y", "z"].map((step) => script(step, ""));
  for (const Name of ["a", "b", "c"]) await api.run(workflow(steps, { Name }));
  clock.skip(HOUR);
  await expect.poll(names).not.toContain("a@x.1");
  await expect.poll(async () => (await names()).map(([first]) => first).join("")).toBe("bbbbcccc");
});

const service = (module, commands, Name) =>
  wasmJob(module, commands, { Name, Type: "service", Update: { HealthyAfter: "1ms" } });

test("the logs of the job that logs most are trimmed before anybody's result is removed", async () => {
  const { cluster, api, clock, names, files } = await fleetWith({ bytes: 6 * MiB });
  const liveLogBytes = () =>
    files("uploads")
      .map((name) => statSync(join(cluster.directory, "uploads", name), { throwIfNoEntry: false }))
      .reduce((sum, found) => sum + (found?.size ?? 0), 0);
  await api.run(wasmJob(SHELL, ["write out/a mine"], { Name: "result", task: OUT }));
  await api.submit(service(SHELL, [`flood ${1.5 * MiB}`, "echo end", "sleep 999999"], "modest"));
  await expect.poll(async () => (await api.logs("modest")).endsWith("end\n")).toBe(true);
  const modest = await api.logs("modest");
  clock.skip(HOUR);

  await api.submit(service(SHELL, [`flood ${12 * MiB}`, "echo end", "sleep 999999"], "noisy"));
  await expect.poll(async () => (await api.logs("noisy")).endsWith("end\n")).toBe(true);
  await expect.poll(liveLogBytes).toBeLessThan(6 * MiB);
  expect((await api.logs("noisy")).slice(0, 200)).toMatch(GAP);
  expect((await api.logs("modest")) === modest).toBe(true);
  expect(await names()).toEqual(["result", "modest", "noisy"]);
});

test("an ended log gives way to a result too, and keeps its end behind a marked gap", async () => {
  const { api, clock, names } = await fleetWith({ bytes: MiB });
  await api.run(wasmJob(SHELL, ["write out/a mine"], { Name: "result", task: OUT }));
  await api.run(
    wasmJob(SHELL, [`flood ${2 * MiB}`, "echo", "echo end"], { Name: "noisy", task: OUT }),
  );
  clock.skip(HOUR);
  await expect.poll(async () => (await api.logs("noisy")).length).toBeLessThan(20_000);
  expect(await api.logs("noisy")).toMatch(GAP);
  expect(await api.logs("noisy")).toMatch(/end\n$/);
  expect(await names()).toEqual(["result", "noisy"]);
});

test("a live job keeps the version that it would revert to, with its module, whatever the limits", async () => {
  const { api, clock, files } = await fleetWith({ ageMs: HOUR, count: 0, bytes: 1 });
  // A custom section makes each version's module a blob of its own.
  const modules = [1, 2, 3].map((n) => Buffer.concat([SHELL, Buffer.from([0, 2, 1, 48 + n])]));
  for (const [index, module] of modules.entries()) {
    await api.submit(service(module, [`echo version ${index + 1}`, "sleep 999999"], "web"));
    await expect.poll(() => api.logs("web")).toContain(`version ${index + 1}`);
    await expect.poll(async () => (await api.get("jobs/web/rollout")).Rollout).toBeFalsy();
  }
  const versions = async () => (await api.get("jobs/web/versions")).Items.map((job) => job.Version);
  clock.skip(2 * HOUR);
  await expect.poll(versions).toEqual([2, 3]);
  await expect.poll(() => files("blobs").sort()).toEqual(modules.slice(1).map(sha256).sort());
  await api.ok("POST", "jobs/web/revert");
  await expect.poll(() => api.logs("web")).toContain("version 2");
});

test("a result that waits on its node keeps its job until it is fetched", async () => {
  const { api, clock, names } = await fleetWith({ ageMs: HOUR });
  await api.run(
    wasmJob(SHELL, ["write out/a kept"], {
      Name: "kept",
      task: { ...OUT, Publisher: { Type: "local", Params: { Keep: true } } },
    }),
  );
  await api.run(wasmJob(HELLO, [], { Name: "other" }));
  clock.skip(2 * HOUR);
  await expect.poll(names).toEqual(["kept"]);
  expect(await download(runOf(await api.wait("kept")).PublishedResult.Params.URL)).toMatchObject({
    "out/a": "kept\n",
  });
  await expect.poll(names).toEqual([]);
});

test("a service that keeps ending does not grow without bound", async () => {
  const fast = {
    wallMs: Date.now,
    monotonicMs: () => performance.now() * 10_000,
    // A node is never silent for long here, and a connection needs real time for its handshake.
    after: (delayMs, callback) =>
      systemClock.after(
        delayMs === HEADERS_MS || (delayMs > 100_000 && delayMs <= SILENCE_MS_MAX)
          ? HOUR
          : delayMs / 10_000,
        callback,
      ),
  };
  const { api } = await clusterOf(
    { pi: {} },
    { clock: fast, retention: { ageMs: SWEEP_INTERVAL_MS } },
  );
  const id = await api.submit(wasmJob(HELLO, [], { Type: "service" }));
  const seen = new Set();
  const stored = async () => {
    const executions = await api.executions(id);
    for (const { ID } of executions) seen.add(ID);
    return executions.length;
  };
  await expect.poll(async () => (await stored()) && seen.size).toBeGreaterThan(60);
  await expect.poll(stored).toBeLessThan(45);
});

test("a backup that is under way costs no job that would have stayed", async () => {
  const { cluster, api, clock, names, files } = await fleetWith({
    bytes: SHELL.length + 20 * 2 ** 20,
  });
  for (const Name of ["a", "b", "c"]) {
    const InputSources = [{ Source: inline(randomBytes(8 * 2 ** 20)), Target: "/in" }];
    await api.run(wasmJob(SHELL, ["echo x"], { Name, task: { InputSources } }));
  }
  const unread = await new Promise((resolve) =>
    request(`${cluster.api.url}/api/v1/orchestrator/backup`, { method: "POST" }, resolve).end(),
  );
  clock.skip(HOUR);
  await expect.poll(names).not.toContain("a");
  await finished(unread.resume());
  await expect.poll(() => files("blobs")).toHaveLength(3);
  expect(await names()).toEqual(["b", "c"]);
});

test("a start with a clock that is a year ahead costs neither history nor tokens", async () => {
  const first = await clusterOf({ pi: {} });
  await first.api.run(wasmJob(HELLO, [], { Name: "recent" }));
  const { Token } = await first.api.ok("POST", "tokens", { Name: "ci", Role: "read", TTL: "90d" });
  await first.close();
  const { directory } = first;
  const ahead = await clusterOf(
    {},
    { directory, clock: { ...systemClock, wallMs: () => Date.now() + 400 * 24 * HOUR } },
  );
  expect((await ahead.api.with(Token).call("GET", "jobs")).status).toBe(401);
  await ahead.joinToken();
  await ahead.close();

  const garbage = join(directory, "blobs", sha256("garbage"));
  writeFileSync(garbage, "garbage");
  const { api } = await clusterOf({}, { directory, clock: movableClock(SWEEP_INTERVAL_MS) });
  await expect.poll(() => existsSync(garbage)).toBe(false);
  await api.ok("POST", "join-tokens");
  expect((await api.with(Token).get("jobs")).Items).toMatchObject([{ Name: "recent" }]);
});

test.for(["is replaced", "has lost it"])(
  "a kept result does not keep its job once its node %s",
  async (how) => {
    const { cluster, api, clock, names } = await fleetWith({ ageMs: HOUR });
    const reply = await api.run(
      wasmJob(SHELL, ["write out/a kept"], {
        task: { ...OUT, Publisher: { Type: "local", Params: { Keep: true } } },
      }),
    );
    if (how === "is replaced")
      await cluster.addAgent({ joinToken: () => cluster.joinToken({ replaces: "pi" }) });
    else {
      rmSync(join(cluster.nodes.pi.directory, "agent/kept"), { recursive: true });
      expect(await (await fetch(runOf(reply).PublishedResult.Params.URL)).text()).toContain(
        "no longer on its disk",
      );
    }
    clock.skip(2 * HOUR);
    await expect.poll(names).toEqual([]);
  },
);
