import { describe, expect, test } from "vitest";
// Loaded beforehand, since virtual time does not wait for the disk.
import "../../agent/triggers/cron-trigger.ts";
import { RunError } from "../../core/base/failure.ts";
import { isLive } from "../../core/model/execution.ts";
import { sleep } from "../../core/platform/clock.ts";
import { CRASHING, fleetRunning, GOOD, MINUTE, NEWER, SECOND, SERVICE } from "./running-fleet.ts";

test("a first version goes everywhere at once, and a later one to the canary and then in waves", async () => {
  const { fleet, id, pass, versions } = await fleetRunning(10);
  expect(versions()).toEqual({ 1: 10 });
  await fleet.submit({ ...NEWER, Update: { MaxParallel: "40%" } });
  const seen = [];
  for (let step = 0; step < 5; step++) {
    await pass(step === 0 ? 29 * SECOND : 30 * SECOND);
    seen.push(versions()[2]);
  }
  expect(seen).toEqual([1, 5, 9, 10, 10]);
  expect(fleet.job(id)).toMatchObject({ message: "Running" });
  expect(fleet.job(id)).toMatchObject({ monitoring: { stableVersion: 1 } });
  await pass(5 * MINUTE);
  const { rollout, monitoring, carried } = fleet.job(id);
  expect([rollout, monitoring, carried]).toEqual([undefined, undefined, undefined]);
});

test("of 20 nodes, 3 offline, a crashing version touches only the canary", async () => {
  const { fleet, id, pass, versions, nodesThatRan } = await fleetRunning(20);
  const offline = fleet.nodes.slice(0, 3);
  for (const node of offline) fleet.cutOff(node);
  await pass(SECOND);
  await fleet.submit(CRASHING);
  await pass(MINUTE);
  for (const node of offline) fleet.mend(node);
  await pass(10 * MINUTE);

  const [canary, ...others] = nodesThatRan(2);
  expect(others).toEqual([]);
  expect(fleet.job(id).message).toBe(
    `Running. Reverted from version 2 to version 1: it failed on ${canary}. The task exited with code 1`,
  );
  expect(versions()).toEqual({ 1: 19, 3: 1 });
  expect(fleet.starts).toHaveLength(22);
});

test("offline nodes block no rollout, and get the version when they return", async () => {
  const { fleet, id, pass, versions } = await fleetRunning(4);
  fleet.cutOff(fleet.nodes[0]);
  await pass(SECOND);
  await fleet.submit(NEWER);
  await pass(2 * MINUTE);
  expect([versions(), fleet.job(id).rollout]).toEqual([{ 1: 1, 2: 3 }, undefined]);
  fleet.mend(fleet.nodes[0]);
  await pass(2 * MINUTE);
  expect(versions()).toEqual({ 2: 4 });
});

test("a canary that loses its link goes back by itself, through a reboot too, and tells when it returns", async () => {
  const { fleet, id, pass, versions, nodesThatRan } = await fleetRunning(1);
  const [canary] = fleet.nodes;
  await fleet.submit(CRASHING);
  await pass(SECOND);
  fleet.cutOff(canary);
  await fleet.reboot(canary);
  await pass(20 * SECOND);
  expect([versions(), nodesThatRan(2)]).toEqual([{ 1: 1 }, ["n0"]]);
  const starts = fleet.starts.length;

  fleet.mend(canary);
  await pass(5 * MINUTE);
  expect(fleet.job(id).revert).toMatchObject({ from: 2, to: 1 });
  expect([versions(), fleet.starts.length]).toEqual([{ 1: 1 }, starts]);
});

test.each([
  ["a daemon", GOOD, {}, 3],
  ["a daemon without a canary", GOOD, { Canary: 0 }, 2],
  ["a replica that is placed again and again", SERVICE, {}, 3],
])(
  "a version that cuts off each node that gets it is stopped: %s",
  async (_, job, Update, lost) => {
    const { fleet, id, pass, controlRollout, nodesThatRan, cutOffEachThatStarts } =
      await fleetRunning(6, job);
    cutOffEachThatStarts(2);
    await fleet.submit({ ...job, ms: 2e12, Update });
    await controlRollout("pause");
    await controlRollout("resume");
    await pass(30 * MINUTE);
    expect(nodesThatRan(2)).toHaveLength(lost);
    expect(fleet.job(id).message).toContain(`paused, because ${lost} nodes fell silent`);
    expect(fleet.running(id).some(({ version }) => version === 1)).toBe(true);
  },
);

