import assert from "node:assert/strict";
import { faultsOf, relayFleet } from "./relay.ts";

const SECOND = 1000;
const STEPS = 40;
const CALM_MINUTES_MAX = 60;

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
  const { fleet, node, site, id, tally } = relay;
  const { random, time } = fleet;
  prepare(relay);
  node.takesSeries = seed % 2 === 1;

  let [highest, edition, hasFailures] = [{ runs: 0, failed: 0, dropped: 0 }, 0, false];
  function checkCounters() {
    const now = tally();
    for (const counter of now ? ["runs", "failed", "dropped"] : [])
      assert(now[counter] >= highest[counter], `${counter} went backwards`);
    highest = now ?? highest;
  }
  const moves = {
    ...faultsOf(relay, seed % 4 === 0 ? 1500 : 150),
    goodVersion: () => relay.submit({ Env: { EDITION: String(++edition) } }),
    badVersion() {
      hasFailures = true;
      return relay.submit(random.pick([{ exitCode: 1 }, { ms: 1e12 }]));
    },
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
