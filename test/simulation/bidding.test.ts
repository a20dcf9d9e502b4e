import { expect, test } from "vitest";
import { SimulatedFleet } from "./fleet.ts";

const [SECOND, HOUR] = [1000, 3_600_000];
const [KiB, MiB] = [2 ** 10, 2 ** 20];

const fleetOf = (count, traitsOf) => SimulatedFleet.start(1, count, {}, traitsOf);
const ranOn = (fleet) => fleet.starts.map(({ nodeId }) => nodeId);
const statesOf = (fleet, jobId) =>
  fleet.executions(jobId).map(({ nodeId, state }) => `${nodeId} ${state}`);

function wavesOf(fleet, jobId) {
  const ids = fleet.executions(jobId).map(({ evaluationId }) => evaluationId);
  return [...new Set(ids)].map((id) => ids.filter((each) => each === id).length);
}

async function decide(fleet, jobId, approves, isMeant = () => true) {
  const deciding = fleet.orchestrator.jobs.decideBids(jobId, isMeant, {
    approves,
    reason: "because",
  });
  await fleet.time.advance(0);
  return deciding;
}

test("the one node in a thousand that has a path, or has the data cached, is found in bounded waves", async () => {
  const fleet = await fleetOf(1000, (index) => ({
    lacksPath: index !== 999,
    missingBytes: () => (index === 998 ? 0 : 100 * MiB),
  }));
  for (const [job, holder] of [
    [{ bids: true }, "n999"],
    [{ fetches: true }, "n998"],
  ]) {
    const wavesToFind = async () => {
      const jobId = await fleet.submit(job);
      await fleet.time.advance(1.5 * SECOND);
      expect([fleet.job(jobId).state, ranOn(fleet).at(-1)]).toEqual(["Completed", holder]);
      return wavesOf(fleet, jobId);
    };
    const waves = await wavesToFind();
    expect(waves.slice(0, 5)).toEqual([3, 6, 18, 54, 128]);
    expect(Math.max(...waves)).toBeLessThanOrEqual(1000 / 4);
    // The next job asks the node that had the data in its first wave.
    expect(await wavesToFind()).toEqual([4]);
  }
});

test("the fewest bytes win, though a worse bid comes first, and not knowing comes last", async () => {
  const missing = [undefined, 9 * MiB, 8 * MiB, 9 * MiB, 2 * MiB, 7 * MiB];
  const fleet = await fleetOf(6, (index) => ({
    missingBytes: () => missing[index],
    surveyMs: index === 4 ? 5000 : 0,
  }));
  await fleet.submit({ fetches: true });
  await fleet.time.advance(20 * SECOND);
  expect(ranOn(fleet)).toEqual(["n4"]);
});

test("a small download is not worth asking the whole fleet about", async () => {
  const fleet = await fleetOf(100, () => ({ missingBytes: () => 10 * KiB }));
  const jobId = await fleet.submit({ fetches: true });
  await fleet.time.advance(2 * SECOND);
  expect([ranOn(fleet), fleet.executions(jobId).length]).toEqual([["n0"], 32]);
});

test("each partition goes to the node that has its share, and with no such node they spread", async () => {
  const fleet = await fleetOf(6, (index) => ({
    missingBytes: (share) => (share === 5 - index ? 0 : MiB),
  }));
  await fleet.submit({ fetches: true, Count: 3, CPU: 0.1 });
  await fleet.time.advance(2 * SECOND);
  expect(fleet.starts.map(({ partition, nodeId }) => `${partition} ${nodeId}`).sort()).toEqual([
    "0 n5",
    "1 n4",
    "2 n3",
  ]);

  for (const node of fleet.nodes) node.missingBytes = () => MiB;
  await fleet.submit({ fetches: true, Count: 6, CPU: 0.1 });
  await fleet.time.advance(2 * SECOND);
  expect(new Set(ranOn(fleet).slice(3)).size).toBe(6);
});

test("a held bid outlasts restarts of both sides and days of waiting, and an approval reaches a node that is away", async () => {
  const fleet = await fleetOf(1, () => ({ holdBids: "all" }));
  const [node] = fleet.nodes;
  const jobId = await fleet.submit();
  for (const machine of [node, fleet.hub]) {
    await fleet.time.advance(24 * HOUR);
    fleet.crash(machine);
    await fleet.time.advance(60 * SECOND);
    await fleet.boot(machine);
  }
  await fleet.time.advance(HOUR);
  expect(statesOf(fleet, jobId)).toEqual(["n0 BidHeld"]);
  expect(fleet.job(jobId).message).toBe(
    "Waiting for approval: n0 holds its bid: its owner wants to approve all jobs",
  );

  fleet.crash(node);
  await fleet.time.advance(SECOND);
  await decide(fleet, jobId, true);
  await fleet.time.advance(60 * SECOND);
  await fleet.boot(node);
  await fleet.time.advance(5 * SECOND);
  expect(statesOf(fleet, jobId)).toEqual(["n0 Completed"]);
  expect(node.disk.keys("execution/")).toEqual([]);
});