test("a version that proved itself on a node that was taken for lost needs no second proof", async () => {
  const Disconnect = { ReplaceAfter: "10s" };
  const { fleet, id, pass, versions, arrange } = await fleetRunning(1, { ...SERVICE, Disconnect });
  const [canary] = fleet.nodes;
  await fleet.submit({ ...SERVICE, Disconnect, ms: 20 * MINUTE });
  await pass(SECOND);
  fleet.cutOff(canary);
  await pass(21 * MINUTE);
  // Or it would be given a new copy before it has told of its own.
  await arrange("n0", () => ({ isCordoned: true }));
  fleet.mend(canary);
  await pass(5 * MINUTE);
  expect([versions(), fleet.job(id).rollout]).toEqual([{ 2: 1 }, undefined]);
});

test("a rollout that lost a whole wave waits, and goes on by itself once the nodes are back", async () => {
  const { fleet, id, pass, versions, cutOffEachThatStarts } = await fleetRunning(7);
  await fleet.submit({ ...NEWER, Update: { MaxParallel: "4" } });
  await pass(SECOND);
  cutOffEachThatStarts(2);
  await pass(10 * MINUTE);
  expect(versions()).toEqual({ 1: 2, 2: 5 });
  fleet.onStart = () => {};
  for (const node of fleet.nodes) fleet.mend(node);
  await pass(10 * MINUTE);
  expect([versions(), fleet.job(id).message]).toEqual([{ 2: 7 }, "Running"]);
});

test("a node that keeps failing through no fault of the version is passed over", async () => {
  const { fleet, id, pass, versions, progress } = await fleetRunning(3);
  fleet.nodes[1].failsWith = "TransferFailed";
  await fleet.submit(NEWER);
  await pass(3 * MINUTE);
  expect([fleet.job(id).rollout, progress()]).toEqual([
    undefined,
    ["Healthy", "Unable keeps failing to run it: Simulated", "Healthy"],
  ]);
  fleet.nodes[1].failsWith = undefined;
  await pass(6 * MINUTE);
  expect(versions()).toEqual({ 2: 3 });
});

test("a version that every node keeps failing to run is stopped after three", async () => {
  const { fleet, id, pass, nodesThatRan } = await fleetRunning(5);
  await fleet.submit({ ...NEWER, failsWith: "RunnerDied" });
  await pass(10 * MINUTE);
  expect(nodesThatRan(2)).toHaveLength(3);
  expect(fleet.job(id).rollout.pausedBecause).toContain("kept failing");
});

test("once a rollout is over, a node that is out of reach does not pass for healthy", async () => {
  const { fleet, pass, progress } = await fleetRunning(2);
  await fleet.submit(NEWER);
  await pass(40 * SECOND);
  fleet.cutOff(fleet.nodes[0]);
  await pass(10 * SECOND);
  expect(progress()).toEqual(["Healthy", "Starting"]);
  await pass(MINUTE);
  expect(progress()).toEqual(["Offline", "Healthy"]);
});

test("a replica that has no node holds up no rollout", async () => {
  const { fleet, id, pass, versions } = await fleetRunning(2, { ...SERVICE, Count: 3 });
  await fleet.submit({ ...SERVICE, Count: 3, ms: 2e12 });
  await pass(2 * MINUTE);
  expect([versions(), fleet.job(id).rollout]).toEqual([{ 2: 2 }, undefined]);
});

test("nodes that all declined for a while still begin with one canary", async () => {
  const { fleet, pass, nodesThatRan } = await fleetRunning(4);
  for (const node of fleet.nodes) node.concerns = ["is too hot"];
  await pass(10 * SECOND);
  await fleet.submit({ ...NEWER, Update: { HealthyAfter: "1h" } });
  await pass(MINUTE);
  expect(nodesThatRan(2)).toEqual([]);
  for (const node of fleet.nodes) node.concerns = undefined;
  await pass(10 * MINUTE);
  expect(nodesThatRan(2)).toHaveLength(1);
});

