import { expect, test } from "vitest";
import { parseResources, withLimits } from "../../cli/settings/resource-flags.ts";
import { clusterOf } from "../support/cluster.ts";
import { SHELL, wasmJob } from "../support/guests.ts";

const MiB = 2 ** 20;

test("a node reports its cap on a job, its free resources and the work that waits for it", async () => {
  const { api } = await clusterOf({
    pi: {
      resources: parseResources(["TPU=1", "port=/dev/zero", "port=/dev/unplugged"]),
      jobMax: withLimits({}, ["memory=64MiB", "cpu=100"]),
    },
    other: {},
  });
  const infoOf = async (name) => (await api.get(`nodes/${name}`)).Node.Info.ComputeNodeInfo;
  const task = { Resources: { CPU: 0.1, Memory: "32MiB", Custom: { tpu: 1 } } };
  await api.submit(wasmJob(SHELL, ["sleep 9999999"], { task, Count: 2 }));
  await expect.poll(async () => (await infoOf("pi")).RunningExecutions).toBe(1);
  await api.submit(wasmJob(SHELL, [], { task, Type: "ops", Nodes: ["pi"] }));

  const info = await infoOf("pi");
  const waiting = { CPU: 0.2, Memory: 64 * MiB, Disk: 0, GPU: 0, Custom: { tpu: 2 } };
  expect(info).toMatchObject({
    MaxCapacity: { Custom: { tpu: 1, port: 1 } },
    AvailableCapacity: { Custom: { tpu: 0, port: 1 } },
    MaxJobRequirements: { ...info.MaxCapacity, Memory: 64 * MiB },
    EnqueuedExecutions: 2,
    QueueUsedCapacity: waiting,
    QueueCapacity: waiting,
  });
  expect((await infoOf("other")).EnqueuedExecutions).toBe(0);
});

test("a taint keeps its effect until it is set again", async () => {
  const { api } = await clusterOf({ pi: {} });
  const effectsAfter = async (part, fields) =>
    (await api.ok("PUT", `nodes/pi/${part}`, fields)).Node.TaintEffects;
  await effectsAfter("taints", { Set: { a: "", b: "1" }, Effects: { a: "noexecute" } });
  await effectsAfter("taints", { Remove: ["b"] });
  expect(await effectsAfter("uncordon")).toEqual({ a: "NoExecute" });
  expect(await effectsAfter("taints", { Set: { a: "" } })).toEqual({ a: "NoSchedule" });
  const stray = await api.call("PUT", "nodes/pi/taints", { Effects: { a: "NoExecute" } });
  expect(stray.body.Message).toContain("is not in Set");
});

test("changes to limits keep the kinds that they leave out", () => {
  const before = { CPU: 8, Custom: { tpu: 2, camera: 1 } };
  expect(withLimits(before, ["TPU=0", "camera=none", "memory=1MiB"])).toEqual({
    CPU: 8,
    Memory: MiB,
    Custom: { tpu: 0 },
  });
  expect(withLimits(before, ["none", "gpu=1"])).toEqual({ GPU: 1 });
  for (const slip of ["cpus=8", "memroy=1GiB", "tpu"])
    expect(() => withLimits({}, [slip])).toThrow("not a limit");
});

test.for([
  [["tpu"], "is not NAME=COUNT"],
  [["gpu=1"], "no usable name"],
  [["tpu=two"], "neither a count nor"],
  [["tpu=1", "tpu=/dev/a"], "given twice"],
  [["a=/dev/a", "b=/dev/a"], "names /dev/a twice"],
])("the flags --resource %j are refused", ([pairs, message]) => {
  expect(() => parseResources(pairs)).toThrow(message);
});