test("a rejection holds although the node has changed while the bid was held", async () => {
  const fleet = await fleetOf(1, () => ({ holdBids: "all" }));
  const jobId = await fleet.submit();
  fleet.nodes[0].labels = { changed: "yes" };
  await fleet.time.advance(HOUR);
  await decide(fleet, jobId, false);
  expect(fleet.job(jobId)).toMatchObject({
    state: "Failed",
    message: "No node can run this job: n0 had its bid rejected: because",
  });
});

test("few people are asked about one job, and a node that needs no approval goes first", async () => {
  const fleet = await fleetOf(8, (index) => ({ holdBids: "all", labels: { index: `${index}` } }));
  const held = await fleet.submit();
  await fleet.time.advance(HOUR);
  expect(statesOf(fleet, held)).toEqual(["n0 BidHeld", "n1 BidHeld", "n2 BidHeld"]);
  await decide(fleet, held, true);
  await fleet.time.advance(5 * SECOND);
  expect(ranOn(fleet)).toHaveLength(1);

  const mixed = await fleetOf(2, (index) => (index === 0 ? { holdBids: "all" } : {}));
  const jobId = await mixed.submit();
  await mixed.time.advance(5 * SECOND);
  expect(statesOf(mixed, jobId)).toEqual(["n0 BidRejected", "n1 Completed"]);
});

test("an ops job goes on without a node that is not approved within its QueueTimeout", async () => {
  const fleet = await fleetOf(2, () => ({ holdBids: "all" }));
  const jobId = await fleet.submit({ Type: "ops", Timeouts: { QueueTimeout: 600 } });
  await fleet.time.advance(599 * SECOND);
  await decide(fleet, jobId, true, ({ nodeId }) => nodeId === "n1");
  await fleet.time.advance(5 * SECOND);
  expect(fleet.job(jobId).message).toBe("1 of 2 nodes completed, 1 skipped");
  expect(fleet.executions(jobId).at(-1).message).toBe("n0 was not approved in time");
});

test("a daemon that was approved once needs no approval to start again", async () => {
  const fleet = await fleetOf(1, () => ({ holdBids: "all" }));
  const jobId = await fleet.submit({ Type: "daemon" });
  await fleet.time.advance(SECOND);
  await decide(fleet, jobId, true);
  await fleet.time.advance(10 * SECOND);
  expect(ranOn(fleet)).toEqual(["n0", "n0", "n0"]);
});

test("a held bid does not keep a node that was hot, or busy, from being asked", async () => {
  for (const trouble of ["hot", "busy"]) {
    const fleet = await fleetOf(2, (index) =>
      index === 0 ? { holdBids: "all" } : { labels: { free: "yes" } },
    );
    if (trouble === "hot") fleet.nodes[1].concerns = ["is too hot"];
    else
      await fleet.submit({
        CPU: 1,
        ms: 10 * SECOND,
        Constraints: [{ Key: "free", Operator: "exists" }],
      });
    const jobId = await fleet.submit();
    await fleet.time.advance(10 * SECOND);
    fleet.nodes[1].concerns = undefined;
    await fleet.time.advance(30 * SECOND);
    expect([fleet.job(jobId).state, ranOn(fleet).at(-1)], trouble).toEqual(["Completed", "n1"]);
  }
});

test("QueueTimeout counts once, however many nodes would hold a bid", async () => {
  const fleet = await fleetOf(12, () => ({ holdBids: "all" }));
  const jobId = await fleet.submit({ Timeouts: { QueueTimeout: 600 } });
  await fleet.time.advance(600 * SECOND);
  expect(fleet.job(jobId).failure.code).toBe("QueueTimeout");
});

test("a retry avoids the node that failed, though the failed attempt has filled its cache", async () => {
  const fleet = await fleetOf(2, (index) => ({
    missingBytes: () => index * MiB,
    isBroken: index === 0,
  }));
  const jobId = await fleet.submit({ fetches: true });
  await fleet.time.advance(10 * SECOND);
  expect([fleet.job(jobId).state, ranOn(fleet)]).toEqual(["Completed", ["n0", "n1"]]);
});

test("a service that crashes goes back to its data without asking the fleet", async () => {
  const fleet = await fleetOf(40, (index) => ({
    missingBytes: () => (index === 39 ? 0 : 100 * MiB),
  }));
  const jobId = await fleet.submit({ Type: "service", fetches: true, exitCode: 1 });
  await fleet.time.advance(10 * SECOND);
  expect(ranOn(fleet)).toEqual(["n39", "n39", "n39"]);
  expect(fleet.executions(jobId)).toHaveLength(42);
  expect([...fleet.orchestrator.writer.state.executionsOf(jobId)]).toHaveLength(3);
});

test("a job waits a moment for the node that has its data, if only another job's bid fills it", async () => {
  const fleet = await fleetOf(3, (index) => ({
    missingBytes: () => MiB,
    surveyMs: index === 2 ? 500 : 0,
  }));
  // It has the second job's data, and not the first's.
  const answers = [9 * MiB, 0];
  fleet.nodes[2].missingBytes = () => answers.shift();
  const ids = [
    await fleet.submit({ fetches: true, CPU: 1 }),
    await fleet.submit({ fetches: true, CPU: 1 }),
  ];
  await fleet.time.advance(5 * SECOND);
  expect(ids.map((id) => fleet.starts.find(({ jobId }) => jobId === id).nodeId)).toEqual([
    "n0",
    "n2",
  ]);
});
