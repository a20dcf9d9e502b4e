import { describe, expect, onTestFinished, test } from "vitest";
import { Cluster, clusterOf, useCluster } from "../support/cluster.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";
import { up } from "../support/processes.ts";

const cluster = useCluster({ name: "a" }, { name: "b", labels: { Pool: "pair" } });

/** It takes half of a node, until the test ends. */
async function sleeper(job, api = cluster.api) {
  const task = { Resources: { CPU: 1 } };
  const id = await api.submit(wasmJob(SHELL, ["sleep 9999999"], { task, ...job }));
  onTestFinished(() => cluster.api.call("DELETE", `jobs/${id}`));
  return id;
}

/** A queue in which every job waits. */
const closedQueue = (name, more) =>
  cluster.api.ok("PUT", `queues/${name}`, { Quota: { CPU: 0 }, ...more });
const lineOf = async (queue, api = cluster.api) =>
  (await api.get(`queues/${queue}`)).Waiting.map(({ Position, Name }) => `${Position} ${Name}`);
const callerWith = async (Name, Role, Namespaces) =>
  cluster.api.with((await cluster.api.ok("POST", "tokens", { Name, Role, Namespaces })).Token);

test("a change keeps the fields that it leaves out, and an empty quota or list lifts the limit", async () => {
  const set = async (fields) => (await cluster.api.ok("PUT", "queues/edited", fields)).Queue;
  await set({ Weight: "1,5", Quota: { cpu: "500m", memory: "1Gi" }, Namespaces: ["x"] });
  expect(await set({})).toMatchObject({
    Weight: 1.5,
    Quota: { CPU: 0.5, Memory: 2 ** 30 },
    Namespaces: ["x"],
  });
  expect(Object.keys(await set({ Quota: {}, Namespaces: [] }))).toEqual([
    "Name",
    "Weight",
    "Pools",
  ]);
});

test.for([
  ["PUT", "queues/q", { Weight: 0 }, 400, /not a weight/],
  ["PUT", "queues/q", { Wieght: 2 }, 400, /Did you mean Weight/],
  ["PUT", "queues/q", { Quota: { CPU: -1 } }, 400, /not an amount of CPU/],
  ["PUT", "queues/q", { Quota: 8 }, 400, /must be a map/],
  ["PUT", "queues/q", { Namespaces: ["a b"] }, 400, /namespace/],
  ["PUT", "queues/a%20b", {}, 400, /name for a queue/],
  ["GET", "queues/defualt", undefined, 404, /Did you mean default/],
  ["DELETE", "queues/nowhere", undefined, 404, /no queue/],
  ["POST", "jobs", wasmJob(HELLO, [], { Queue: "nowhere" }), 400, /no queue "nowhere"/],
  ["POST", "jobs/plan", wasmJob(HELLO, [], { Queue: "nowhere" }), 400, /no queue "nowhere"/],
  ["PUT", "jobs/any/move", {}, 400, /needs one of/],
  ["PUT", "jobs/any/move", { Priority: 1, Behind: "x" }, 400, /needs one of/],
  ["PUT", "jobs/nothing/preempt", {}, 404, /nothing/],
  ["DELETE", "job-sets/any?state=Failed", undefined, 400, /Queued/],
  ["GET", "scaling?idle_for=soon", undefined, 400, /idle_for/],
])("bad input %#: %s %s is refused with a hint", async ([method, path, fields, status, words]) => {
  const { body } = await cluster.api.call(method, path, fields);
  expect(body).toMatchObject({ Status: status, Hint: expect.stringMatching(/./) });
  expect(`${body.Message} ${body.Hint}`).toMatch(words);
});

test("readers see queues, submitters move jobs, and only admins change queues", async () => {
  const [reader, submitter] = [await callerWith("r", "read"), await callerWith("s", "submit")];
  const statuses = async (...call) => [
    (await reader.call(...call)).status,
    (await submitter.call(...call)).status,
  ];
  await closedQueue("roles");
  const id = await sleeper({ Queue: "roles" });
  for (const path of ["queues", "queues/roles", "scaling"])
    expect(await statuses("GET", path)).toEqual([200, 200]);
  for (const method of ["PUT", "DELETE"])
    expect(await statuses(method, "queues/roles")).toEqual([403, 403]);
  expect(await statuses("PUT", `jobs/${id}/move`, { Priority: 1 })).toEqual([403, 200]);
  expect(await statuses("PUT", `jobs/${id}/preempt`)).toEqual([403, 400]);
  expect(await statuses("DELETE", "job-sets/any")).toEqual([403, 200]);
});