test("a node that had no room for a larger version gets it once it has", async () => {
  const { fleet, id, pass, versions } = await fleetRunning(2, { ...GOOD, CPU: 0.4 });
  await fleet.submit({ CPU: 0.5, ms: 5 * MINUTE });
  await fleet.submit({ ...NEWER, CPU: 0.7 });
  await pass(4 * MINUTE);
  expect([versions(), fleet.job(id).rollout]).toEqual([{ 1: 1, 2: 1 }, undefined]);
  await pass(2 * MINUTE);
  expect(versions()).toEqual({ 2: 2 });
});

test("a replica runs on until another node has started the version that its own declines", async () => {
  const { fleet, id, pass, arrange } = await fleetRunning(2, SERVICE, () => ({ lacksPath: true }));
  const [old] = fleet.running();
  await fleet.submit({ ...SERVICE, bids: true });
  await pass(10 * MINUTE);
  expect([fleet.running(), fleet.job(id).message]).toEqual([
    [old],
    `Running. Version 2 waits for a node that can run it: ${old.nodeId} has no /data`,
  ]);
  const other = fleet.nodes.find((node) => node.id !== old.nodeId);
  other.lacksPath = false;
  await arrange(other.id, () => ({}));
  expect(fleet.running()).toMatchObject([{ nodeId: other.id, version: 2 }]);
});

test.each(["NotFound", "InvalidModule"])(
  "resuming passes over the node on which the version failed as %s",
  async (failsWith) => {
    const { fleet, id, pass, versions, controlRollout } = await fleetRunning(3);
    fleet.nodes[0].failsWith = failsWith;
    await fleet.submit({ ...NEWER, Update: { AutoRevert: false } });
    await pass(MINUTE);
    await controlRollout("resume");
    await pass(2 * MINUTE);
    expect([versions(), fleet.job(id).rollout]).toEqual([{ 2: 2 }, undefined]);
  },
);

test("resuming overlooks no failure that is still to come", async () => {
  const { fleet, id, pass, controlRollout } = await fleetRunning(2);
  await fleet.submit(NEWER);
  await controlRollout("pause");
  await controlRollout("resume");
  fleet
    .running()
    .find(({ version }) => version === 2)
    .exit(1);
  await pass(SECOND);
  expect(fleet.job(id).revert).toMatchObject({ from: 2, to: 1 });
});

test("a daemon is looked at once for each wave, and not for each node's report", async () => {
  const { fleet, id, pass, versions } = await fleetRunning(11);
  let looks = 0;
  fleet.orchestrator.writer.onCommit(({ plans }) => {
    looks += plans.filter(({ followUps }) => followUps.some(({ jobId }) => jobId === id)).length;
  });
  await fleet.submit({ ...NEWER, Update: { MaxParallel: "5" } });
  await pass(2 * MINUTE);
  expect([versions(), fleet.job(id).rollout, looks]).toEqual([{ 2: 11 }, undefined, 4]);
});

test("an orchestrator's restart adds no canary, and the rollout goes on", async () => {
  const { fleet, pass, versions } = await fleetRunning(5);
  await fleet.submit({ ...NEWER, Update: { HealthyAfter: "10m", MaxParallel: "4" } });
  await pass(SECOND);
  await fleet.reboot(fleet.hub);
  await pass(9 * MINUTE);
  expect(versions()).toEqual({ 1: 4, 2: 1 });
  await pass(2 * MINUTE);
  expect(versions()).toEqual({ 2: 5 });
});

test("a rollout can be paused, resumed, promoted and aborted", async () => {
  const { fleet, pass, versions, controlRollout } = await fleetRunning(6);
  await fleet.submit(NEWER);
  await controlRollout("pause");
  await pass(10 * MINUTE);
  expect(versions()).toEqual({ 1: 5, 2: 1 });
  await controlRollout("resume");
  expect(versions()).toEqual({ 1: 4, 2: 2 });
  await controlRollout("promote");
  expect(versions()).toEqual({ 1: 3, 2: 3 });
  await controlRollout("abort");
  expect(versions()).toEqual({ 1: 3, 3: 3 });
  await fleet.submit(NEWER);
  await controlRollout("promote", true);
  expect(versions()).toEqual({ 4: 6 });
});

