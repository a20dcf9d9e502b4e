import { expect, test } from "vitest";
import { STOPPED_KEPT_MS } from "../../agent/streams/streams.ts";
import { triggerStatsOf } from "../../orchestrator/api/views/trigger-stats.ts";
import { relayFleet } from "./relay.ts";
import { runStreamStorm } from "./stream-storm.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const upTo = (count, from = 0) => Array.from({ length: count - from }, (_, n) => String(from + n));

// To replay one: npm run simulate -- --streams --seed N
test.for(upTo(16).map(Number))("seed %i loses no reading", async (seed) => {
  const { published } = await runStreamStorm(seed);
  expect(published()).toBeGreaterThan(100);
});

test("the storm notices a queue that is not synced", async () => {
  const neverSync = ({ node }) => Object.assign(node.queueDisk, { sync() {} });
  const storms = async () => {
    for (let seed = 1; seed < 10; seed++) await runStreamStorm(seed, neverSync);
  };
  await expect(storms()).rejects.toThrow("never arrived");
});

test("messages that are handled at once are not written, and an idle trigger writes nothing", async () => {
  const { fleet, node, site, publish } = await relayFleet(1);
  const commits = () => [node.disk.commits, node.queueDisk.commits];
  await fleet.time.advance(MINUTE);
  const [, before] = commits();
  await publish(200, 130);
  await fleet.time.advance(MINUTE);
  expect(site.received).toEqual(upTo(200));
  expect(node.queueDisk.commits - before).toBeLessThan(5);
  const idle = commits();
  await fleet.time.advance(60 * MINUTE);
  expect(commits()).toEqual(idle);
});

test.for([20, 65_535])(
  "messages that wait share their syncs, with a broker that sends %i unanswered",
  async (window) => {
    const { fleet, node, site, publish } = await relayFleet(1, { ms: MINUTE });
    site.window = window;
    let acknowledged = 0;
    site.onAcknowledged = () => acknowledged++;
    const before = node.queueDisk.commits;
    await publish(1000, 10);
    await fleet.time.advance(1200);
    expect(acknowledged).toBe(1000);
    expect(node.queueDisk.commits - before).toBeLessThan(window === 20 ? 60 : 15);
  },
);

test("nothing is acknowledged while the disk refuses it", async () => {
  const { fleet, node, site, publish } = await relayFleet(1, { ms: 10 * MINUTE });
  const acknowledged = [];
  site.onAcknowledged = (payload) => acknowledged.push(payload);
  node.queueDisk.refusal = () => "before";
  await publish(5);
  await fleet.time.advance(MINUTE);
  expect(acknowledged).toEqual([]);
  node.queueDisk.refusal = () => undefined;
  await fleet.time.advance(MINUTE);
  expect(acknowledged).toEqual(upTo(5));
});

test("nor is it when the agent shuts down on such a disk", async () => {
  const { fleet, node, site, publish } = await relayFleet(1, { ms: 10 * MINUTE });
  const acknowledged = [];
  site.onAcknowledged = (payload) => acknowledged.push(payload);
  node.queueDisk.refusal = () => "before";
  await publish(5);
  await fleet.time.advance(MINUTE);
  void node.process.close();
  await fleet.time.advance(MINUTE);
  expect(acknowledged).toEqual([]);
});

test("a full queue stops taking input, says so, and drops nothing", async () => {
  const Trigger = { QueueSize: "16KiB" };
  const { fleet, site, publish, tally } = await relayFleet(1, { ms: 100, Trigger });
  await publish(1000);
  await fleet.time.advance(20 * SECOND);
  expect(tally().waitsBecause).toMatch(/^its queue of 16 ?KiB is full/);
  expect(tally().queue.bytes).toBeLessThan(16 * 1024);
  await fleet.time.advance(3 * MINUTE);
  expect(site.received).toEqual(upTo(1000));
  expect(tally()).toMatchObject({ runs: 1000, dropped: 0, queue: { waiting: 0, bytes: 0 } });
  expect(tally().waitsBecause).toBeUndefined();
});

test("with drop-oldest the newest are kept, and every drop is counted, through a power cut too", async () => {
  const Trigger = { QueueSize: "16KiB", Overflow: "drop-oldest" };
  const { fleet, node, site, publish, tally } = await relayFleet(1, { ms: 10 * SECOND, Trigger });
  await publish(1000);
  await fleet.time.advance(3 * SECOND);
  await fleet.reboot(node);
  await fleet.time.advance(90 * MINUTE);
  const { dropped } = tally();
  expect(dropped).toBeGreaterThan(600);
  expect(site.received).toEqual(["0", ...upTo(1000, dropped + 1)]);
});