test("a token for one namespace sees, moves and stops only its own jobs, in queues that admit it", async () => {
  const team = await callerWith("team", "submit", ["team"]);
  await closedQueue("shared");
  await closedQueue("private", { Namespaces: ["default"] });
  const theirs = await sleeper({ Name: "theirs", Queue: "shared", JobSet: "same" });
  const own = { Name: "own", Namespace: "team", JobSet: "same" };
  const ours = await sleeper({ ...own, Queue: "shared" }, team);
  expect(await lineOf("shared", team)).toEqual(["2 own"]);
  for (const [status, ...call] of [
    [403, "POST", "jobs", wasmJob(HELLO, [], { ...own, Queue: "private" })],
    [404, "PUT", `jobs/${theirs}/move`, { Priority: -1 }],
    [404, "PUT", `jobs/${ours}/move`, { AheadOf: theirs }],
    [404, "PUT", `jobs/${theirs}/preempt`],
    [403, "DELETE", "job-sets/same"],
  ])
    expect((await team.call(...call)).status, call[1]).toBe(status);
  expect(await team.ok("DELETE", "job-sets/same?namespace=team")).toEqual({ JobIDs: [ours] });
  expect(await lineOf("shared")).toEqual(["1 theirs"]);
});

test("waiting jobs are moved, and their queue can be deleted only once they are gone", async () => {
  const { api } = cluster;
  await closedQueue("line");
  for (const Name of ["x", "y", "z"]) await sleeper({ Name, Queue: "line", JobSet: "line" });
  await api.ok("PUT", "jobs/z/move", { AheadOf: "y" });
  expect(await lineOf("line")).toEqual(["1 x", "2 z", "3 y"]);
  await api.ok("PUT", "jobs/y/move", { Priority: 5 });
  await api.ok("PUT", "jobs/z/move", { Behind: "y" });
  expect(await lineOf("line")).toEqual(["1 y", "2 z", "3 x"]);
  expect((await api.get("jobs?queue=line")).Items.map(({ Priority }) => Priority)).toEqual([
    0, 5, 5,
  ]);

  expect((await api.call("DELETE", "queues/line")).status).toBe(409);
  await api.ok("DELETE", "job-sets/line");
  await api.ok("DELETE", "queues/line");
  expect((await api.call("PUT", "jobs/x/move", { Priority: 1 })).status).toBe(409);
  expect((await api.call("PUT", "jobs/x/rerun")).body.Message).toMatch(/no queue "line"/);
});

test("a full pool shows in shares, metrics and the scaling signal, and a preempted job gives way", async () => {
  const { api } = cluster;
  await api.ok("PUT", "queues/busy");
  const job = { Queue: "busy", JobSet: "busy", Preemptible: true, GracePeriod: "0s" };
  const [first, second, third] = [await sleeper(job), await sleeper(job), await sleeper(job)];
  for (const id of [first, second]) await api.reaches(id, "Running");
  expect((await api.get("queues/busy")).Queue.Pools[0]).toMatchObject({
    Pool: "default",
    Used: { CPU: 2 },
    UsedShare: 1,
    FairShare: 1,
    WaitingJobs: 1,
  });
  expect((await api.get("scaling?idle_for=0s")).Items).toMatchObject([
    { Pool: "default", NodesWanted: 1, Waiting: { CPU: 1 }, Idle: [] },
    { Pool: "pair", NodesWanted: 0, Idle: [{ NodeID: "b" }] },
  ]);
  expect((await (await api.fetch("/metrics")).text()).split("\n")).toEqual(
    expect.arrayContaining([
      'dunlin_queue_used_share{queue="busy",pool="default"} 1',
      'dunlin_queue_fair_share{queue="busy",pool="default"} 1',
      'dunlin_queue_waiting_jobs{queue="busy",pool="default"} 1',
      'dunlin_pool_nodes_wanted{pool="default"} 1',
    ]),
  );

  expect((await api.call("PUT", `jobs/${third}/preempt`)).status).toBe(409);
  expect(await api.ok("PUT", `jobs/${first}/preempt`)).toEqual({ Executions: 1 });
  await api.reaches(third, "Running");
  await api.reaches(first, "Queued");
  expect(await api.ok("DELETE", "job-sets/busy?state=queued")).toEqual({ JobIDs: [first] });
  expect((await api.ok("DELETE", "job-sets/busy")).JobIDs).toEqual([second, third]);
});

