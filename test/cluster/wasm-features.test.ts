import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "@bytecodealliance/jco-transpile/wasm-tools";
import { beforeAll, describe, expect, test } from "vitest";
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

  test("a module from a URL moves on after one node has seen it, even if it runs at most once", async () => {
    const job = await fetchingJob(MODULE, {
      ...PREFERS_NODE,
      Disconnect: { ReplaceAfter: "never" },
    });
    const { Job } = await cluster.api.run(job);
    expect(Job.State.StateType).toBe("Completed");
    expect(await statesOf(Job.ID)).toEqual(["bun Completed", "node Declined"]);
  });

  test("the command follows a module from a URL to the node that runs it", async () => {
    const path = join(scratch(), "job.json");
    const printing = Buffer.from(
      await parse(`(module
      (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
      (memory (export "memory") 1) (data (i32.const 0) "\\08\\00\\00\\00\\05\\00\\00\\00wide\\n")
      (func (export "_start") ${WIDE} (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))))`),
    );
    writeFileSync(path, JSON.stringify(await fetchingJob(printing, PREFERS_NODE)));
    const env = { DUNLIN_API: cluster.api.url };
    expect(await dunlin(["job", "run", path], { env }).done).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("wide\n"),
    });
  });

  test("a service from a URL moves on too", async () => {
    const spinner = await parse(`(module
      (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
      (memory (export "memory") 1) (data (i32.const 29) "\\01")
      (func (export "_start") ${WIDE} (drop (call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128)))))`);
    const id = await cluster.api.submit(
      await fetchingJob(spinner, { ...PREFERS_NODE, Type: "service" }),
    );
    await expect.poll(() => statesOf(id)).toEqual(["bun Running", "node Declined"]);
    await cluster.api.ok("DELETE", `jobs/${id}`);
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
