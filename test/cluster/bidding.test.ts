import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, test } from "vitest";
import { HEARTBEAT_INTERVAL_MS } from "../../core/protocol/messages.ts";
import { failureOf, runOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { platform, scratch } from "../support/environment.ts";
import { HELLO, hostPath, onNode, readingJob, SHELL, wasmJob } from "../support/guests.ts";
import { isRunning } from "../support/processes.ts";
import { webServer } from "../support/servers.ts";

const JSON_TYPE = { "Content-Type": "application/json; charset=utf-8" };
const hello = (more) => wasmJob(HELLO, [], more);
const says = (api, id, text) =>
  expect.poll(async () => (await api.state(id)).Message).toContain(text);
const callBack = async (url, body) =>
  (await fetch(url, { method: "POST", body: JSON.stringify(body) })).status;

/** An HTTP probe that notes each question. */
async function probeServer(answer) {
  const questions = [];
  const { url } = await webServer(async (request, response) => {
    questions.push(await json(request));
    answer(response, questions.at(-1));
  });
  return { probeHttp: url, questions };
}

const waitingProbe = () =>
  probeServer((response) =>
    response.writeHead(200, JSON_TYPE).end('{"shouldWait":true,"reason":"ask Ops"}'),
  );

test("an exec probe gets the job as data only, in both contracts, and is asked again until it agrees", async () => {
  const directory = scratch();
  const probeExec = `cd '${directory}'; cat /dev/stdin > stdin; env > env; test -e open || { echo 'the door\nis shut' >&2; exit 3; }`;
  const { api } = await clusterOf({ pi: { probeExec } });
  const Name = `$(touch '${directory}/injected')`;
  const id = await api.submit(hello({ Name }));
  await says(api, id, "pi was told not to bid by its exec probe: the door is shut");
  writeFileSync(join(directory, "open"), "");
  expect((await api.wait(id)).Job.State.StateType).toBe("Completed");

  const [stdin, env] = ["stdin", "env"].map((name) => readFileSync(join(directory, name), "utf8"));
  expect(JSON.parse(stdin)).toMatchObject({
    Job: { ID: id, Name, Tasks: [{ Engine: { Type: "wasm" } }] },
    node_id: "pi",
    job_id: id,
    spec: { Engine: { Type: "wasm" } },
    callback: expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+\/bids\//),
  });
  expect(env).toContain(`BACALHAU_JOB_SELECTION_PROBE_DATA=${stdin}\n`);
  expect(env).not.toMatch(/^(HOME|VITEST)/m);
  expect(existsSync(join(directory, "injected"))).toBe(false);
});

test("an exec probe that hangs is ended together with what it started", async () => {
  const pidFile = join(scratch(), "pid");
  const { api } = await clusterOf({
    pi: { probeExec: `sleep 600 & echo $! >> '${pidFile}'; wait`, probeTimeoutMs: 1000 },
  });
  await says(
    api,
    await api.submit(hello()),
    "pi got no answer from its exec probe: it took more than 1s",
  );
  await expect
    .poll(() => isRunning(Number.parseInt(readFileSync(pidFile, "utf8"), 10)))
    .toBe(false);
});

test("an exec probe can say wait, and leave something behind that calls back", async () => {
  const script =
    'fetch(JSON.parse(process.env.BACALHAU_JOB_SELECTION_PROBE_DATA).callback, {method: "POST", body: JSON.stringify({shouldBid: true})})';
  const probeExec = `(sleep 0.5; '${process.execPath}' -e '${script}') & echo '{"shouldWait": true}'`;
  const { api } = await clusterOf({ pi: { probeExec } });
  expect((await api.run(hello())).Job.State.StateType).toBe("Completed");
});

test("the largest job still reaches an exec probe", async () => {
  const { api } = await clusterOf({ pi: { probeExec: "true" } });
  expect(
    (await api.run(wasmJob(HELLO, ["x".repeat(32_360), "y".repeat(32_360)]))).Job.State.StateType,
  ).toBe("Completed");
});

test.for([
  [200, {}, "anything", undefined],
  [204, {}, "", undefined],
  [200, JSON_TYPE, '{"ShouldBid":true}', undefined],
  [
    200,
    JSON_TYPE,
    '{"shouldBid":false,"reason":"busy"}',
    "told not to bid by its HTTP probe: busy",
  ],
  [200, {}, '{"ShouldBid":false,"Reason":"busy"}', "told not to bid by its HTTP probe: busy"],
  [200, JSON_TYPE, "{}", "told not to bid by its HTTP probe"],
  [403, {}, "not today", "its HTTP probe: status 403, not today"],
  [302, { Location: "/login" }, "", "its HTTP probe: status 302"],
  [200, JSON_TYPE, "{broken", "got no answer from its HTTP probe: its answer is not JSON"],
  [0, {}, "nothing at all", "got no answer from its HTTP probe: it took more than 2s"],
])("an HTTP probe that answers %i %j %s", async ([status, headers, body, reason]) => {
  const probe = await probeServer(
    (response) => status && response.writeHead(status, headers).end(body),
  );
  const { api } = await clusterOf({ pi: { ...probe, probeTimeoutMs: 2000 } });
  await says(api, await api.submit(hello()), reason ?? "Completed");
});

test("a callback URL outlasts a restart, takes only a decision, and works once", async () => {
  const probe = await waitingProbe();
  const cluster = await clusterOf({ pi: probe });
  const { api } = cluster;
  const id = await api.submit(hello());
  await says(api, id, "Waiting for approval: pi holds its bid: ask Ops");
  await cluster.restart(cluster.nodes.pi, probe);

  const [{ callback }] = probe.questions;
  expect((await fetch(callback)).status).toBe(405);
  expect(await callBack(`${callback}0`, { shouldBid: true })).toBe(404);
  expect(await callBack(callback, { shouldBid: "maybe" })).toBe(400);
  expect(await callBack(callback, { shouldBid: true })).toBe(200);
  expect(await callBack(callback, { shouldBid: false })).toBe(404);
  const { Executions } = await api.wait(id);
  expect([
    Executions.Items.map(({ ComputeState }) => ComputeState.Name),
    probe.questions.length,
  ]).toEqual([["Completed"], 1]);
});

test("a callback can reject, even before the probe has answered", async () => {
  const probe = await probeServer(async (response, { callback }) => {
    await callBack(callback, { Response: { ShouldBid: false, Reason: "not this one" } });
    response.writeHead(200, JSON_TYPE).end('{"shouldWait":true}');
  });
  const { api } = await clusterOf({ pi: probe });
  expect(failureOf(await api.run(hello())).Message).toContain(
    "pi had its bid rejected: not this one",
  );
});

test("held bids are listed and decided by API, which spends their callbacks", async () => {
  const probe = await waitingProbe();
  const { api } = await clusterOf({ a: probe, b: probe });
  const id = await api.submit(hello({ Type: "ops" }));
  await expect
    .poll(async () => (await api.get("bids")).Items.map(({ NodeID }) => NodeID))
    .toEqual(["a", "b"]);
  expect((await api.get(`jobs/${id}/nodes`)).Summary).toMatchObject([
    { State: "Waiting", Count: 2 },
  ]);

  expect(
    (await api.call("PUT", `jobs/${id}/bids`, { Action: "approve", NodeID: "c" })).status,
  ).toBe(404);
  expect((await api.call("PUT", `jobs/${id}/bids`, {})).status).toBe(400);
  await api.ok("PUT", `jobs/${id}/bids`, { Action: "reject", NodeID: "a", Reason: "not there" });
  await api.ok("PUT", `jobs/${id}/bids`, { Action: "approve" });
  await api.wait(id);
  expect((await api.get(`jobs/${id}/nodes`)).Items).toMatchObject([
    { State: "Skipped", Reason: "had its bid rejected: not there" },
    { State: "Completed" },
  ]);
  for (const { callback } of probe.questions)
    await expect.poll(async () => callBack(callback, {})).toBe(404);
});

test("a networked job needs a node that allows it, which may want to approve it", async () => {
  const networked = hello({ task: { Network: { Type: "Full" } } });
  const cluster = await clusterOf({ closed: {} });
  const { api } = cluster;
  expect(failureOf(await api.run(networked)).Message).toContain("closed does not allow networking");
  await cluster.nodes.closed.close();
  await cluster.addAgent({ name: "open", network: "all", holdBids: "networked" });
  expect(runOf(await api.run(hello())).NodeID).toBe("open");
  await says(api, await api.submit(networked), "its owner wants to approve networked jobs");
});

test("a dry run names who would run a job and why no other would, is right, and stores nothing", async () => {
  const data = scratch();
  writeFileSync(join(data, "f"), "12345");
  const site = await webServer((_request, response) =>
    response.writeHead(200, { ETag: '"1"', "Content-Length": 3 }).end("abc"),
  );
  const able = { allowedPaths: [data], allowedAddresses: ["127.0.0.1"] };
  const probe = await waitingProbe();
  const { api, nodes } = await clusterOf({
    away: able,
    cold: able,
    hold: { ...able, ...probe },
    other: { allowedPaths: [scratch()] },
    picky: { ...able, probeExec: "exit 1" },
    small: { ...able, memoryBytes: 2 ** 20 },
    warm: able,
  });
  await nodes.away.close();
  await api.run(readingJob("urlDownload", { URL: `${site.url}/f` }, [], onNode("warm")));
  const job = readingJob("urlDownload", { URL: `${site.url}/f` }, []);
  job.Tasks[0].InputSources.push(hostPath(data, "/data"));

  const plan = await api.ok("POST", "jobs/plan", job);
  expect(plan.Message).toBe("It would run on 1 of 7 nodes");
  expect(
    plan.Items.map(({ NodeID, State, FetchBytes, Reason }) => [NodeID, State, FetchBytes, Reason]),
  ).toEqual([
    ["warm", "Runs", 0, ""],
    ["cold", "Standby", 3 + SHELL.length, "has more to fetch"],
    ["hold", "Standby", 3 + SHELL.length, "would hold its bid: ask Ops"],
    ["away", "NotNow", undefined, "is disconnected"],
    ["picky", "NotNow", undefined, "was told not to bid by its exec probe: it ended with code 1"],
    ["other", "Never", undefined, expect.stringContaining(`does not allow reading ${data}`)],
    [
      "small",
      "Never",
      undefined,
      "offers 1 MiB of memory, and the task needs 137 MiB of memory (with 9 MiB for the Wasm runtime)",
    ],
  ]);
  expect(probe.questions.map(({ dry_run, callback }) => [dry_run, callback])).toEqual([
    [true, undefined],
  ]);
  expect((await api.get("jobs")).Items).toHaveLength(1);

  const ops = await api.ok("POST", "jobs/plan", { ...job, Type: "ops" });
  expect(ops.Summary.slice(0, 2)).toMatchObject([
    { State: "Runs", NodeIDs: ["cold", "warm"] },
    { State: "NeedsApproval", NodeIDs: ["hold"] },
  ]);
  expect(runOf(await api.run(job))).toMatchObject({
    NodeID: "warm",
    Inputs: { FetchedBytes: 0, LocalBytes: 8 + SHELL.length },
  });
});

test("a node is asked again once a path that it lacked has appeared", async () => {
  const media = scratch();
  // Only so that the test need not wait a minute for a heartbeat.
  const clock = {
    ...platform.clock,
    after: (ms, callback) =>
      platform.clock.after(ms === HEARTBEAT_INTERVAL_MS ? 100 : ms, callback),
  };
  const { api } = await clusterOf({ pi: { allowedPaths: [media], clock } });
  const task = {
    InputSources: [hostPath(join(media, "stick"), "/in")],
    Timeouts: { QueueTimeout: 600 },
  };
  const id = await api.submit(hello({ task }));
  await says(api, id, "pi has no");
  mkdirSync(join(media, "stick"));
  expect((await api.wait(id)).Job.State.StateType).toBe("Completed");
});
