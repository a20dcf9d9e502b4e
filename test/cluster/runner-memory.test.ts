import { cpSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { Ledger } from "../../agent/bidding/ledger.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { reservationOf } from "../../core/model/fit.ts";
import { openLevelStore } from "../../core/platform/level-store.ts";
import { loadState } from "../../orchestrator/state/load-state.ts";
import { failureOf, gate } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { MiB } from "../support/disks.ts";
import { dockerJob } from "../support/docker.ts";
import { fromRoot, scratch } from "../support/environment.ts";
import { HELLO, SHELL, wasmJob } from "../support/guests.ts";
import { bench, infoWith } from "../support/scheduler.ts";

const needing = (Memory) => ({ Resources: { CPU: "10m", Memory } });

test("a node holds only as many Wasm tasks as fit with their runners, and a quota counts only the tasks", async () => {
  const door = gate();
  const { api } = await clusterOf({
    pi: { memoryBytes: 40 * MiB, allowedPaths: [`${door.directory}:rw`] },
  });
  await api.ok("PUT", "queues/default", { Quota: { Memory: "12MiB" } });
  const task = { ...door.task, ...needing("4MiB") };
  const id = await api.submit(wasmJob(SHELL, ["await gate/go"], { task, Count: 5 }));
  const node = async () => (await api.nodes())[0].Info.ComputeNodeInfo;
  await expect
    .poll(node)
    .toMatchObject({ RunningExecutions: 3, AvailableCapacity: { Memory: 1 * MiB } });

  door.open();
  expect((await api.wait(id)).Job.State.StateType).toBe("Completed");
  // The node declined none, so it counts as the scheduler does.
  expect((await api.executions(id)).map(({ AllocatedResources }) => AllocatedResources)).toEqual(
    Array(5).fill({ Tasks: { main: { CPU: 0.01, Memory: 4 * MiB, Disk: 0, GPU: 0 } } }),
  );
  expect((await node()).AvailableCapacity.Memory).toBe(40 * MiB);
});

test("a task that leaves no memory for its runner is told so", async () => {
  const { api } = await clusterOf({ pi: { memoryBytes: 32 * MiB } });
  expect(
    failureOf(await api.run(wasmJob(HELLO, [], { task: needing("32MiB") }))).Message,
  ).toContain(
    "offers 32 MiB of memory, and the task needs 41 MiB of memory (with 9 MiB for the Wasm runtime)",
  );
});

test.for([
  ["names its runners' memory", 9 * MiB, 3],
  ["is too old to", undefined, 10],
])("the scheduler and the ledger agree about an agent that %s", async ([, runnerBytes, count]) => {
  const capacity = { CPU: 1, Memory: 40 * MiB, Disk: 0, GPU: 0 };
  const info = { ...infoWith(), capacity, runnerBytes };
  const { state, submit, submission } = bench({ pi: {} });
  state.putNode({ ...state.node("pi"), info });
  const job = ["j-1", "10m", { Count: 20 }, needing("4MiB")];
  submit(...job);
  expect(state.usage("pi").executions).toBe(count);

  const [ledger, { signal }] = [new Ledger({ info }), new AbortController()];
  const reservation = reservationOf(submission(...job).spec);
  let held = 0;
  while (!(await ledger.reserve(`e-${held}`, reservation, signal))) held++;
  expect(held).toBe(count);
});

test("a trigger holds a runner for each run that it may have at once, and a container none", () => {
  const runnersOf = (job) => reservationOf(readSubmission(job).spec).runners;
  const Trigger = { MQTT: { Topic: "a" }, Concurrency: 4 };
  expect(runnersOf(wasmJob(HELLO, [], { Type: "daemon", Trigger }))).toBe(4);
  expect(runnersOf(dockerJob("true"))).toBeUndefined();
});

test("the executions that an earlier version stored hold their runners too", async () => {
  const directory = scratch();
  cpSync(fromRoot("test/stored/format-1/orchestrator/store"), directory, { recursive: true });
  const store = await openLevelStore(directory);
  onTestFinished(() => store.close());
  const state = await loadState(bench({}).state, store);
  expect(state.usage("pi")).toMatchObject({ executions: 3, runners: 3 });
});