test("without AutoRevert a failing version waits at the canary, and its fix goes there first", async () => {
  const { fleet, id, pass, nodesThatRan } = await fleetRunning(5);
  fleet.cutOff(fleet.nodes[0]);
  await pass(SECOND);
  await fleet.submit({ ...CRASHING, Update: { AutoRevert: false } });
  fleet.mend(fleet.nodes[0]);
  await pass(10 * MINUTE);
  expect([nodesThatRan(2), fleet.job(id).rollout.pausedBecause]).toEqual([
    ["n1"],
    expect.stringContaining("it failed on n1"),
  ]);
  await fleet.submit(NEWER);
  await pass(10 * SECOND);
  expect(nodesThatRan(3)).toEqual(["n1"]);
});

test("a node that restarts its copy, or comes to match, during a rollout gets the stable version", async () => {
  const Constraints = [{ Key: "off", Operator: "!" }];
  const { fleet, pass, versions } = await fleetRunning(
    3,
    { ...GOOD, Constraints },
    (n) => n === 2 && { labels: { off: "1" } },
  );
  await fleet.submit({ ...NEWER, Constraints, Update: { HealthyAfter: "1h" } });
  await pass(SECOND);
  fleet
    .running()
    .find(({ version }) => version === 1)
    .exit(1);
  fleet.nodes[2].labels = {};
  await pass(5 * MINUTE);
  expect(versions()).toEqual({ 1: 2, 2: 1 });
});

test("a version that no node can run stops nothing", async () => {
  const { fleet, id, pass, versions } = await fleetRunning(3);
  await fleet.submit({ ...NEWER, CPU: 9 });
  await pass(10 * MINUTE);
  await fleet.submit({ ...NEWER, Constraints: [{ Key: "typo", Operator: "exists" }] });
  await pass(10 * MINUTE);
  expect([versions(), fleet.starts.length, fleet.job(id).rollout.stableVersion]).toEqual([
    { 1: 3 },
    3,
    1,
  ]);
});

test("a service is scaled without a restart, and updated in place", async () => {
  const { fleet, pass, versions } = await fleetRunning(3, { ...SERVICE, Count: 2 });
  await fleet.submit({ ...SERVICE, Count: 3 });
  await pass(SECOND);
  expect(versions()).toEqual({ 1: 2, 2: 1 });
  await fleet.submit({ ...SERVICE, Count: 1 });
  await pass(SECOND);
  const [{ nodeId }] = fleet.running();
  expect([versions(), fleet.starts.length]).toEqual([{ 1: 1 }, 3]);
  await fleet.submit({ ...SERVICE, ms: 2e12 });
  await pass(MINUTE);
  expect(fleet.running()).toMatchObject([{ version: 4, nodeId }]);
});

test("a replica that may have no second copy is stopped by a drain, and waits for its node", async () => {
  const { fleet, id, pass, arrange } = await fleetRunning(2, {
    ...GOOD,
    Type: "service",
    Disconnect: { ReplaceAfter: "never" },
  });
  const [{ nodeId }] = fleet.running();
  await arrange(nodeId, (_, nowMs) => ({ isCordoned: true, drainBySteadyMs: nowMs + MINUTE }));
  await pass(10 * MINUTE);
  expect([fleet.running(), fleet.job(id).message]).toEqual([
    [],
    `Waiting for a node: ${nodeId} is drained`,
  ]);
  await arrange(nodeId, () => ({}));
  expect(fleet.running()).toMatchObject([{ nodeId }]);
});

test("a drain moves services at once, lets batch work run to its deadline, and stops daemons last", async () => {
  const { fleet, id: daemon, pass, arrange } = await fleetRunning(2, { ...GOOD, CPU: 0.1 });
  await arrange("n1", () => ({ isCordoned: true }));
  const [service, brief, long] = [
    await fleet.submit({ Type: "service", CPU: 0.1, ms: 1e12 }),
    await fleet.submit({ CPU: 0.1, ms: 30 * SECOND }),
    await fleet.submit({ CPU: 0.1, ms: 10 * MINUTE }),
  ];
  const where = () =>
    [service, brief, long, daemon].map((id) =>
      fleet
        .running(id)
        .map(({ nodeId }) => nodeId)
        .join(),
    );
  await arrange("n0", (_, nowMs) => ({ isCordoned: true, drainBySteadyMs: nowMs + MINUTE }));
  expect(where()).toEqual(["n0", "n0", "n0", "n0,n1"]);
  await arrange("n1", () => ({}));
  expect(where()).toEqual(["n1", "n0", "n0", "n0,n1"]);
  await pass(MINUTE + 5 * SECOND);
  expect([where(), fleet.job(brief).state]).toEqual([["n1", "", "n1", "n1"], "Completed"]);
  await arrange("n0", () => ({}));
  expect(where()[3]).toBe("n0,n1");
});

