import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "@bytecodealliance/jco-transpile/wasm-tools";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { failureOf } from "../support/api.ts";
import { useCluster } from "../support/cluster.ts";
import { commandOf } from "../support/components.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { onNode, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";
import { runnerCommand } from "../support/sandbox.ts";
import { webServer } from "../support/servers.ts";

const bun = runtimes().find(({ name }) => name === "bun");

/** Bun has this feature, and Node does not. */
const WIDE = "(drop (drop (i64.mul_wide_u (i64.const 1) (i64.const 1))))";
const MODULE = await parse(`(module (func (export "_start") ${WIDE}))`);
const sleeperWith = (code, more = "") =>
  parse(`(module
    (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
    (memory (export "memory") 1) (data (i32.const 29) "\\01") ${more}
    (func (export "_start") ${code} (drop (call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128)))))`);
const [SLEEPER, WIDE_SLEEPER] = await Promise.all([sleeperWith(""), sleeperWith(WIDE)]);
const LACK = `lacks the Wasm feature wide-arithmetic (it runs node ${process.versions.node})`;

/** Without their features, the job would go to these first. */
const PREFERS_NODE = {
  Constraints: [{ Key: "favour_runner", Operator: "=", Values: ["node"] }],
};

describe.skipIf(!bun.executable)("with runners on Node and on Bun", () => {
  const cluster = useCluster();
  beforeAll(async () => {
    const add = (name, runner, more) =>
      cluster.addAgent({
        name,
        labels: { name, runner },
        allowedAddresses: ["127.0.0.0/8"],
        ...more,
      });
    await Promise.all([
      add("node-1", "node"),
      add("node-2", "node"),
      add("bun", "bun", { runnerCommand: await runnerCommand(bun) }),
    ]);
  });

  const statesOf = async (id) =>
    (await cluster.api.executions(id))
      .filter(({ Run }) => Run > 0)
      .map(({ NodeID, ComputeState }) => `${NodeID.split("-")[0]} ${ComputeState.Name}`)
      .sort();

  async function fetchingJob(module, job) {
    const { url } = await webServer((_, response) => response.end(module));
    const EntryModule = { Source: { Type: "urlDownload", Params: { URL: `${url}/task.wasm` } } };
    return wasmJob(module, [], { params: { EntryModule }, ...job });
  }

  test("each node shows its runtime and its features", async () => {
    const shown = async (name) =>
      (await cluster.api.get(`nodes/${name}`)).Node.Info.ComputeNodeInfo.Wasm;
    expect(await shown("node-1")).toEqual({
      Runtime: "node",
      Version: process.versions.node,
      Features: expect.arrayContaining(["extended-const"]),
    });
    expect((await shown("bun")).Features).toContain("wide-arithmetic");
  });

  test.for([
    ["module", () => MODULE],
    ["component", () => commandOf(`${WIDE} (i32.const 0)`)],
  ])("a %s that comes with the job goes straight to a node that can run it", async ([, make]) => {
    const { Job } = await cluster.api.run(wasmJob(await make(), [], PREFERS_NODE));
    expect(await statesOf(Job.ID)).toEqual(["bun Completed"]);
  });

  test("a module that is only an input asks nothing of the node", async () => {
    const URL = `data:;base64,${Buffer.from(MODULE).toString("base64")}`;
    const task = {
      InputSources: [{ Source: { Type: "inline", Params: { URL } }, Target: "/in.wasm" }],
    };
    const plain = await parse('(module (func (export "_start")))');
    const { Job } = await cluster.api.run(wasmJob(plain, [], { task, ...onNode("node-1") }));
    expect(Job.State.StateType).toBe("Completed");
  });

  test("a module from a URL moves on even if it runs at most once, and the command follows it", async () => {
    const path = join(scratch(), "job.json");
    const printing = Buffer.from(
      await parse(`(module
      (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
      (memory (export "memory") 1) (data (i32.const 0) "\\08\\00\\00\\00\\05\\00\\00\\00wide\\n")
      (func (export "_start") ${WIDE} (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))))`),
    );
    const job = { ...PREFERS_NODE, Name: "once", Disconnect: { ReplaceAfter: "never" } };
    writeFileSync(path, JSON.stringify(await fetchingJob(printing, job)));
    const env = { DUNLIN_API: cluster.api.url };
    expect(await dunlin(["job", "run", path], { env }).done).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("wide\n"),
    });
    expect((await cluster.api.state("once")).StateType).toBe("Completed");
    expect(await statesOf("once")).toEqual(["bun Completed", "node Declined"]);
  });

  test("a service from a URL moves on too", async () => {
    const id = await cluster.api.submit(
      await fetchingJob(WIDE_SLEEPER, { ...PREFERS_NODE, Type: "service" }),
    );
    await expect.poll(() => statesOf(id)).toEqual(["bun Running", "node Declined"]);
    await cluster.api.ok("DELETE", `jobs/${id}`);
  });

  /** Submits a job that runs until the test ends. */
  async function start(job) {
    const id = await cluster.api.submit(job);
    onTestFinished(() => cluster.api.ok("DELETE", `jobs/${id}`));
    return id;
  }

  test.for([
    ["small", ""],
    ["large", `(data "${"x".repeat(3000)}")`],
  ])("a service with a %s module is unchanged by its recorded features", async ([size, data]) => {
    const { api } = cluster;
    const file = wasmJob(await sleeperWith(WIDE, data), [], {
      Name: size,
      Type: "service",
      Count: 0,
    });
    const id = await start(file);
    const { Job } = await api.get(`jobs/${id}`);
    const { Params } = Job.Tasks[0].Engine.Params.EntryModule.Source;
    expect(Params.WasmFeatures).toEqual(["wide-arithmetic"]);
    // The release stored a small module as its URL, and no features with either.
    expect("URL" in Params).toBe(size === "small");
    delete Params.WasmFeatures;
    expect(await api.ok("POST", "jobs", Job)).toMatchObject({ JobVersion: 1 });

    const Name = `${size} as released`;
    await start({ ...Job, ID: undefined, Name });
    expect(await api.ok("POST", "jobs", { ...file, Name })).toMatchObject({ JobVersion: 1 });
  });

  test.for(["service", "daemon"])(
    "a %s keeps its old version on a node that lacks a feature of the new one",
    async (Type) => {
      const { api } = cluster;
      const job = { Name: Type, Type, ...onNode("node-1") };
      const id = await start(wasmJob(SLEEPER, [], job));
      const rollout = () => expect.poll(() => api.get(`jobs/${id}/rollout`));
      const lack = expect.stringContaining(LACK);
      await rollout().toMatchObject({ Items: [{ RunningVersion: 1 }] });

      await api.submit(wasmJob(WIDE_SLEEPER, [], job));
      await rollout().toMatchObject({ Items: [{ RunningVersion: 1, Reason: lack }] });

      await api.submit(await fetchingJob(WIDE_SLEEPER, job));
      await rollout().toMatchObject({ Reverted: lack, Items: [{ RunningVersion: 4 }] });
    },
  );

  test("a gang goes to the node that has the feature, also if only a member can see the module", async () => {
    const gang = { ...PREFERS_NODE, Gang: {}, task: { Count: 2 } };
    const sent = await cluster.api.run(wasmJob(MODULE, [], gang));
    expect(await statesOf(sent.Job.ID)).toEqual(["bun Completed", "bun Completed"]);

    const fetched = await cluster.api.run(await fetchingJob(MODULE, gang));
    expect(fetched.Job.State.StateType).toBe("Completed");
    expect(await statesOf(fetched.Job.ID)).toContain("node Failed");
  });

  test("a trigger skips a node that lacks a feature, or counts its runs there as failed", async () => {
    const daemon = { Type: "daemon", Trigger: { Cron: "* * * * * *" } };
    const sent = await start(wasmJob(MODULE, [], daemon));
    const fetched = await start(await fetchingJob(MODULE, { ...daemon, ...onNode("node-1") }));
    const trigger = (id) => cluster.api.get(`jobs/${id}/trigger`);
    await expect.poll(async () => (await trigger(sent)).Totals.Runs).toBeGreaterThan(0);
    expect((await trigger(sent)).Items).toMatchObject([{ NodeID: "bun", Failed: 0 }]);
    await expect
      .poll(async () => JSON.stringify((await trigger(fetched)).Items[0]?.Failures))
      .toContain(LACK);
  });

  test("where no node has the feature, the job fails at once and names it", async () => {
    const sent = await cluster.api.run(wasmJob(MODULE, [], onNode("node-1")));
    expect(failureOf(sent).Message).toContain(`node-1 ${LACK}`);
    expect(await statesOf(sent.Job.ID)).toEqual([]);

    const Constraints = [{ Key: "runner", Operator: "=", Values: ["node"] }];
    const fetched = await cluster.api.run(await fetchingJob(MODULE, { Constraints }));
    expect(failureOf(fetched)).toMatchObject({
      ErrorCode: "MissingFeature",
      Message: expect.stringContaining(`each of node-1, node-2 ${LACK}`),
    });
    expect(await statesOf(fetched.Job.ID)).toHaveLength(1);
  });
});
