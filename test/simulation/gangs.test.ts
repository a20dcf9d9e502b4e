import { describe, expect, test } from "vitest";
import { isLive } from "../../core/model/execution.ts";
import { SimulatedFleet } from "./fleet.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const LONG = 50 * MINUTE;

const start = (nodeCount, traitsOf) => SimulatedFleet.start(1, nodeCount, {}, traitsOf);
const workers = (Count, role = {}) => ({ roles: { worker: { Count, CPU: 1, ms: LONG, ...role } } });
const memberAt = (fleet, partition) => fleet.running().find((task) => task.partition === partition);

async function submitted(fleet, job, waitMs = SECOND) {
  const id = await fleet.submit(job);
  await fleet.time.advance(waitMs);
  return id;
}

test("it holds nothing until all fit, and two that each need most of the fleet take turns", async () => {
  const fleet = await start(3);
  await fleet.submit({ Count: 2, CPU: 1, ms: MINUTE });
  const ids = [
    await fleet.submit(workers(2, { ms: MINUTE })),
    await submitted(fleet, workers(2, { ms: MINUTE })),
  ];
  expect(ids.flatMap((id) => fleet.executions(id))).toEqual([]);
  expect(fleet.job(ids[0]).message).toContain("no capacity for 2 members at once");
  for (const counts of [
    [2, 0],
    [0, 2],
    [0, 0],
  ]) {
    await fleet.time.advance(MINUTE + SECOND);
    expect(ids.map((id) => fleet.running(id).length)).toEqual(counts);
  }
  expect(ids.map((id) => fleet.job(id).state)).toEqual(["Completed", "Completed"]);
});

test("one that could never fit fails at once, unless it has a QueueTimeout", async () => {
  const fleet = await start(2);
  expect(fleet.job(await fleet.submit(workers(3))).message).toContain("even idle");
  const id = await submitted(fleet, workers(3, { Timeouts: { QueueTimeout: 60 } }), 59 * SECOND);
  expect(fleet.job(id).state).toBe("Queued");
  await fleet.time.advance(2 * SECOND);
  expect(fleet.job(id).failure.code).toBe("QueueTimeout");
});

test("no member starts where another's node declines", async () => {
  const fleet = await start(3, (index) => ({ lacksPath: index === 0 }));
  await submitted(fleet, workers(2, { bids: true }));
  expect(fleet.starts.map(({ nodeId }) => nodeId).sort()).toEqual(["n1", "n2"]);
});

test("members learn their ranks and each other's addresses, within the site where most fit", async () => {
  const sites = ["a", "b", "a", "b", "b", undefined];
  const fleet = await start(6, (index) => ({
    labels: sites[index] && { site: sites[index] },
    info: { network: "all", address: `10.0.0.${index}` },
  }));
  const Network = { Type: "Full" };
  const roles = {
    lead: { CPU: 1, ms: LONG, Network },
    worker: { Count: 4, CPU: 1, ms: LONG, Network },
  };
  const id = await submitted(fleet, { roles, Gang: { Within: "site", MinAvailable: 2 } });
  expect(fleet.job(id).message).toBe("Running, with 3 of 5 members");
  const envs = fleet
    .running()
    .map(({ env }) => env)
    .sort((a, b) => a.DUNLIN_RANK - b.DUNLIN_RANK);
  expect(
    envs.map(
      (env) =>
        `${env.DUNLIN_RANK}/${env.DUNLIN_GANG_SIZE} ${env.DUNLIN_ROLE} ${env.DUNLIN_ROLE_INDEX}/${env.DUNLIN_ROLE_COUNT} ${env.DUNLIN_NODE_LABEL_SITE}`,
    ),
  ).toEqual(["0/3 lead 0/1 b", "1/3 worker 0/2 b", "2/3 worker 1/2 b"]);
  const peers = envs[0].DUNLIN_PEERS.split(",");
  expect(peers.map((peer) => peer.split(":")[0])).toEqual(envs.map((env) => env.DUNLIN_HOST));
  expect(envs.map((env) => env.DUNLIN_PEERS_worker)).toEqual(envs.map(() => peers.slice(1).join()));
});