test("a drain stops no replica before another node has started it", async () => {
  const { fleet, pass, arrange, drain } = await fleetRunning(4, { ...GOOD, CPU: 0.1 });
  for (const name of ["n2", "n3"]) await arrange(name, () => ({ isCordoned: true }));
  const id = await fleet.submit({ Type: "service", Count: 2, bids: true, ms: 1e12 });
  await pass(SECOND);
  const where = () => fleet.running(id).map(({ nodeId }) => nodeId);
  await drain("n0");
  await drain("n1");
  fleet.nodes[2].lacksPath = true;
  await arrange("n2", () => ({}));
  expect(where()).toEqual(["n0", "n1"]);
  await arrange("n3", () => ({}));
  expect(where()).toEqual([expect.stringMatching(/n0|n1/), "n3"]);
});

test.each([
  ["off a drained node", ({ drain }, nodeId) => drain(nodeId)],
  [
    "for a version that its node declines",
    ({ fleet }, nodeId) => {
      fleet.nodes.find(({ id }) => id === nodeId).lacksPath = true;
      return fleet.submit({ ...SERVICE, fetches: true, bids: true });
    },
  ],
])("a replica that moves %s runs on while the other fails to fetch", async (_, move) => {
  const running = await fleetRunning(2, { ...SERVICE, fetches: true });
  const { fleet, id, pass } = running;
  const [old] = fleet.running();
  const other = fleet.nodes.find((node) => node.id !== old.nodeId);
  other.fetch = () => Promise.reject(new RunError("TransferFailed", "Simulated", "None."));
  await move(running, old.nodeId);
  await pass(2 * MINUTE);
  expect(fleet.running()).toEqual([old]);
  expect(fleet.executions(id).filter(({ failure }) => failure)).toHaveLength(7);
  other.fetch = undefined;
  await pass(MINUTE);
  expect(fleet.running()).toMatchObject([{ nodeId: other.id }]);
});

test("an update goes on although its node started the old version again meanwhile", async () => {
  const small = { ...GOOD, CPU: 0.1 };
  const { fleet, id, pass } = await fleetRunning(1, small);
  const [node] = fleet.nodes;
  node.fetch = () => sleep(node.life.clock, MINUTE);
  await fleet.submit({ ...small, fetches: true });
  await pass(SECOND);
  fleet.cutOff(node);
  fleet.running()[0].exit(1);
  await pass(150 * SECOND);
  fleet.mend(node);
  await pass(5 * MINUTE);
  expect(fleet.starts.map(({ version }) => version)).toEqual([1, 1, 2]);
  expect(fleet.executions(id).filter(isLive)).toMatchObject([{ jobVersion: 2, isHealthy: true }]);
});

test("a node that is being drained gets no new version", async () => {
  const { fleet, pass, drain, nodesThatRan } = await fleetRunning(2);
  await fleet.submit({ Type: "ops", CPU: 0.1, ms: 30 * MINUTE });
  await drain("n0");
  await fleet.submit(NEWER);
  await pass(5 * MINUTE);
  expect(nodesThatRan(2)).toEqual(["n1"]);
});