test("a disk that runs low stops the input before it is full", async () => {
  const { fleet, node, site, tally } = await relayFleet(1, { ms: 60 * MINUTE });
  node.spareBytes = 0;
  for (let n = 0; n < 100; n++) {
    site.publish("sensors/camera", "x".repeat(100_000));
    await fleet.time.advance(500);
  }
  expect(tally().waitsBecause).toContain("disk is nearly full");
  expect(tally().queue.bytes).toBeLessThan(1.2 * 2 ** 20);
  node.spareBytes = 2 ** 30;
  await fleet.time.advance(MINUTE);
  expect(tally()).toMatchObject({ dropped: 0, queue: { waiting: 100 } });
});

test("failed messages that fill the budget stop the input, and none is dropped", async () => {
  const Trigger = { QueueSize: "16KiB" };
  const { fleet, node, id, site, publish, submit, tally } = await relayFleet(1, {
    exitCode: 1,
    Trigger,
  });
  await publish(500, 10);
  await fleet.time.advance(MINUTE);
  const { failed, dropped, queue, waitsBecause } = tally();
  expect([dropped, queue.failed]).toEqual([0, failed]);
  expect(failed).toBeLessThan(500);
  expect(queue.bytes).toBeLessThan(1.25 * 16 * 1024);
  expect(waitsBecause).toMatch(/^its queue of 16 ?KiB is full of failed messages/);
  await submit({ exitCode: 0 });
  await fleet.time.advance(MINUTE);
  const replay = { type: "failed-query", jobId: id, action: "replay" };
  void fleet.orchestrator.nodeQueries.request(node.id, replay);
  await fleet.time.advance(5 * MINUTE);
  expect(site.received.toSorted((a, b) => a - b)).toEqual(upTo(500));
  expect(tally().waitsBecause).toBeUndefined();
});

test("with drop-oldest, failed messages keep to a fifth of the budget, and the rest are counted", async () => {
  const Trigger = { QueueSize: "64KiB", Overflow: "drop-oldest" };
  const { fleet, publish, tally } = await relayFleet(1, { exitCode: 1, Trigger });
  await publish(500, 10);
  await fleet.time.advance(MINUTE);
  const { failed, dropped, queue } = tally();
  expect([failed, dropped + queue.failed]).toEqual([500, 500]);
  expect(queue.failed).toBeGreaterThan(100);
  expect(queue.bytes).toBeLessThanOrEqual((64 * 1024) / 5);
});

test.for([
  ["fails", { exitCode: 1 }],
  ["hangs", { ms: 1e12 }],
])("a version that %s is taken back, and the old one gets its messages", async ([, bad]) => {
  const { fleet, site, id, submit, publish, tally } = await relayFleet(1);
  await submit(bad);
  await publish(200, SECOND);
  await fleet.time.advance(5 * MINUTE);
  expect(fleet.job(id).revert).toMatchObject({ from: 2, to: 1 });
  expect(site.received.toSorted((a, b) => a - b)).toEqual(upTo(200));
  expect(tally().queue).toMatchObject({ waiting: 0, failed: 0 });
});

test("a version whose output waits for the broker is not taken for hung", async () => {
  const { fleet, site, id, submit, publish } = await relayFleet(1);
  await submit({ ms: 100, Timeouts: { ExecutionTimeout: 2 } });
  await fleet.time.advance(SECOND);
  await publish(1, 50);
  site.stop();
  await fleet.time.advance(MINUTE);
  site.isUp = true;
  await fleet.time.advance(MINUTE);
  expect([fleet.job(id).version, site.received[0]]).toEqual([2, "0"]);
});

test("a node without a link goes back past a version that it never proved", async () => {
  const { fleet, node, site, submit, publish } = await relayFleet(1);
  for (const bad of [{ exitCode: 1 }, { exitCode: 2 }]) {
    await submit(bad);
    await fleet.time.advance(SECOND);
  }
  fleet.cutOff(node);
  await publish(10);
  await fleet.time.advance(MINUTE);
  expect(site.received.toSorted()).toEqual(upTo(10));
});

test("the version that an abort brings back may take over a minute for a run", async () => {
  const { fleet, site, id, submit, publish } = await relayFleet(1, { ms: 65 * SECOND });
  await submit({ ms: 1 });
  await fleet.time.advance(SECOND);
  void fleet.orchestrator.jobs.controlRollout(id, "abort", false);
  await fleet.time.advance(SECOND);
  await publish(1);
  await fleet.time.advance(66 * SECOND);
  expect(site.received).toEqual(["0"]);
});

