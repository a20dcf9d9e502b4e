import { expect, test } from "vitest";
import { GiB } from "../../core/base/units.ts";
import { DEFAULT_DELAYS, scalingSignals } from "../../orchestrator/scheduler/queries/scaling.ts";
import { SimulatedFleet, sleepJob } from "./fleet.ts";

const SECOND = 1000;
const CAPACITY = { CPU: 8, Memory: 4 * GiB, Disk: 0, GPU: 0 };
const withTpus = (tpu) => ({ info: { capacity: { ...CAPACITY, Custom: { tpu } } } });
const ONE_TPU = { CPU: 0.01, ms: 1e12, needs: { Custom: { tpu: 1 } } };

function withGpus(...gpus) {
  const gpuDetails = gpus.map(([name, gibibytes], index) => ({
    index,
    name,
    vendor: name.split(" ")[0],
    memoryBytes: gibibytes && gibibytes * GiB,
  }));
  const devices = { board: "", gpus: [], cameras: [], serialPorts: [], gpuDetails };
  return {
    info: { capacity: { ...CAPACITY, GPU: gpus.length }, devices, features: ["gpu-filter"] },
  };
}

async function fleetOf(...nodes) {
  const fleet = await SimulatedFleet.start(1, nodes.length, {}, (index) => nodes[index]);
  const run = async (job) => {
    const id = await fleet.submit(job);
    await fleet.time.advance(SECOND);
    return id;
  };
  return { fleet, run, countOf: (id) => fleet.running(id).length };
}

test("tasks take turns with a custom resource, on the nodes that have it", async () => {
  const { fleet, run } = await fleetOf({}, withTpus(2));
  let most = 0;
  fleet.onStart = () => {
    most = Math.max(most, fleet.running().length + 1);
  };
  const id = await run({ ...ONE_TPU, ms: 5 * SECOND, Count: 5 });
  await fleet.time.advance(20 * SECOND);
  expect([fleet.job(id).state, most]).toEqual(["Completed", 2]);
  expect(new Set(fleet.starts.map(({ nodeId }) => nodeId))).toEqual(new Set(["n1"]));
});

test.for([
  [{ tpu: 3 }, "offers 2 tpu, and the task needs 3 tpu"],
  [{ tpus: 1 }, "has no resource tpus (did you mean tpu?)"],
  [{ constructor: 1 }, "has no resource constructor (its agent needs --resource constructor=1)"],
])("a job that asks for %j is told why no node fits", async ([Custom, reason]) => {
  const { fleet, run } = await fleetOf(withTpus(2));
  expect(fleet.job(await run({ needs: { Custom } })).message).toContain(`n0 ${reason}`);
});

test("a quota limits a custom resource, and the scaling signal counts what the quota allows", async () => {
  const { fleet, run, countOf } = await fleetOf(withTpus(2));
  await fleet.setQueue("default", { quota: { Custom: { tpu: 1 } } });
  const id = await run({ ...ONE_TPU, Count: 9 });
  expect(countOf(id)).toBe(1);
  expect(fleet.job(id).message).toContain("past its quota of 1 tpu");

  await fleet.setQueue("default", { quota: { Custom: { tpu: 7 } } });
  await fleet.time.advance(SECOND);
  const { writer, now } = fleet.orchestrator;
  const [signal] = scalingSignals(writer.state, now().steadyMs, DEFAULT_DELAYS);
  expect([countOf(id), signal.waiting.Custom, signal.nodesWanted]).toEqual([2, { tpu: 5 }, 3]);
});

test("a custom resource decides fair shares and preemption, although its tasks use little else", async () => {
  const { fleet, run, countOf } = await fleetOf(withTpus(4));
  for (const name of ["a", "b"]) await fleet.setQueue(name, {});
  const first = await run({ ...ONE_TPU, Queue: "a", Count: 4, Preemptible: true });
  const second = await run({ ...ONE_TPU, Queue: "b", Count: 4, CPU: 0.5 });
  await fleet.time.advance(60 * SECOND);
  expect([countOf(first), countOf(second)]).toEqual([2, 2]);
});