describe("after the last wave", () => {
  /** Both nodes have had version 2 for a few seconds longer than their trials took. */
  async function monitored(Update) {
    const running = await fleetRunning(2);
    await running.fleet.submit({ ...NEWER, Update });
    await running.pass(65 * SECOND);
    expect(running.fleet.job(running.id).rollout).toBeUndefined();
    return { ...running, job: () => running.fleet.job(running.id) };
  }

  test.each([
    ["a daemon", GOOD],
    ["a service", SERVICE],
    ["a pinned service", { ...SERVICE, Disconnect: { ReplaceAfter: "never" } }],
  ])("a version that exits after 33 s is reverted: %s", async (_, job) => {
    const { fleet, id, pass, versions } = await fleetRunning(1, job);
    await fleet.submit({ ...job, ms: 33 * SECOND, exitCode: 1 });
    await pass(20 * MINUTE);
    expect(fleet.job(id).revert).toMatchObject({ from: 2, to: 1 });
    expect(fleet.running(id)).toHaveLength(1);
    expect(Object.keys(versions())).toEqual(["3"]);
  });

  test.each([
    [undefined, 4 * MINUTE + 50 * SECOND, { 3: 2 }],
    [undefined, 5 * MINUTE, { 2: 2 }],
    [{ MonitorFor: "1h" }, 59 * MINUTE, { 3: 2 }],
    [{ MonitorFor: "0s" }, 0, { 2: 2 }],
  ])("with %j, a crash after %i ms leaves %j", async (Update, afterMs, wanted) => {
    const { fleet, pass, versions } = await monitored(Update);
    await pass(afterMs);
    fleet.running()[0].exit(1);
    await pass(MINUTE);
    expect(versions()).toEqual(wanted);
  });

  test("a failure pauses a job without AutoRevert, and resuming overlooks it", async () => {
    const { fleet, pass, controlRollout, job, versions } = await monitored({ AutoRevert: false });
    fleet.running()[0].exit(1);
    await pass(10 * MINUTE);
    expect(job().rollout.pausedBecause).toContain("it failed on n0");
    await controlRollout("resume");
    await pass(6 * MINUTE);
    expect([versions(), job().rollout, job().monitoring]).toEqual([{ 2: 2 }, undefined, undefined]);
  });

  test("the monitoring outlasts a restart of the orchestrator and a change of labels", async () => {
    const { fleet, pass, job } = await monitored();
    await fleet.reboot(fleet.hub);
    await fleet.submit({ ...NEWER, Labels: { team: "a" } });
    await pass(MINUTE);
    fleet.running()[0].exit(1);
    await pass(SECOND);
    expect(job().revert).toMatchObject({ from: 3, to: 1 });
  });

  test("the monitoring goes on while no node can be heard", async () => {
    const { fleet, pass, job } = await monitored();
    for (const node of fleet.nodes) fleet.cutOff(node);
    fleet.running()[0].exit(1);
    await pass(21 * MINUTE);
    for (const node of fleet.nodes) fleet.mend(node);
    await pass(5 * MINUTE);
    expect(job().revert).toMatchObject({ from: 2, to: 1 });
  });

  test("abort goes back at once, and promote ends the monitoring", async () => {
    const [aborted, promoted] = [await monitored(), await monitored()];
    await aborted.controlRollout("abort");
    await promoted.controlRollout("promote");
    promoted.fleet.running()[0].exit(1);
    await promoted.pass(MINUTE);
    expect([aborted.versions(), promoted.versions()]).toEqual([{ 3: 2 }, { 2: 2 }]);
  });

  test("a service that exits with 0 after its trial is restarted, and not reverted", async () => {
    const { fleet, id, pass } = await fleetRunning(1, SERVICE);
    await fleet.submit({ ...SERVICE, ms: 33 * SECOND });
    await pass(10 * MINUTE);
    expect(fleet.job(id)).toMatchObject({ version: 2 });
  });

  test("a revert that fails is paused, after a change of labels too", async () => {
    const { fleet, id, pass } = await fleetRunning(1);
    const first = fleet.job(id);
    await fleet.submit(NEWER);
    await pass(10 * MINUTE);
    void fleet.orchestrator.jobs.revert(first);
    await pass(MINUTE);
    await fleet.submit({ ...GOOD, Labels: { team: "a" } });
    fleet.running()[0].exit(1);
    await pass(SECOND);
    expect(fleet.job(id)).toMatchObject({
      version: 4,
      rollout: { pausedBecause: expect.any(String) },
    });
  });

  test("a next version that fails goes back to the monitored one", async () => {
    const { fleet, pass, job } = await monitored();
    await fleet.submit(CRASHING);
    await pass(MINUTE);
    expect(job().revert).toMatchObject({ from: 3, to: 2 });
  });

  test("a node that is taken off a version does not go back to it by itself", async () => {
    const { fleet, pass, controlRollout, versions } = await monitored();
    await controlRollout("abort");
    fleet.cutOff(fleet.nodes[0]);
    fleet.running()[0].exit(1);
    await pass(MINUTE);
    expect(versions()).toEqual({ 3: 2 });
  });
});