test("a revert by hand replays what the bad version failed on, and nothing older", async () => {
  const { fleet, node, site, id, submit, publish, tally } = await relayFleet(1);
  node.failsWith = "Trap";
  await publish(2);
  await fleet.time.advance(SECOND);
  node.failsWith = undefined;
  const first = fleet.job(id);
  await submit({ Env: { EDITION: "2" } });
  await publish(30, 60 * SECOND);
  expect(fleet.job(id).rollout).toBeUndefined();
  node.failsWith = "Trap";
  await publish(3);
  await fleet.time.advance(MINUTE);
  node.failsWith = undefined;
  expect(tally().queue.failed).toBe(5);
  void fleet.orchestrator.jobs.revert(first);
  await fleet.time.advance(MINUTE);
  expect(site.received).toEqual(upTo(35, 2));
  expect(tally().queue.failed).toBe(2);
});

test("a stopped job leaves no session, and its messages wait a week for it to come back", async () => {
  const { fleet, node, site, id, submit, publish } = await relayFleet(1, { ms: 10 * MINUTE });
  const stop = async () => {
    void fleet.orchestrator.jobs.stop(id, "Stopped");
    await fleet.time.advance(MINUTE);
    expect(site.sessions.size).toBe(0);
  };
  await publish(10);
  await fleet.time.advance(2 * SECOND);
  await stop();
  await fleet.reboot(node);
  await submit({ ms: 1 });
  await fleet.time.advance(MINUTE);
  expect(site.received).toEqual(upTo(10));
  await stop();
  expect(node.queueDisk.keys("").sort()).toEqual(["format", "incarnation"]);

  await submit();
  await fleet.time.advance(2 * SECOND);
  await publish(10);
  await fleet.time.advance(2 * SECOND);
  await stop();
  expect(node.queueDisk.keys("messages/")).not.toEqual([]);
  fleet.hub.life.wallOffsetMs += STOPPED_KEPT_MS;
  await fleet.reboot(node);
  await fleet.time.advance(MINUTE);
  expect(node.queueDisk.keys("").sort()).toEqual(["format", "incarnation"]);
});

test("a job that is stopped with a full queue first takes what the broker holds for it", async () => {
  const Trigger = { QueueSize: "16KiB" };
  const { fleet, site, id, submit, publish } = await relayFleet(1, { ms: 10 * MINUTE, Trigger });
  await publish(2000);
  await fleet.time.advance(20 * SECOND);
  void fleet.orchestrator.jobs.stop(id, "Stopped");
  await fleet.time.advance(5 * MINUTE);
  expect(site.sessions.size).toBe(0);
  await submit({ ms: 1 });
  await fleet.time.advance(MINUTE);
  expect(site.received).toEqual(upTo(2000));
});

test("failed messages do not fill a disk that is low, and discarding them lets the input go on", async () => {
  const { fleet, node, site, id, tally } = await relayFleet(1, { exitCode: 1 });
  node.spareBytes = 0;
  for (let n = 0; n < 60; n++) {
    site.publish("sensors/camera", "x".repeat(100_000));
    await fleet.time.advance(500);
  }
  expect(tally().waitsBecause).toContain("disk is nearly full");
  const { failed, queue } = tally();
  expect(queue.bytes).toBeLessThan(1.5 * 2 ** 20);
  const discard = { type: "failed-query", jobId: id, action: "discard" };
  void fleet.orchestrator.nodeQueries.request(node.id, discard);
  await fleet.time.advance(MINUTE);
  expect(tally().failed).toBeGreaterThan(failed);
  expect(tally().dropped).toBe(0);
});

test("a cron trigger's output outlasts the broker's absence and a power cut", async () => {
  const Trigger = { MQTT: undefined, Cron: "* * * * *" };
  const { fleet, node, site } = await relayFleet(1, { Trigger });
  site.stop();
  await fleet.time.advance(100 * MINUTE);
  await fleet.reboot(node);
  site.isUp = true;
  await fleet.time.advance(10 * SECOND);
  expect(site.received).toHaveLength(100);
  expect(site.received).toEqual(site.received.toSorted());
});

test("the counts of a node that is away outlast a restart of the orchestrator", async () => {
  const { fleet, node, id, publish } = await relayFleet(1);
  await publish(5);
  await fleet.time.advance(MINUTE);
  fleet.crash(node);
  await fleet.time.advance(SECOND);
  await fleet.reboot(fleet.hub);
  const { writer, disconnections } = fleet.orchestrator;
  expect(triggerStatsOf(writer.state, fleet.job(id), 0, disconnections).get(node.id).runs).toBe(5);
});

test("a broker that has forgotten the session is reported", async () => {
  const { fleet, site, tally } = await relayFleet(1);
  for (const forgets of [false, true]) {
    site.stop();
    if (forgets) site.sessions.clear();
    site.isUp = true;
    await fleet.time.advance(MINUTE);
    expect(tally().lastSessionLossAtMs !== undefined).toBe(forgets);
  }
});