describe("a Wasm gang", () => {
  const role = (Name, Count) => ({ ...wasmJob(HELLO, [Name]).Tasks[0], Name, Count });
  const gang = (workers) => ({
    Type: "batch",
    Pool: "pair",
    Gang: {},
    Tasks: [role("lead", 1), role("worker", workers)],
  });

  test("is planned whole or not at all", async () => {
    const placed = async (workers) =>
      (await cluster.api.ok("POST", "jobs/plan", gang(workers))).Items.flatMap(
        ({ NodeID, Partitions }) => Partitions.map((partition) => NodeID + partition),
      );
    expect((await placed(2)).sort()).toEqual(["b0", "b1", "b2"]);
    expect(await placed(30)).toEqual([]);
  });

  test("has each line of its log under a member's name", async () => {
    const { JobID } = await cluster.api.run(gang(2));
    expect((await cluster.api.logs(JobID)).trim().split("\n").sort()).toEqual([
      "lead-0: Hello, lead!",
      "worker-0: Hello, worker!",
      "worker-1: Hello, worker!",
    ]);
  });
});

test("queues and places outlast a restart", async () => {
  const first = await Cluster.start();
  await first.api.ok("PUT", "queues/kept", { Weight: 3, Namespaces: ["default"] });
  const task = { Timeouts: { QueueTimeout: "1h" } };
  for (const Name of ["x", "y"])
    await first.api.submit(wasmJob(HELLO, [], { Name, Queue: "kept", task }));
  await first.api.ok("PUT", "jobs/y/move", { AheadOf: "x" });
  await first.close();
  const { api } = await clusterOf({}, { directory: first.directory });
  expect((await api.get("queues/kept")).Queue).toMatchObject({
    Weight: 3,
    Namespaces: ["default"],
  });
  expect(await lineOf("kept", api)).toEqual(["1 y", "2 x"]);
});

test("an agent's flags set its pool, its limit and its minimum, and a backup brings queues back", async () => {
  const { api } = await up(
    "--name pi --cpu 4 --pool big --max-executions 1 --min-cpu 1".split(" "),
  );
  await expect.poll(() => api.nodeRegistry()).toEqual({ pi: "CONNECTED" });
  expect((await api.nodes())[0].Info.ComputeNodeInfo).toMatchObject({
    Pool: "big",
    MaxExecutions: 1,
    MinJobRequirements: { CPU: 1 },
  });
  const job = (Pool, CPU) =>
    wasmJob(SHELL, ["sleep 9999999"], { Pool, task: { Resources: { CPU } } });
  const verdict = async (...args) => (await api.state(await api.submit(job(...args)))).Message;
  expect(await verdict(undefined, 1)).toContain("is in the pool big");
  expect(await verdict("big", 0.5)).toMatch(/No node can run this job: pi .*1 CPU/);
  await api.reaches(await api.submit(job("big", 1)), "Running");
  expect(await verdict("big", 1)).toContain("limit of 1");

  await api.ok("PUT", "queues/saved", { Quota: { GPU: 2 } });
  const archive = await (await api.fetch("backup", { method: "POST" })).arrayBuffer();
  await api.ok("DELETE", "queues/saved");
  await api.ok("POST", "restore", new Uint8Array(archive));
  await expect.poll(() => api.get("queues/saved")).toMatchObject({ Queue: { Quota: { GPU: 2 } } });
});

test("a daemon that lacks only nodes which can't run it has no place in its queue", async () => {
  const { api } = await clusterOf({ large: {}, small: { cpu: 0.5 } });
  const daemon = wasmJob(SHELL, ["sleep 600000"], {
    Type: "daemon",
    task: { Resources: { CPU: 1 } },
  });
  const id = await api.submit(daemon);
  await api.reaches(id, "Running");
  await api.submit(wasmJob(SHELL, [], { Name: "next", task: { Resources: { CPU: 2 } } }));
  expect((await api.get(`jobs/${id}`)).Job.Position).toBeUndefined();
  expect((await api.get("queues/default")).Waiting).toMatchObject([{ Name: "next", Position: 1 }]);
});
