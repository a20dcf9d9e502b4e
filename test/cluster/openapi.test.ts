import { readdirSync, readFileSync } from "node:fs";
import { validate } from "@readme/openapi-parser";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { RecentLog } from "../../agent/debugging/recent-log.ts";
import { Api, form, gate } from "../support/api.ts";
import { addHollowBundle } from "../support/bundles.ts";
import { clusterOf } from "../support/cluster.ts";
import { contractAt } from "../support/contract.ts";
import { fromRoot, scratch } from "../support/environment.ts";
import { HELLO, onNode, SHELL, SPINNER, wasmJob } from "../support/guests.ts";
import { handlerJob } from "../support/handlers.ts";
import { hollowInterpreter } from "../support/python.ts";
import { namingService } from "../support/tunnels.ts";

test("the OpenAPI document is valid, and needs no token", async () => {
  const { api } = await clusterOf({}, { apiAuth: "all" });
  const document = await api.get("/api/v1/openapi.json");
  expect(await validate(structuredClone(document))).toMatchObject({ valid: true, warnings: [] });
  expect(
    document.paths["/api/v1/orchestrator/nodes/{id}"].put.requestBody.content["application/json"]
      .schema,
  ).toMatchObject({
    required: ["Action"],
    properties: { Action: { enum: expect.arrayContaining(["approve", "revoke"]) } },
  });
  const needsBody = (path) =>
    document.paths[`/api/v1/orchestrator/${path}`].put.requestBody.required;
  expect(["nodes/{id}", "jobs/{id}/rerun"].map(needsBody)).toEqual([true, false]);
  const download = document.paths["/api/v1/results/{jobId}/{jobVersion}/{archive}"].get;
  expect(download.parameters.map(({ name }) => name)).toContain("signature");
});