describe("a version with a trigger", () => {
  const Timeouts = { ExecutionTimeout: 120 };
  const RARE = { ...GOOD, ms: SECOND, Timeouts, Trigger: { Cron: "*/15 * * * *" } };
  const OFTEN = { ...RARE, Trigger: { Cron: "*/20 * * * * *" } };

  test("waits for its canary's first run and says so, and then passes quiet nodes", async () => {
    const { fleet, id, pass, progress } = await fleetRunning(3, RARE);
    await fleet.submit({ ...RARE, ms: 2 * SECOND });
    await pass(14 * MINUTE);
    expect(fleet.job(id).message).toBe(
      "Running. The rollout of version 2 waits, because no run has succeeded yet on n0. The next run is at 2026-01-01T00:15:00.000Z",
    );
    const idle = "Idle has had no successful run yet";
    expect(progress()).toEqual([idle, "Waiting", "Waiting"]);
    await pass(10 * MINUTE);
    expect([progress(), fleet.job(id).message]).toEqual([["Healthy", idle, idle], "Running"]);
    await pass(7 * MINUTE);
    expect(progress()).toEqual(["Healthy", "Healthy", "Healthy"]);
  });

  test("that fails on a node whose first run comes after the monitoring leaves that node on the old one", async () => {
    const { fleet, pass, progress } = await fleetRunning(2, RARE);
    await fleet.submit({ ...RARE, ms: 2 * SECOND });
    await pass(25 * MINUTE);
    const late = fleet.nodes[1];
    fleet.onStart = ({ nodeId }) => {
      const [record] = late.disk
        .keys("execution/")
        .map((key) => late.disk.read(key))
        .filter(({ phase }) => phase === "running");
      if (nodeId === late.id)
        late.failsWith = record.assignment.execution.jobVersion === 2 && "Trap";
    };
    await pass(10 * MINUTE);
    expect(progress()[1]).not.toBe("Healthy");
    await pass(70 * MINUTE);
    expect(progress()).toEqual(["Healthy", "Failed stays on version 1: Simulated"]);
    expect(fleet.starts.findLast(({ nodeId }) => nodeId === late.id).exitCode).toBe(0);
  });

  test("is not reverted for failures that are the node's", async () => {
    const { fleet, id, pass } = await fleetRunning(1, OFTEN);
    await fleet.submit({ ...OFTEN, ms: 2 * SECOND });
    fleet.nodes[0].failsWith = "DiskFull";
    await pass(3 * MINUTE);
    fleet.nodes[0].failsWith = undefined;
    await pass(10 * MINUTE);
    expect(fleet.job(id)).toMatchObject({ version: 2 });
    expect(fleet.job(id).rollout).toBeUndefined();
  });

  test.each([
    ["fails", { exitCode: 1 }, "exited with code 1"],
    ["hangs", { ms: 1e12 }, "time limit of 2m"],
  ])("is reverted if its first run comes late and %s", async (_, fault, reason) => {
    const { fleet, id, pass } = await fleetRunning(3, RARE);
    await fleet.submit({ ...RARE, ...fault });
    await pass(18 * MINUTE);
    expect(fleet.job(id).revert.reason).toContain(reason);
    expect(fleet.executions(id).filter(({ jobVersion }) => jobVersion === 2)).toHaveLength(1);
  });

  test.each([
    [2 * MINUTE, 40 * SECOND, undefined],
    [2 * MINUTE, 60 * SECOND, 1],
    [7 * MINUTE, 5 * MINUTE, undefined],
  ])("whose runs fail after %i ms, for %i ms, goes back to %s", async (afterMs, forMs, to) => {
    const { fleet, id, pass } = await fleetRunning(1, OFTEN);
    await fleet.submit({ ...OFTEN, ms: 2 * SECOND });
    await pass(afterMs);
    fleet.nodes[0].failsWith = "Trap";
    await pass(forMs);
    fleet.nodes[0].failsWith = undefined;
    await pass(MINUTE);
    expect(fleet.job(id).revert?.to).toBe(to);
  });
});