test("if one misses the start timeout all stop, and the gang forms again without its node", async () => {
  const fleet = await start(3, (index) => index === 0 && { fetch: () => new Promise(() => {}) });
  const id = await submitted(
    fleet,
    { ...workers(2, { fetches: true }), Gang: { StartTimeout: "1m" } },
    59 * SECOND,
  );
  expect(fleet.running()).toMatchObject([{ nodeId: "n1" }]);
  await fleet.time.advance(1500);
  expect(fleet.running()).toEqual([]);
  await fleet.time.advance(5 * MINUTE);
  expect(
    fleet
      .running(id)
      .map(({ nodeId }) => nodeId)
      .sort(),
  ).toEqual(["n1", "n2"]);
});

test("a held bid holds the others back, for as long as it takes", async () => {
  const fleet = await start(2, (index) => index === 0 && { holdBids: "all" });
  const id = await submitted(fleet, workers(2), 10 * MINUTE);
  expect([fleet.starts, fleet.executions(id).length]).toEqual([[], 2]);
  fleet.orchestrator.jobs.decideBids(id, () => true, { approves: true });
  await fleet.time.advance(SECOND);
  expect(fleet.running(id)).toHaveLength(2);
});

test.for([
  ["Never", 137, false],
  ["OnFailure", 1, true],
  ["ExitCode", 127, false],
  ["ExitCode", 128, true],
  ["Always", 0, true],
])("with %s and the exit code %i, restarting is %s", async ([RestartPolicy, code, restarts]) => {
  const fleet = await start(2);
  const id = await submitted(fleet, {
    roles: { lead: { CPU: 1, ms: LONG }, aide: { CPU: 1, ms: LONG, RestartPolicy } },
  });
  await fleet.submit({ CPU: 1, Priority: 9, ms: SECOND });
  const before = memberAt(fleet, 1);
  before.exit(code);
  await fleet.time.advance(5 * SECOND);
  if (restarts)
    expect(fleet.starts.slice(2)).toMatchObject([
      { jobId: id, partition: 1, nodeId: before.nodeId },
    ]);
  else
    expect([fleet.job(id).message, fleet.running(id)]).toEqual([
      `aide-0: The task exited with code ${code}`,
      [],
    ]);
});

test("restarts are bounded, and then the whole gang is tried again as its Retry allows", async () => {
  const fleet = await start(2);
  const roles = { lead: { ms: LONG }, aide: { exitCode: 1, RestartPolicy: "OnFailure" } };
  const id = await submitted(
    fleet,
    { roles, Gang: { Restarts: 2 }, Retry: { Attempts: 1 } },
    10 * MINUTE,
  );
  expect(
    fleet.starts
      .map(({ partition }) => partition)
      .sort()
      .join(""),
  ).toBe("00111111");
  expect(fleet.job(id).failure.code).toBe("NonZeroExit");
});

test.for([
  ["Never", [0, 1]],
  ["OnFailure", [1]],
])(
  "with %s, a reboot under one member starts the members %j again",
  async ([RestartPolicy, again]) => {
    const fleet = await start(2);
    const id = await submitted(fleet, workers(2, { RestartPolicy }));
    await fleet.reboot(fleet.nodes.find((node) => node.id === memberAt(fleet, 1).nodeId));
    await fleet.time.advance(MINUTE);
    const restarted = fleet.starts.slice(2).map(({ partition }) => partition);
    expect(restarted.sort()).toEqual(again);
    expect(fleet.running(id)).toHaveLength(2);
  },
);

test("a lost node ends the formation, which forms anew without spending a retry", async () => {
  const fleet = await start(3);
  const id = await submitted(fleet, workers(2));
  fleet.crash(fleet.nodes[0]);
  await fleet.time.advance(6 * MINUTE);
  expect(fleet.running(id).map(({ nodeId, atMs }) => [nodeId, atMs > 5 * MINUTE])).toEqual([
    ["n1", true],
    ["n2", true],
  ]);
});

test.for([
  [{}, 3, ["Completed", "Completed", "Completed"]],
  [{ Success: "lead" }, 2, ["Completed", "Completed", "Cancelled"]],
  [{ Success: "lead", CleanUp: "Wait" }, 3, ["Completed", "Completed", "Completed"]],
  [{ Success: "Any" }, 1, ["Completed", "Cancelled", "Cancelled"]],
])("with %o it completes after %i minutes", async ([Gang, minutes, states]) => {
  const fleet = await start(2);
  const roles = {
    quick: { ms: MINUTE },
    lead: { ms: 2 * MINUTE },
    slow: { ms: 3 * MINUTE },
    server: { ms: LONG, RestartPolicy: "Always" },
  };
  const id = await submitted(fleet, { roles, Gang }, minutes * MINUTE - SECOND);
  expect(fleet.job(id).state).toBe("Running");
  await fleet.time.advance(2 * SECOND);
  expect(fleet.job(id).state).toBe("Completed");
  expect(
    fleet
      .executions(id)
      .sort((a, b) => a.partition - b.partition)
      .map(({ state }) => state),
  ).toEqual([...states, "Cancelled"]);
});

