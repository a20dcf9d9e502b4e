import assert from "node:assert/strict";
// The agent loads these on first use, which would take real time.
import "../../agent/streams/streams.ts";
import "../../agent/triggers/cron-trigger.ts";
import { SimulatedFleet } from "./fleet.ts";
import { SimulatedSite } from "./site.ts";
import { Disk } from "./world.ts";

const SECOND = 1000;
const STEPS = 40;
const CALM_MINUTES_MAX = 60;

/** A node with a site broker, and a daemon on it that sends on each reading. */
export async function relayFleet(seed, { Trigger, ...job } = {}) {
  const site = new SimulatedSite();
  const traits = { site, queueDisk: new Disk(), info: { publishers: ["local", "mqtt"] } };
  const fleet = await SimulatedFleet.start(seed, 1, {}, () => traits);
  fleet.network.sent = undefined;
  const [node] = fleet.nodes;
  const submit = (version) =>
    fleet.submit({
      Name: "relay",
      Type: "daemon",
      CPU: 0.1,
      ms: 2,
      Trigger: { MQTT: { Topic: "sensors/#" }, ...Trigger },
      Publisher: { Type: "mqtt", Params: { Topic: "out" } },
      ...job,
      ...version,
    });
  const id = await submit();
  await fleet.time.advance(100);
  // Even a module that is loaded may take real time to import, and no reading counts before the subscription.
  while (node.queueDisk.commits === 0) await fleet.time.advance(0);
  await fleet.time.advance(2 * SECOND);
  let published = 0;
  return {
    ...{ fleet, node, site, id, submit },
    tally: () => fleet.orchestrator.writer.state.presence(node.id).vitals?.tallies?.[id],
    published: () => published,
    /** Readings are numbered from 0. */
    async publish(count, gapMs = 0) {
      for (let n = 0; n < count && site.isUp; n++) {
        site.publish(`sensors/${published % 3}`, String(published++));
        if (gapMs > 0) await fleet.time.advance(gapMs);
      }
    },
  };
}

/**
 * Sends numbered readings through power cuts, restarts, good and bad versions, broker restarts,
 * bursts, a full queue and a disk that refuses writes. `prepare` sees the fleet first.
 * @throws if a reading is lost or a counter goes backwards.
 */
export async function runStreamStorm(seed, prepare = () => {}) {
  const Trigger = {
    Concurrency: [1, 1, 3][seed % 3],
    ...(seed % 4 === 0 && { QueueSize: "64KiB" }),
  };
  const relay = await relayFleet(seed, { Trigger });
  const { fleet, node, site, id, publish, tally } = relay;
  const { random, time } = fleet;
  prepare(relay);
  site.window = random.pick([1, 20, 65_535]);
  for (const disk of [node.disk, node.queueDisk]) disk.latencyMs = () => random.between(1, 40);
  node.queueDisk.refusal = () =>
    random.chance(0.03) ? random.pick(["before", "after"]) : undefined;

  let [highest, edition, hasFailures] = [{ runs: 0, failed: 0, dropped: 0 }, 0, false];
  function checkCounters() {
    const now = tally();
    for (const counter of now ? ["runs", "failed", "dropped"] : [])
      assert(now[counter] >= highest[counter], `${counter} went backwards`);
    highest = now ?? highest;
  }
  const moves = {
    trickle: () => publish(30, random.between(1, 100)),
    burst: () => publish(Math.floor(random.between(1, seed % 4 === 0 ? 1500 : 150))),
    powerCut: () => fleet.reboot(node),
    async restart() {
      let isClosed = false;
      void node.process.close().then(() => (isClosed = true));
      while (!isClosed) await time.advance(100);
      await publish(5);
      await fleet.reboot(node);
    },
    async restartBroker() {
      site.stop();
      await time.advance(random.between(1, 5 * SECOND));
      site.isUp = true;
    },
    goodVersion: () => relay.submit({ Env: { EDITION: String(++edition) } }),
    badVersion() {
      hasFailures = true;
      return relay.submit(random.pick([{ exitCode: 1 }, { ms: 1e12 }]));
    },
    cutOff: () => fleet.cutOff(node),
    mend: () => fleet.mend(node),
  };
  const usual = ["trickle", "trickle", "burst", "burst", "powerCut", "mend"];
  for (let step = 0; step < STEPS; step++) {
    await moves[random.pick([...usual, ...Object.keys(moves)])]();
    await time.advance(random.pick([0, 3, 50, 1200, 15 * SECOND]));
    checkCounters();
  }

  node.queueDisk.refusal = () => undefined;
  fleet.mend(node);
  // A bad version that is still there is taken back, as its owner would.
  const arrived = () => new Set(site.received).size;
  for (let minute = 0; arrived() < relay.published(); minute++) {
    assert(minute < CALM_MINUTES_MAX, `${relay.published() - arrived()} readings never arrived`);
    await time.advance(60 * SECOND);
    if (minute % 10 === 9) await relay.submit({ Env: { EDITION: String(++edition) } });
    const replay = { type: "failed-query", jobId: id, action: "replay" };
    if (minute >= 10) void fleet.orchestrator.nodeQueries.request(node.id, replay);
    checkCounters();
  }
  assert.equal(highest.dropped, 0);
  if (Trigger.Concurrency === 1 && !hasFailures)
    assert.deepEqual(
      [...new Set(site.received)].map(Number),
      Array.from({ length: relay.published() }, (_, n) => n),
    );

  await time.advance(5 * 60 * SECOND);
  void fleet.orchestrator.jobs.stop(id, "Stopped");
  await time.advance(3 * 60 * SECOND);
  assert.deepEqual([...site.sessions.keys()], []);
  return relay;
}
