import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { SWEEP_INTERVAL_MS } from "../../orchestrator/retention/retention.ts";
import { download, runOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { movableClock, scratch } from "../support/environment.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";

const HOUR = 3_600_000;
const OUT = { ResultPaths: [{ Name: "out", Path: "/out" }] };

async function fleetWith(retention) {
  const [clock, spool] = [movableClock(SWEEP_INTERVAL_MS), scratch()];
  const cluster = await clusterOf({ pi: { allowedPaths: [`${spool}:rw`] } }, { clock, retention });
  const Params = { SourcePath: spool, ReadWrite: true, DeleteOncePublished: true };
  const task = {
    InputSources: [{ Source: { Type: "localDirectory", Params }, Target: "/in" }],
    ResultPaths: [{ Name: "out", Path: "/out" }],
  };
  const Engine = { Type: "wasm", Params: { EntryModule: "builtin:copy" } };
  const job = (Name, more) => ({
    Name,
    Type: "batch",
    Tasks: [{ Name: "main", Engine, ...task }],
    ...more,
  });
  const add = (name, content = name) => writeFileSync(join(spool, name), content);
  return { cluster, api: cluster.api, clock, task, job, add, left: () => readdirSync(spool) };
}

const names = async (api) => (await api.get("jobs")).Items.map(({ Name }) => Name);
const counts = async (api) =>
  Object.fromEntries((await api.get("undownloaded")).Items.map(({ Name, Count }) => [Name, Count]));
const resultUrl = async (api, name, query = "") =>
  (await api.get(`jobs/${name}/executions${query}`)).Items[0].PublishedResult.Params.URL;

test.for([
  ["retain", { ageMs: HOUR }],
  ["retain-jobs", { count: 0 }],
  ["retain-size", { bytes: 1 }],
  ["TTLAfterFinished", {}, { TTLAfterFinished: "1h" }],
])(
  "%s leaves a result whose source was deleted until it is downloaded",
  async ([, limits, ttl]) => {
    const { api, clock, job, add, left } = await fleetWith(limits);
    add("photo");
    await api.run(job("spool", ttl));
    expect(left()).toEqual([]);
    await api.run(wasmJob(HELLO, [], { Name: "other", ...ttl }));
    clock.skip(2 * HOUR);
    await expect.poll(() => names(api)).toEqual(["spool"]);
    expect(await counts(api)).toEqual({ spool: 1 });
    expect(await download(await resultUrl(api, "spool"))).toMatchObject({ "out/photo": "photo" });
    await expect.poll(() => names(api)).toEqual([]);
    expect(await counts(api)).toEqual({});
  },
);

test("a later version's TTLAfterFinished leaves it too, and runs that deleted nothing are not kept", async () => {
  const { api, clock, job, task, add } = await fleetWith({});
  const ttl = { TTLAfterFinished: "1h" };
  add("photo");
  await api.run(job("spool"));
  await api.run(job("spool", ttl));
  await api.run(job("empty", ttl));
  await api.run(wasmJob(SHELL, ["write out/a x", "exit 3"], { Name: "failed", task, ...ttl }));
  clock.skip(2 * HOUR);
  await expect.poll(() => names(api)).toEqual(["spool"]);
  const url = await resultUrl(api, "spool", "?job_version=1");
  expect(await download(url)).toMatchObject({ "out/photo": "photo" });
});

test("a daemon's history is trimmed around such results", async () => {
  const { api, clock, job, add } = await fleetWith({ ageMs: HOUR });
  add("photo");
  await api.submit(job("spool", { Type: "daemon", Trigger: { Cron: "* * * * * *" } }));
  await expect.poll(() => counts(api)).toEqual({ spool: 1 });
  const runs = async () =>
    (await api.executions("spool")).filter((each) => each.ComputeState.Name === "Completed");
  await expect.poll(async () => (await runs()).length).toBeGreaterThan(1);
  const [withPhoto, empty] = await runs();
  clock.skip(2 * HOUR);
  await expect.poll(async () => (await runs()).map(({ ID }) => ID)).not.toContain(empty.ID);
  const [first] = await runs();
  expect(first.ID).toBe(withPhoto.ID);
  expect(await download(first.PublishedResult.Params.URL)).toMatchObject({ "out/photo": "photo" });
});

test("results that were stored without a note are kept too", async () => {
  const { cluster, api, job, add } = await fleetWith({});
  add("photo");
  await api.run(job("spool"));
  await api.run(job("empty"));
  await cluster.close();
  const { directory } = cluster;
  const store = await openLevelStore(join(directory, "store"));
  const notes = await store.list({ prefix: "undownloaded/" });
  expect(notes).not.toEqual([]);
  await store.commit(
    notes.map(({ key }) => ({ key, value: undefined })),
    { sync: true },
  );
  await store.close();

  const clock = movableClock(SWEEP_INTERVAL_MS);
  const later = await clusterOf({}, { directory, clock, retention: { ageMs: HOUR } });
  clock.skip(2 * HOUR);
  await expect.poll(() => names(later.api)).toEqual(["spool"]);
  await download(await resultUrl(later.api, "spool"));
  await expect.poll(() => names(later.api)).toEqual([]);
});

test("once they fill their share, sources stay and other jobs go on, until a person discards them", async () => {
  const { cluster, api, job, add, left } = await fleetWith({ bytes: 400_000 });
  const cli = (...args) => dunlin(["job", ...args], { env: { DUNLIN_API: api.url } }).done;
  add("first", randomBytes(310_000));
  await api.run(job("one"));
  add("second");
  await api.submit(job("two"));
  await expect
    .poll(async () => (await api.executions("two"))[0]?.ComputeState.Message)
    .toMatch(/^Waiting to upload, since results that nobody has downloaded/);
  const task = { ResultPaths: [{ Name: "out", Path: "/out" }] };
  expect(
    runOf(await api.run(wasmJob(SHELL, ["write out/a x"], { task }))).PublishedResult,
  ).toBeTruthy();
  expect(left()).toEqual(["second"]);
  expect((await cli("undownloaded")).stdout).toMatch(/one +default +1 /);

  const blobs = () => readdirSync(join(cluster.directory, "blobs"));
  const before = blobs();
  const { Token } = await api.ok("POST", "tokens", { Name: "viewer", Role: "read" });
  expect((await api.with(Token).call("DELETE", "jobs/one/undownloaded")).status).toBe(403);
  expect((await cli("discard-results", "one")).stdout).toContain(
    "Discarded 1 undownloaded result of one",
  );
  expect(before.filter((digest) => !blobs().includes(digest))).toHaveLength(1);
  expect((await api.get("jobs/one/results")).Items).toEqual([]);
  expect((await api.wait("two")).Job.State.StateType).toBe("Completed");
  expect(left()).toEqual([]);
  expect(await counts(api)).toEqual({ two: 1 });
});

test("a spool that passes its share costs no other job its result, nor stops a small daemon", async () => {
  const { api, clock, job, add, left } = await fleetWith({ bytes: 2_000_000 });
  const other = await api.run(wasmJob(SHELL, ["write out/a x"], { Name: "other", task: OUT }));
  add("video", randomBytes(3_000_000));
  await api.run(job("large"));
  add("photo");
  await api.submit(job("small", { Type: "daemon", Trigger: { Cron: "* * * * * *" } }));
  await expect.poll(left).toEqual([]);
  // Each of these is removed by a sweep, and the second shows that the first sweep has ended.
  // The TTL exceeds the sweep interval, since the clock hurries no shorter wait.
  for (const _ of [1, 2]) {
    await api.run(wasmJob(HELLO, [], { Name: "brief", TTLAfterFinished: "10m" }));
    clock.skip(HOUR);
    await expect.poll(() => names(api)).not.toContain("brief");
  }
  expect(await download(await resultUrl(api, other.JobID))).toMatchObject({ "out/a": "x\n" });
});

test("a restore saves the results that the backup lacks", async () => {
  const { cluster, api, job, add } = await fleetWith({});
  const backup = await (await api.fetch("backup", { method: "POST" })).arrayBuffer();
  add("photo");
  await api.run(job("spool"));
  const { Warnings } = await api.ok("POST", "restore", new Uint8Array(backup));
  expect(Warnings.join()).toContain("lacks 1 undownloaded result");
  const saved = join(cluster.directory, "undownloaded");
  const [name] = readdirSync(saved);
  expect(String(execFileSync("tar", ["-xzOf", join(saved, name), "out/photo"]))).toBe("photo");
});