test("the first member of a role can decide alone", async () => {
  const fleet = await start(2);
  const id = await submitted(fleet, { ...workers(2), Gang: { Success: "worker-0" } });
  memberAt(fleet, 0).exit(0);
  await fleet.time.advance(SECOND);
  expect([fleet.job(id).state, fleet.running()]).toEqual(["Completed", []]);
});

describe("an elastic gang", () => {
  const elastic = { ...workers(3), Gang: { MinAvailable: 2, Elastic: true } };

  test("starts with its minimum and grows to its maximum, and a fixed one does not grow", async () => {
    for (const [Elastic, size] of [
      [true, 3],
      [false, 2],
    ]) {
      const fleet = await start(4);
      await fleet.submit({ Count: 2, CPU: 1, ms: MINUTE });
      const id = await submitted(fleet, { ...elastic, Gang: { ...elastic.Gang, Elastic } });
      expect(fleet.running(id)).toHaveLength(2);
      await fleet.time.advance(2 * MINUTE);
      expect([fleet.running(id).length, fleet.starts.length]).toEqual([size, size + 2]);
    }
  });

  test("goes on without a member, takes its node back, and stops below its minimum", async () => {
    const fleet = await start(3);
    const id = await submitted(fleet, elastic);
    const away = fleet.nodes.find((node) => node.id === memberAt(fleet, 2).nodeId);
    fleet.crash(away);
    await fleet.time.advance(6 * MINUTE);
    expect([fleet.job(id).message, fleet.running(id).length]).toEqual([
      "Running, with 2 of 3 members",
      2,
    ]);
    await fleet.boot(away);
    await fleet.time.advance(MINUTE);
    expect(fleet.executions(id).filter(isLive)).toHaveLength(3);
    expect(fleet.running(id).filter(({ atMs }) => atMs < MINUTE)).toHaveLength(2);

    memberAt(fleet, 2).exit(1);
    await fleet.time.advance(MINUTE);
    expect(fleet.running(id)).toHaveLength(2);
    memberAt(fleet, 1).exit(1);
    await fleet.time.advance(SECOND);
    expect([fleet.job(id).state, fleet.running(id)]).toEqual(["Failed", []]);
  });
});

test("an elastic gang completes when it can spare the last member that it waited for", async () => {
  const fleet = await start(3);
  const id = await submitted(fleet, { ...workers(3), Gang: { MinAvailable: 2, Elastic: true } });
  for (const [partition, code] of [0, 0, 1].entries()) {
    memberAt(fleet, partition).exit(code);
    await fleet.time.advance(SECOND);
  }
  expect(fleet.job(id).state).toBe("Completed");
});

test("a node that has refused one role is still waited for by another", async () => {
  const fleet = await start(2, (index) => ({ lacksPath: index === 0, labels: { n: `${index}` } }));
  const roles = { reader: { CPU: 1, ms: LONG, bids: true }, other: { CPU: 1, ms: LONG } };
  const id = await fleet.submit({ roles });
  const Constraints = [{ Key: "n", Operator: "=", Values: ["0"] }];
  await submitted(fleet, { Priority: 1, ms: MINUTE, Constraints });
  expect(fleet.job(id).state).toBe("Queued");
  await fleet.time.advance(MINUTE);
  expect(fleet.running(id)).toHaveLength(2);
});

test("a gang that a node has refused does not hold up one like it", async () => {
  const fleet = await start(1, () => ({ holdBids: "all" }));
  const waitsLong = workers(1, { Timeouts: { QueueTimeout: "1h" } });
  const first = await fleet.submit(waitsLong);
  const between = await fleet.submit({ CPU: 1, ms: MINUTE });
  const second = await submitted(fleet, waitsLong);
  const decide = (id, approves) => fleet.orchestrator.jobs.decideBids(id, () => true, { approves });
  decide(first, false);
  await fleet.time.advance(SECOND);
  decide(between, true);
  await fleet.time.advance(2 * MINUTE);
  decide(second, true);
  await fleet.time.advance(SECOND);
  expect(fleet.running(second)).toHaveLength(1);
});