// The calls below check each reply against the document, as they do in every other test.
test("every operation answers as the document says", async () => {
  const open = scratch();
  const reachable = {
    allowedPaths: [`${open}:rw`],
    allowedForwards: ["127.0.0.1:80"],
    network: "all",
  };
  const { api, nodes } = await clusterOf({
    pi: { recentLog: new RecentLog(scratch()), namedDockerSockets: [], ...reachable },
    wary: { holdBids: "all" },
    away: {},
  });
  (await contractAt(api.url)).proven.clear();
  const stream = async (path, init) => (await api.fetch(path, init)).body.cancel();
  for (const path of ["/healthz", "/readyz", "/api/v1/agent/alive", "/api/v1/agent/version"])
    await api.get(path);
  for (const path of ["/metrics", "/api/v1/openapi.json", "/api/v1/job.schema.json", "events"])
    await stream(path);

  await api.get("/api/v1/auth");
  await api.ok("POST", "/api/v1/auth/ClientKey");

  const job = wasmJob(HELLO, [], { Name: "batch", ...onNode("pi") });
  for (const path of ["jobs/validate", "jobs/plan", "jobs/diff"]) await api.ok("POST", path, job);
  await api.ok("POST", "jobs/uploads", job);
  await api.ok("PATCH", `uploads/${"0".repeat(64)}?size=2`, "a");
  await api.ok("POST", "jobs/apply?dry_run", job);
  await api.run(job);
  await api.ok("POST", "jobs/batch", [{ ...job, Name: "one-of-many" }, {}]);
  await api.ok("POST", "jobs/apply?apply_set=set", job);
  await api.get("apply-sets/set");
  await api.ok("POST", "apply-sets/set/prune", { Namespace: "default", Name: "batch" });
  const link = (await api.get("jobs/batch/results")).Items[0].Params.URL.replace(api.url, "");
  await stream(link);
  await api.ok("POST", link);
  await api.get("undownloaded");
  await api.ok("DELETE", "jobs/batch/undownloaded");
  await stream("jobs/batch/logs");
  await api.ok("POST", "/api/v1/query", { Query: "SELECT 1", Nodes: ["pi"] });
  await stream("/api/v1/run", {
    method: "POST",
    body: form([
      ["module", HELLO, "x.wasm"],
      ["selector", "name=pi"],
    ]),
  });
  await api.ok("PUT", "jobs/batch/rerun");
  for (const part of [
    "?include=executions,history",
    "/executions",
    "/history",
    "/nodes",
    "/versions",
  ])
    await api.get(`jobs/batch${part}`);

  const service = (args) =>
    wasmJob(SPINNER, args, { Name: "service", Type: "service", ...onNode("pi") });
  await api.reaches(await api.submit(service(["1"])), "Running");
  await api.submit(service(["2"]));
  await api.ok("PUT", "jobs/service/rollout", { Action: "pause" });
  for (const part of ["diff", "rollout"]) await api.get(`jobs/service/${part}`);
  await api.ok("PUT", "jobs/service/revert");
  await api.ok("DELETE", "jobs/service");
  const yearly = { Type: "daemon", Trigger: { Cron: "0 0 1 1 *" }, ...onNode("pi") };
  const trigger = `jobs/${await api.submit(wasmJob(HELLO, [], yearly))}/trigger`;
  for (const part of ["", "/failed", "/history"]) await api.get(trigger + part);
  await api.ok("POST", `${trigger}/failed/replay`);
  await api.ok("DELETE", `${trigger}/failed`);
  const ticking = { Trigger: { Every: "1h" }, task: { Publisher: undefined }, ...onNode("pi") };
  await api.submit(handlerJob("export function onTick() {}", ticking));
  for (const method of ["GET", "DELETE"]) await api.ok(method, "jobs/stream/trigger/state");
  await api.ok("DELETE", "jobs/stream");

  await api.ok("PUT", `nodes/pi/files/content?path=${open}/a`, "a");
  await stream(`nodes/pi/files/content?path=${open}/a`);
  for (const part of ["files", "forward?to=80"]) await api.get(`nodes/pi/${part}`);
  await api.submit(namingService());
  await expect.poll(async () => (await api.call("GET", "jobs/web/forward")).status).toBe(200);
  await api.ok("DELETE", "jobs/web");

  const held = await api.submit(wasmJob(HELLO, [], onNode("wary")));
  await expect.poll(async () => (await api.get("bids")).Items).toHaveLength(1);
  await api.ok("PUT", `jobs/${held}/bids`, { Action: "approve" });

  for (const part of ["labels", "taints", "cordon", "drain", "uncordon"])
    await api.ok("PUT", `nodes/pi/${part}`);
  for (const part of ["", "/pi", "/pi/vitals", "/pi/executions"]) await api.get(`nodes${part}`);
  for (const part of ["logs", "doctor"]) await api.get(`nodes/pi/${part}`);
  await api.changeNode("wary", "revoke");

  await addHollowBundle(api, "9.0.0");
  await nodes.away.close();
  await expect.poll(() => api.nodeRegistry()).toMatchObject({ away: "DISCONNECTED" });
  await api.ok("POST", "upgrades", { Settings: { cpu: 1 }, Nodes: ["away"] });
  await api.ok("PUT", "upgrades/1", { Action: "abort" });
  for (const path of ["bundles", "installer", "upgrades", "upgrades/1"]) await api.get(path);
  await api.ok("DELETE", "bundles/9.0.0");
  await api.ok("PUT", "interpreters/python", hollowInterpreter());
  await api.get("interpreters");
  await api.ok("DELETE", "interpreters/python");

  await api.ok("PUT", "queues/team", { Weight: 2, Quota: { CPU: 1 }, Namespaces: ["default"] });
  const spare = await api.submit(
    wasmJob(SPINNER, [], { Queue: "team", JobSet: "set", Preemptible: true }),
  );
  await api.ok("PUT", `jobs/${spare}/move`, { Priority: 3 });
  await api.ok("PUT", `jobs/${spare}/preempt`);
  for (const path of ["queues", "queues/team", "scaling?idle_for=0"]) await api.get(path);
  for (const path of ["job-sets/set", "queues/team"]) await api.ok("DELETE", path);

  await api.ok("PUT", "secrets/key", "value");
  await api.ok("POST", "notifications/key");
  const joining = await api.ok("POST", "join-tokens");
  const token = await api.ok("POST", "tokens", { Name: "ci", Role: "read" });
  for (const path of [
    "jobs",
    "fleet",
    "caller",
    "secrets",
    "notifications",
    "tokens",
    "join-tokens",
    "audit",
  ])
    await api.get(path);
  for (const path of ["secrets/key", `tokens/${token.ID}`, `join-tokens/${joining.ID}`])
    await api.ok("DELETE", path);
  await api.ok("POST", "jobs/uploads", wasmJob(HELLO));
  await api.ok("PATCH", `uploads/${"0".repeat(64)}?size=2`, "a");
  await api.ok(
    "POST",
    "restore",
    new Uint8Array(await (await api.fetch("backup", { method: "POST" })).arrayBuffer()),
  );

  const { operations, proven } = await contractAt(api.url);
  expect(operations.map(({ operationId }) => operationId).filter((id) => !proven.has(id))).toEqual(
    [],
  );
});

