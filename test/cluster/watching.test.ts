import { cpSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { Cluster, clusterOf } from "../support/cluster.ts";
import { movableClock, scratch } from "../support/environment.ts";
import { HELLO, readingJob, SHELL, wasmJob } from "../support/guests.ts";
import { webServer } from "../support/servers.ts";

/** Resolves once the stream has said where it begins. */
async function listen(api, query = "", lastId) {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const headers = { ...api.headers, ...(lastId && { "Last-Event-ID": lastId }) };
  const response = await api.fetch(`events${query}`, { headers, signal: stop.signal });
  expect(response.headers.get("content-type")).toBe("text/event-stream");
  let text = "";
  const ended = (async () => {
    for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) text += chunk;
  })().catch(() => {});
  await expect.poll(() => text).toMatch(/^id: /);
  const events = () =>
    [...text.matchAll(/id: (.*)\nevent: (.*)\ndata: (.*)\n\n/g)].map(([, id, type, data]) => ({
      id,
      type,
      ...JSON.parse(data),
    }));
  const lines = () =>
    events().map(({ type, JobName, NodeID, State }) =>
      [type, JobName ?? NodeID, State].join(" ").trim(),
    );
  return { events, lines, ended };
}

const hello = (Name, job) => wasmJob(HELLO, [], { Name, ...job });

test("a node's change names its labels and taints", async () => {
  const { api } = await clusterOf({ a: {} });
  const { events } = await listen(api);
  await api.ok("PUT", "nodes/a/taints", { Set: { gpu: "" } });
  await api.ok("PUT", "nodes/a/labels", { Set: { site: "oslo" } });
  await expect
    .poll(() => events().map(({ Message }) => Message))
    .toEqual([
      "a was changed, and is open to work. Taints set: gpu",
      "a was changed, and is open to work. Labels set: site=oslo. Taints set: gpu",
    ]);
});

test("one stream tells of jobs, executions and nodes, and can be narrowed", async () => {
  const cluster = await clusterOf({ a: {} });
  const { api } = cluster;
  const { Token } = await api.ok("POST", "tokens", {
    Name: "ann",
    Role: "read",
    Namespaces: ["vision"],
  });
  const [all, set, job, nodes, anns] = await Promise.all([
    listen(api),
    listen(api, "?job_set=nightly&kind=job"),
    listen(api, "?job=two&kind=execution"),
    listen(api, "?node=b"),
    listen(api.with(Token), "?kind=job"),
  ]);
  await api.run(hello("one", { JobSet: "nightly" }));
  await api.run(hello("two"));
  await api.run(hello("three", { Namespace: "vision", JobSet: "nightly" }));
  const b = await cluster.addAgent({ name: "b" });
  await api.ok("PUT", "nodes/b/cordon");
  await b.close();

  await expect
    .poll(nodes.lines)
    .toEqual(["node b Joined", "node b Connected", "node b Changed", "node b Disconnected"]);
  const lifeOf = (name) => ["Pending", "Completed"].map((state) => `job ${name} ${state}`);
  const outline = ({ lines }) => [...new Set(lines())].filter((line) => !line.endsWith("Running"));
  await expect.poll(() => outline(set)).toEqual([...lifeOf("one"), ...lifeOf("three")]);
  await expect.poll(() => outline(anns)).toEqual(lifeOf("three"));
  await expect
    .poll(job.events)
    .toMatchObject(
      ["Assigned", "Running", "Completed"].map((State) => ({ State, NodeID: "a", JobName: "two" })),
    );
  expect(all.events()[0]).toMatchObject({ JobName: "one", By: "local", Namespace: "default" });
  expect((await api.get("jobs?job_set=nightly")).Items).toMatchObject([
    { Name: "one" },
    { Name: "three" },
  ]);
  for (const query of ["after=yesterday", "kind=jobs", "jobset=nightly"])
    expect((await api.call("GET", `events?${query}`)).status).toBe(400);
});

test("a stream resumes after any event, through a restart, with nothing lost or repeated", async () => {
  const first = await clusterOf({ a: {}, b: {} });
  const stream = await listen(first.api);
  await Promise.all(
    ["one", "two", "three"].map((name) => first.api.run(hello(name, { Type: "ops" }))),
  );
  for (const node of Object.values(first.nodes)) await node.close();
  await expect.poll(() => stream.lines().at(-1)).toBe("node b Disconnected");
  await first.close();

  const second = await Cluster.startWith({ directory: first.directory });
  onTestFinished(() => second.close());
  await second.api.ok("PUT", "nodes/a/cordon");
  const told = stream.events();
  for (const [index, { id }] of told.entries())
    await expect
      .poll((await listen(second.api, "", id)).events)
      .toEqual([...told.slice(index + 1), expect.objectContaining({ State: "Changed" })]);
});

