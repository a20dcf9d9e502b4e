import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { cpus, totalmem } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { gate } from "../support/api.ts";
import { Cluster } from "../support/cluster.ts";
import { scratch } from "../support/environment.ts";
import { HELLO, hostPath, inline, SHELL, SPINNER, wasmJob } from "../support/guests.ts";

async function clusterOf(...agents) {
  const cluster = await Cluster.start(...agents);
  onTestFinished(() => cluster.close());
  return cluster;
}

const nodesThatRan = ({ Executions }) =>
  Executions.Items.filter(({ ComputeState }) => ComputeState.Name === "Completed")
    .map(({ NodeID }) => NodeID)
    .sort();

test("a node advertises its real hardware, its labels and its vitals", async () => {
  const { api } = await clusterOf(
    { name: "oslo-1", labels: { site: "oslo" }, cpu: undefined },
    { name: "bergen-1" },
  );
  await expect.poll(async () => (await api.get("nodes/osl")).Node.Vitals).toBeDefined();
  const { Nodes } = await api.get("nodes?labels=site=oslo&filter-status=connected");
  expect(Nodes).toMatchObject([
    {
      Membership: "APPROVED",
      Info: {
        NodeID: "oslo-1",
        Labels: { site: "oslo", "Operating-System": process.platform },
        Hardware: { Cores: cpus().length, Memory: totalmem() },
        ComputeNodeInfo: {
          ExecutionEngines: ["wasm", "files", "python", "javascript", "sql"],
          MaxCapacity: {
            Memory: expect.toSatisfy((bytes) => bytes > 0 && bytes <= totalmem() * 0.8),
          },
        },
      },
    },
  ]);
  expect(Nodes[0].Info.ComputeNodeInfo.MaxCapacity.Disk).toBeGreaterThan(0);
  const first = await api.get("nodes?limit=1");
  const second = await api.get(`nodes?limit=1&next_token=${first.NextToken}`);
  expect([first.Nodes[0].Info.NodeID, second.Nodes[0].Info.NodeID, second.NextToken]).toEqual([
    "bergen-1",
    "oslo-1",
    "",
  ]);
});

test("constraints choose the node, partitions spread, and an impossible job names each node's reason", async () => {
  const { api } = await clusterOf(
    { name: "a", labels: { site: "oslo" } },
    { name: "b", memoryBytes: 2 ** 28 },
  );
  const Constraints = [{ Key: "site", Operator: "=", Values: ["oslo"] }];
  expect(nodesThatRan(await api.run(wasmJob(HELLO, [], { Constraints, Count: 2 })))).toEqual([
    "a",
    "a",
  ]);
  expect(nodesThatRan(await api.run(wasmJob(HELLO, [], { Count: 2 })))).toEqual(["a", "b"]);

  const { Job } = await api.run(
    wasmJob(HELLO, [], {
      Constraints: [{ Key: "site", Operator: "!" }],
      task: { Resources: { Memory: "1GiB" } },
    }),
  );
  expect(Job.State.Message).toBe(
    "No node can run this job: a does not match !site; b offers 256 MiB of memory, and the task needs 1 GiB of memory (with 9 MiB for the Wasm runtime)",
  );
});

test("the node that has the path wins the bid, and the others say why not", async () => {
  const [data, other] = [scratch(), scratch()];
  writeFileSync(join(data, "log"), "found\n");
  const { api } = await clusterOf(
    ...["a", "b", "c", "d"].map((name) => ({ name, allowedPaths: [other] })),
    { name: "e", allowedPaths: [data] },
  );

  const reply = await api.run(
    wasmJob(SHELL, ["cat in/log"], { task: { InputSources: [hostPath(data, "/in")] } }),
  );
  expect(nodesThatRan(reply)).toEqual(["e"]);
  expect(await api.logs(reply.JobID)).toBe("found\n");
  // The node that allows the path is asked first.
  expect(reply.Executions.Items[0].NodeID).toBe("e");

  const missing = join(scratch(), "log");
  const { Job } = await api.run(
    wasmJob(SHELL, ["cat in"], { task: { InputSources: [hostPath(missing, "/in")] } }),
  );
  expect(Job.State.Message).toContain(`--allow-path ${missing}`);
});

test("a node shares only what its owner allows, and never its own keys", async () => {
  const root = scratch();
  const [directory, allowed, beside] = ["data", "allowed", "allowed-not"].map((name) =>
    join(root, name),
  );
  for (const path of [directory, allowed, beside]) mkdirSync(path);
  symlinkSync(beside, join(allowed, "link"));
  const writable = scratch();
  const { api } = await clusterOf({
    directory,
    allowedPaths: [allowed, directory, `${writable}:rw`],
  });
  const attempt = async (input) =>
    (await api.run(wasmJob(SHELL, ["write in/x y"], { task: { InputSources: [input] } }))).Job
      .State;

  for (const path of [beside, `${allowed}/../allowed-not`, `${allowed}/link`, root]) {
    expect((await attempt(hostPath(path, "/in"))).Message).toContain("does not allow reading");
  }
  expect((await attempt(hostPath(allowed, "/in", true))).Message).toContain(
    "does not allow writing",
  );
  expect((await attempt(hostPath(`${allowed}/none`, "/in"))).Message).toContain(
    `has no ${allowed}/none`,
  );
  expect((await attempt(hostPath(`${directory}/agent`, "/in"))).Message).toContain(
    "its own data directory",
  );

  const Params = { SourcePath: `${writable}/new/dir`, ReadWrite: "true", CreateAs: "dir" };
  expect((await attempt({ Source: { Type: "local", Params }, Target: "/in" })).StateType).toBe(
    "Completed",
  );
  expect(gate(writable).files()).toEqual({ "new/dir/x": "y\n" });
});