test("a member's restart outlasts a short absence of its node", async () => {
  const fleet = await start(2);
  const id = await submitted(fleet, workers(2, { RestartPolicy: "OnFailure" }));
  const [kept, failing] = [memberAt(fleet, 0), memberAt(fleet, 1)];
  const node = fleet.nodes.find((each) => each.id === failing.nodeId);
  failing.exit(1);
  await fleet.time.advance(200);
  fleet.cutOff(node);
  await fleet.time.advance(20 * SECOND);
  fleet.mend(node);
  await fleet.time.advance(2 * MINUTE);
  expect(fleet.running(id)).toHaveLength(2);
  expect(memberAt(fleet, 0)).toBe(kept);
});

test("of a member that is always restarted, only the latest executions stay in memory", async () => {
  const fleet = await start(1);
  const roles = { lead: { ms: LONG }, aide: { ms: 1, RestartPolicy: "Always" } };
  const id = await submitted(fleet, { roles }, 49 * MINUTE);
  expect(fleet.executions(id).length).toBeGreaterThan(50);
  expect([...fleet.orchestrator.writer.state.executionsOf(id)]).toHaveLength(34);
  await fleet.time.advance(2 * MINUTE);
  expect(fleet.job(id).state).toBe("Completed");
});

test("each run of a cron job is a gang, and a new version starts over with all members", async () => {
  const fleet = await start(2);
  await submitted(fleet, { ...workers(2, { ms: SECOND }), Trigger: { Cron: "*/5 * * * *" } });
  await fleet.time.advance(6 * MINUTE);
  expect(fleet.starts.map(({ jobId }) => fleet.job(jobId).state)).toEqual([
    "Completed",
    "Completed",
  ]);

  const id = await submitted(fleet, { Name: "solver", ...workers(2) });
  await submitted(fleet, { Name: "solver", ...workers(2, { CPU: 0.9 }) });
  expect(fleet.running(id)).toMatchObject([{ version: 2 }, { version: 2 }]);
});

describe("XGBoost's workers", () => {
  const [A, B] = ["10.0.0.1", "10.0.0.2"];

  /** Each worker's variables, on nodes at those addresses. A node has room for two members. */
  async function workersOn(addresses, Count, { Gang, ...job } = {}) {
    const fleet = await start(addresses.length, (index) => ({
      info: { network: "all", address: addresses[index] },
    }));
    const role = { ms: LONG, Network: { Type: "Full" } };
    const roles = { worker: { ...role, Count }, master: role };
    const id = await submitted(fleet, { roles, Gang: { Framework: "xgboost", ...Gang }, ...job });
    const envs = fleet.running().map(({ env }) => env);
    expect(envs, fleet.job(id).message).toHaveLength(Count + 1);
    expect(new Set(envs[0].DUNLIN_PEERS.split(",")).size).toBe(Count + 1);
    return envs.filter(({ DUNLIN_ROLE }) => DUNLIN_ROLE === "worker");
  }

  test.for([
    ["two nodes", [A, B], {}],
    ["nodes that share an address", [A, A, A, B], {}],
    ["a gang that may start with fewer", [A, A, A, B], { MinAvailable: 2 }],
  ])("get a host each and one port, with %s", async ([, addresses, Gang]) => {
    for (const env of await workersOn(addresses, 2, { Gang })) {
      const hosts = env.WORKER_ADDRS.split(",");
      expect(hosts.toSorted()).toEqual([A, B]);
      expect(hosts.map((host) => `${host}:${env.WORKER_PORT}`).join()).toBe(
        env.DUNLIN_PEERS_worker,
      );
    }
  });

  test.for([
    ["there are too few hosts", [A, B], {}],
    ["the job packs", [A, B, "10.0.0.3"], { Placement: "pack" }],
  ])("share a host on different ports if %s", async ([, addresses, job]) => {
    const envs = await workersOn(addresses, 3, job);
    expect(new Set(envs.map(({ DUNLIN_HOST }) => DUNLIN_HOST)).size).toBe(2);
    for (const env of envs) {
      expect(env).not.toHaveProperty("WORKER_ADDRS");
      expect(env.DUNLIN_PEERS_worker.split(",")).toContain(`${env.DUNLIN_HOST}:${env.WORKER_PORT}`);
    }
  });
});