test("a stream says so when its place is no longer stored, or was undone", async () => {
  const first = await clusterOf({ a: {} }, { eventsKept: 20 });
  await first.close();
  const backup = scratch();
  cpSync(first.directory, backup, { recursive: true });
  const reopen = async (directory, count) => {
    const cluster = await Cluster.startWith({ directory, eventsKept: 20 });
    onTestFinished(() => cluster.close());
    const stream = await listen(cluster.api);
    for (let n = 0; n < count; n++) {
      await cluster.api.ok("PUT", "nodes/a/labels", { Set: { n } });
      await expect.poll(stream.events, { interval: 1 }).toHaveLength(n + 1);
    }
    return { api: cluster.api, ids: stream.events().map(({ id }) => id) };
  };
  const { api, ids } = await reopen(first.directory, 30);
  await expect.poll((await listen(api, `?after=${ids[0]}`)).lines).toEqual(["gap"]);
  await expect.poll((await listen(api, `?after=${ids[28]}`)).lines).toEqual(["node a Changed"]);
  await expect
    .poll(async () => (await listen(api, "?after=start")).events().map(({ id }) => id))
    .toEqual(ids.slice(-21));

  const restored = await reopen(backup, 35);
  await expect.poll((await listen(restored.api, `?after=${ids[28]}`)).lines).toEqual(["gap"]);
});

test("a stream ends once its token is revoked", async () => {
  const clock = movableClock(15_000);
  const { api } = await clusterOf({}, { clock });
  const { Token, ID } = await api.ok("POST", "tokens", { Name: "ann", Role: "read" });
  const stream = await listen(api.with(Token));
  await api.ok("DELETE", `tokens/${ID}`);
  clock.skip(15_000);
  await api.submit(hello("unseen"));
  await stream.ended;
  expect(stream.events()).toEqual([]);
});

test("metrics count jobs and nodes, and need a token for all namespaces, where health needs none", async () => {
  const { api, nodes } = await clusterOf({ a: {}, b: {} });
  await api.run(hello("good"));
  await api.run(wasmJob(SHELL, ["exit 1"]));
  await nodes.b.close();
  await api.reaches(
    await api.submit(wasmJob(SHELL, ["sleep 99999"], { Type: "service" })),
    "Running",
  );
  const response = await api.fetch("/metrics");
  expect(response.headers.get("content-type")).toContain("version=0.0.4");
  expect((await response.text()).split("\n")).toEqual(
    expect.arrayContaining([
      'dunlin_job_duration_seconds_count{namespace="default",type="batch",state="Completed"} 1',
      'dunlin_executions_ended_total{state="Failed",failure="NonZeroExit"} 1',
      'dunlin_jobs{namespace="default",type="service",state="Running"} 1',
      'dunlin_nodes{membership="APPROVED"} 2',
      'dunlin_node_connected{node="a"} 1',
      'dunlin_node_connected{node="b"} 0',
      expect.stringMatching(/^dunlin_node_traffic_bytes\{node="a"\} [1-9]/),
    ]),
  );
  const { Token } = await api.ok("POST", "tokens", {
    Name: "ann",
    Role: "read",
    Namespaces: ["vision"],
  });
  expect((await api.with(Token).fetch("/metrics")).status).toBe(403);

  const locked = await clusterOf({}, { apiAuth: "all" });
  const statuses = () =>
    Promise.all(
      ["/healthz", "/readyz", "/metrics"].map(
        async (path) => (await locked.api.fetch(path)).status,
      ),
    );
  await expect.poll(statuses).toEqual([200, 200, 401]);
});

test("an orchestrator without its broker is alive, and not ready", async () => {
  const notABroker = await webServer((_, response) => response.end());
  const { api } = await clusterOf({}, { broker: notABroker.url.replace("http", "mqtts") });
  expect((await api.fetch("/healthz")).status).toBe(200);
  expect(await api.call("GET", "/readyz")).toEqual({
    status: 503,
    body: { Status: "NotReady", Checks: { Store: true, Broker: false } },
  });
});

test("a crash loop and a slow download are warnings, until they end", async () => {
  let finish = () => {};
  const server = await webServer((request, response) => {
    finish = () => response.end("data");
    if (request.method === "HEAD") response.end();
    else response.write("some ");
  });
  const { api } = await clusterOf({
    a: { clock: movableClock(60_000), allowedAddresses: ["127.0.0.0/8"] },
    b: { clock: movableClock(60_000) },
  });
  const warningsOf = async (id) => (await api.get(`jobs/${id}`)).Job.Warnings;
  const slow = await api.submit(readingJob("urlDownload", { URL: server.url }, ["sleep 99999"]));
  const crashing = await api.submit(wasmJob(SHELL, ["exit 3"], { Type: "daemon" }));

  await expect
    .poll(() => warningsOf(slow))
    .toEqual([expect.stringMatching(/^On a: Still fetching .* after 1m/)]);
  await expect.poll(() => server.seen.at(-1).method).toBe("GET");
  finish();
  await expect.poll(() => warningsOf(slow)).toBeUndefined();
  await expect
    .poll(() => warningsOf(crashing))
    .toEqual([expect.stringMatching(/^On a, b: It keeps ending .*3/)]);
  await api.ok("POST", "jobs", (await api.get(`jobs/${crashing}`)).Job);
  await api.ok("DELETE", `jobs/${crashing}`);
  expect(await warningsOf(crashing)).toBeUndefined();
});