test("a full node makes jobs wait, and they wake in order of priority, one at a time", async () => {
  const { task, directory, open, files } = gate();
  const { api } = await clusterOf({ name: "pi", cpu: 1, allowedPaths: [`${directory}:rw`] });
  const submit = (Priority, ...commands) =>
    api.submit(wasmJob(SHELL, commands, { Priority, task: { ...task, Resources: { CPU: 1 } } }));

  const blocker = await submit(0, "await gate/go");
  await api.reaches(blocker, "Running");
  const waiting = [];
  for (const [name, priority] of [
    ["low", -1],
    ["first", 0],
    ["high", 5],
    ["second", 0],
  ]) {
    waiting.push(
      await submit(priority, `append gate/order ${name}`, "sleep 20", "append gate/order done"),
    );
  }
  expect(await api.state(waiting[0])).toEqual({
    StateType: "Queued",
    Message: "Waiting for a node: pi does not have 1 CPU free",
  });
  expect((await api.get("nodes/pi")).Node.Info.ComputeNodeInfo.AvailableCapacity.CPU).toBe(0);

  open();
  await Promise.all(waiting.map((id) => api.wait(id)));
  expect(files().order).toBe("high\ndone\nfirst\ndone\nsecond\ndone\nlow\ndone\n");
});

test("a job with a QueueTimeout waits for a node that has yet to join", async () => {
  const cluster = await clusterOf();
  expect((await cluster.api.run(wasmJob(HELLO))).Job.State.Message).toBe(
    "No node can run this job: no node has joined yet",
  );
  const id = await cluster.api.submit(
    wasmJob(HELLO, [], { task: { Timeouts: { QueueTimeout: "10m" } } }),
  );
  expect((await cluster.api.state(id)).StateType).toBe("Queued");
  await cluster.addAgent({ name: "late" });
  expect(nodesThatRan(await cluster.api.wait(id))).toEqual(["late"]);
});

test("TotalTimeout ends a running job, and its room goes to the next", async () => {
  const { api } = await clusterOf({ cpu: 1 });
  const spinning = await api.submit(
    wasmJob(SPINNER, [], { task: { Resources: { CPU: 1 }, Timeouts: { TotalTimeout: 1 } } }),
  );
  const next = await api.run(wasmJob(HELLO, [], { task: { Resources: { CPU: 1 } } }));
  expect(next.Executions.Items).toMatchObject([{ ComputeState: { Name: "Completed" } }]);
  expect(await api.state(spinning)).toMatchObject({
    StateType: "Failed",
    Details: { ErrorCode: "TotalTimeout" },
  });
});

test("a node that left is waited for, and keeps its name when it returns", async () => {
  const cluster = await clusterOf();
  const { directory, close } = await cluster.addAgent({ name: "pi" });
  await close();
  await expect
    .poll(async () => (await cluster.api.get("nodes/pi")).Node.ConnectionState.Status)
    .toBe("DISCONNECTED");
  const id = await cluster.api.submit(wasmJob(HELLO));
  expect((await cluster.api.state(id)).Message).toBe("Waiting for a node: pi is disconnected");

  await cluster.addAgent({ directory, joinToken: () => undefined });
  expect(nodesThatRan(await cluster.api.wait(id))).toEqual(["pi"]);
});

test("a job that runs at most once is not started again by a node that lost its store", async () => {
  const { task, directory: shared, files } = gate();
  const cluster = await clusterOf();
  const options = { allowedPaths: [`${shared}:rw`] };
  const { directory, close } = await cluster.addAgent(options);
  const id = await cluster.api.submit(
    wasmJob(SHELL, ["append gate/starts x", "await gate/never"], { task }),
  );
  await expect.poll(files).toEqual({ starts: "x\n" });
  await close();
  rmSync(join(directory, "agent/store"), { recursive: true });

  await cluster.addAgent({ ...options, directory });
  expect((await cluster.api.wait(id)).Job.State).toMatchObject({
    StateType: "Failed",
    Details: { FailureType: "RestoreError" },
  });
  expect((await cluster.api.run(wasmJob(HELLO))).Job.State.StateType).toBe("Completed");
  expect(files()).toEqual({ starts: "x\n" });
});

test("a node can refuse jobs that have no inputs", async () => {
  const { api } = await clusterOf({ name: "pi", rejectStateless: true });
  expect((await api.run(wasmJob(HELLO))).Job.State.Message).toContain(
    "pi takes no job without inputs",
  );
  const task = { InputSources: [{ Source: inline("x"), Target: "/x" }] };
  expect(nodesThatRan(await api.run(wasmJob(HELLO, [], { task })))).toEqual(["pi"]);
});

test("a burst of jobs all complete, once each", async () => {
  const { api } = await clusterOf({}, {});
  const replies = await Promise.all(
    Array.from({ length: 150 }, (_, n) => api.run(wasmJob(HELLO, [String(n)]))),
  );
  const outputs = replies.map(({ Executions }) =>
    Executions.Items.flatMap(({ RunOutput }) => RunOutput?.Stdout ?? []),
  );
  expect(outputs).toEqual(replies.map((_, n) => [`Hello, ${n}!\n`]));
  const { Nodes } = await api.get("nodes");
  expect(Nodes.map(({ Info }) => Info.ComputeNodeInfo.AvailableCapacity)).toEqual(
    Nodes.map(({ Info }) => Info.ComputeNodeInfo.MaxCapacity),
  );
});