test("a new version takes over the only device from the old one", async () => {
  const { fleet, run } = await fleetOf(withTpus(1));
  const service = { ...ONE_TPU, Name: "detect", Type: "service" };
  const id = await run(service);
  await run({ ...service, ms: 2e12 });
  expect(fleet.running(id).map(({ version }) => version)).toEqual([2]);
});

test.for([
  [{ GPUVendor: "amd" }, "n1"],
  [{ GPUModel: "a10" }, "n2"],
  [{ GPUMemory: "30GiB" }, "n0"],
  [{ GPUVendor: "nvidia", GPU: 2 }, "n2"],
])("a job with %j goes to %s", async ([needs, nodeId]) => {
  const { fleet, run } = await fleetOf(
    withGpus(["NVIDIA A100-SXM4-40GB", 40], ["Intel 0x46a6"]),
    withGpus(["AMD Navi 21", 16]),
    withGpus(["NVIDIA A10", 24], ["NVIDIA T4", 15]),
  );
  await run({ needs });
  expect(fleet.starts.map((start) => start.nodeId)).toEqual([nodeId]);
});

test("on a node with two kinds of GPU, a job waits for its own kind", async () => {
  const { fleet, run, countOf } = await fleetOf(withGpus(["NVIDIA T4", 15], ["Intel 0x46a6"]));
  const nvidia = await run({ ms: 1e12, Count: 2, needs: { GPUVendor: "nvidia" } });
  expect(fleet.job(nvidia).message).toContain("n0 does not have a suitable GPU free");
  const intel = await run({ ms: 1e12, needs: { GPUVendor: "intel" } });
  expect([countOf(nvidia), countOf(intel)]).toEqual([1, 1]);
  expect(fleet.job(await run({ needs: { GPUMemory: "16GiB" } })).message).toContain(
    "has NVIDIA T4 (15 GiB), Intel 0x46a6 (memory unknown), and the task needs 1 GPU with at least 16 GiB",
  );
});

test("a node's cap on one job keeps larger jobs off, and not several small ones", async () => {
  const { fleet, run, countOf } = await fleetOf({ info: { jobMax: { CPU: 0.25 } } });
  expect(fleet.job(await run({ CPU: 0.5 })).message).toContain(
    "n0 gives one job at most 0.25 CPU, and the task needs 0.5 CPU",
  );
  expect(countOf(await run({ CPU: 0.25, ms: 1e12, Count: 4 }))).toBe(4);
});

test("names are read in lower case, and a count of 0 leaves the job as it was", () => {
  const resourcesOf = (needs) => sleepJob({ needs }).spec.Tasks[0].Resources;
  expect(resourcesOf({ Custom: { TPU: "2" } }).Custom).toEqual({ tpu: 2 });
  expect(JSON.stringify(resourcesOf({ Custom: { tpu: 0 } }))).toBe(JSON.stringify(resourcesOf()));
});

test.for([
  [{ Custom: { gpu: 1 } }, /"gpu" can't be a key/],
  [{ Custom: { tpu: 0.5 } }, /not a whole number/],
  [{ Custom: { tpu: 1, TPU: 1 } }, /names a resource twice/],
  [{ Custom: ["tpu"] }, /must be a map/],
  [{ GPUVendor: "nvidea" }, /not a known value/],
  [{ GPUMemory: 16 }, /GPUMemory: is too little/],
  [{ GPU: 0, GPUModel: "T4" }, /GPUModel: is for a task with a GPU/],
])("the resources %j are refused", ([needs, message]) => {
  expect(() => sleepJob({ needs })).toThrow(message);
});

test.for([
  ["tpu", "Custom: {tpu: 1}"],
  ["camera", "Custom: {tpu: 1}"],
  ["cpus", "Did you mean CPU?"],
])("the hint for the unknown resource %s says %s", ([name, hint]) => {
  expect(() => sleepJob({ needs: { [name]: 1 } })).toThrow(
    expect.objectContaining({ hint: expect.stringContaining(hint) }),
  );
});
