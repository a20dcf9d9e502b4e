import { expect, test } from "vitest";
import { fleetRunning, GOOD, MINUTE, SECOND, SERVICE } from "./running-fleet.ts";

const IDLE = { ...SERVICE, Count: 0 };
const taint = (effect) => () => ({ taints: { hot: "yes" }, taintEffects: { hot: effect } });
const nodesOf = (fleet, id) => fleet.running(id).map(({ nodeId }) => nodeId);

test.for([
  {},
  { bids: true },
  { fetches: true },
  { roles: { worker: { Count: 2 } }, Count: undefined },
])("PreferNoSchedule sends %j to another node while that has capacity", async (job) => {
  const reachable = (index) => ({
    missingBytes: () => 0,
    info: { network: "all", address: `10.0.0.${index + 1}` },
  });
  const { fleet, pass, arrange } = await fleetRunning(2, IDLE, reachable);
  await arrange("n0", taint("PreferNoSchedule"));
  const first = await fleet.submit({ CPU: 0.5, ms: 1e12, Count: 2, ...job });
  await pass(20 * SECOND);
  expect(nodesOf(fleet, first)).toEqual(["n1", "n1"]);
  const second = await fleet.submit({ ms: 1e12 });
  await pass(SECOND);
  expect(nodesOf(fleet, second)).toEqual(["n0"]);
});

test("PreferNoSchedule keeps no daemon off, and a job that tolerates it ignores it", async () => {
  const { fleet, pass, arrange } = await fleetRunning(2, IDLE);
  await arrange("n0", taint("PreferNoSchedule"));
  const daemon = await fleet.submit({ ...GOOD, Name: "d", CPU: 0.1 });
  const spread = await fleet.submit({
    CPU: 0.1,
    ms: 1e12,
    Count: 2,
    Tolerations: [{ Key: "hot" }],
  });
  await pass(SECOND);
  for (const id of [daemon, spread]) expect(nodesOf(fleet, id)).toEqual(["n0", "n1"]);
});

test("NoExecute stops what does not tolerate it, and the work goes to another node", async () => {
  const { fleet, pass, arrange } = await fleetRunning(2, IDLE);
  await arrange("n1", () => ({ isCordoned: true }));
  const submit = (job) => fleet.submit({ CPU: 0.1, ms: 1e12, ...job });
  const ids = {
    batch: await submit({}),
    service: await submit({ Type: "service" }),
    daemon: await submit({ Type: "daemon" }),
    tolerant: await submit({ Tolerations: [{ Key: "hot", Value: "yes", Effect: "NoExecute" }] }),
    otherEffect: await submit({ Tolerations: [{ Key: "hot", Effect: "NoSchedule" }] }),
    once: await submit({ Disconnect: { ReplaceAfter: "never" } }),
  };
  await pass(SECOND);
  await arrange("n1", () => ({}));
  await arrange("n0", taint("NoExecute"));
  await pass(MINUTE);
  const where = Object.entries(ids).map(([name, id]) => [name, nodesOf(fleet, id).join()]);
  expect(Object.fromEntries(where)).toEqual({
    batch: "n1",
    service: "n1",
    daemon: "n1",
    tolerant: "n0",
    otherEffect: "n1",
    once: "",
  });
  expect(fleet.job(ids.once).failure).toMatchObject({
    code: "Evicted",
    message: "n0 has the taint hot=yes:NoExecute",
  });

  await arrange("n0", () => ({}));
  expect(nodesOf(fleet, ids.daemon)).toEqual(["n0", "n1"]);
});