test("the job files' schema takes the examples and a fetched job, and marks a slip", async () => {
  const { api } = await clusterOf({});
  const matches = new Ajv({ strict: false, allErrors: true }).compile(
    await api.get("/api/v1/job.schema.json"),
  );
  const problemsIn = (job) =>
    matches(job) ? [] : matches.errors.map(({ instancePath }) => instancePath);

  const examples = readdirSync(fromRoot("wasm-examples"), { recursive: true }).filter((name) =>
    name.endsWith(".yaml"),
  );
  expect(examples).not.toEqual([]);
  for (const name of examples)
    expect(problemsIn(parse(readFileSync(fromRoot("wasm-examples", name), "utf8"))), name).toEqual(
      [],
    );

  const task = { Resources: { CPU: 1 }, Timeouts: { QueueTimeout: "5m" } };
  const written = wasmJob(HELLO, [1, true], { task });
  expect(problemsIn(written)).toEqual([]);
  expect(problemsIn((await api.get(`jobs/${await api.submit(written)}`)).Job)).toEqual([]);

  expect(problemsIn({ ...written, Type: "bacth", Count: 1001 })).toEqual(["/Type", "/Count"]);
  expect(problemsIn({ Tasks: written.Tasks })).toEqual([""]);
  expect(problemsIn(wasmJob(HELLO, [], { params: { Image: "alpine" } }))).toContain(
    "/Tasks/0/Engine/Params",
  );
});

test("an Idempotency-Key makes one job, however the request is repeated", async () => {
  const cluster = await clusterOf({ pi: {} });
  const keyed = (key) => new Api(cluster.api.url, { "Idempotency-Key": key });
  const job = wasmJob(HELLO);
  const ids = await Promise.all([1, 2, 3].map(() => keyed("a").submit(job)));
  const again = await keyed("a").run(job);
  expect(new Set([...ids, again.JobID]).size).toBe(1);
  expect(again.Job.State.StateType).toBe("Completed");

  expect(await keyed("a").call("POST", "jobs", wasmJob(HELLO, ["other"]))).toMatchObject({
    status: 409,
    body: { Message: "This Idempotency-Key was used for a different job" },
  });
  expect((await keyed("x".repeat(256)).call("POST", "jobs", job)).status).toBe(400);
  await keyed("b").submit(job);
  await keyed("a").submit({ ...job, Namespace: "other" });
  for (const _ of [1, 2])
    await (
      await keyed("c").fetch("/api/v1/run", {
        method: "POST",
        body: form([["module", HELLO, "x.wasm"]]),
      })
    ).text();
  expect((await cluster.api.get("jobs")).Items).toHaveLength(4);

  await cluster.close();
  const { api } = await clusterOf({}, { directory: cluster.directory });
  expect(await new Api(api.url, { "Idempotency-Key": "a" }).submit(job)).toBe(ids[0]);
});

test("jobs and the fleet can be searched, and a node tells what it runs and has run", async () => {
  const door = gate();
  const { api, nodes } = await clusterOf({
    "oslo-1": { allowedPaths: [`${door.directory}:rw`] },
    other: { labels: { site: "Oslo" } },
    gone: {},
  });
  await nodes.gone.close();
  await api.ok("PUT", "nodes/other/cordon");
  await api.run(wasmJob(HELLO, [], { Name: "First", Namespace: "team", ...onNode("oslo-1") }));
  const id = await api.submit(
    wasmJob(SHELL, ["await gate/go"], {
      Name: "second",
      Type: "ops",
      task: door.task,
      ...onNode("oslo-1"),
    }),
  );
  await api.reaches(id, "Running");

  const names = async (query) => (await api.get(`jobs?${query}`)).Items.map(({ Name }) => Name);
  expect(await names("search=fIRS")).toEqual(["First"]);
  expect(await names(`search=${id.slice(0, 10)}`)).toEqual(["second"]);
  expect(await names("state=failed,completed")).toEqual(["First"]);
  expect(await names("type=ops&type=daemon")).toEqual(["second"]);

  const states = async (query) =>
    (await api.get(`fleet?${query}`)).Items.map(({ NodeID, State }) => `${NodeID} ${State}`);
  await expect.poll(() => states("")).toEqual(["gone Offline", "oslo-1 Busy", "other Cordoned"]);
  expect(await states("search=oslo")).toEqual(["oslo-1 Busy", "other Cordoned"]);
  expect(await states("labels=site=Oslo")).toEqual(["other Cordoned"]);

  const ranOn = async (caller) =>
    (await caller.get("nodes/oslo-1/executions")).Items.map(({ JobName }) => JobName);
  expect(await ranOn(api)).toEqual(["second", "First"]);
  const { Token } = await api.ok("POST", "tokens", {
    Name: "t",
    Role: "read",
    Namespaces: ["team"],
  });
  expect(await ranOn(api.with(Token))).toEqual(["First"]);
  expect(await api.with(Token).get("caller")).toMatchObject({
    Role: "read",
    Namespaces: ["team"],
  });
  expect((await api.get("nodes/oslo-1/vitals")).Items).not.toEqual([]);
});
