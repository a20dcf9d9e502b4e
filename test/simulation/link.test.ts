import { expect, test } from "vitest";
import { SimulatedFleet } from "./fleet.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;

const presenceOf = (fleet, { id }) => fleet.orchestrator.writer.state.presence(id);
const gapsBetween = (times) => times.slice(1).map((atMs, index) => atMs - times[index]);

test.for(["isCutOff", "isRefused"])(
  "a node that %s dials for ever, with a capped and jittered backoff",
  async (trouble) => {
    const fleet = await SimulatedFleet.start(1, 2);
    for (const { life } of fleet.nodes) {
      Object.assign(life, { [trouble]: true, dialsAtMs: [] });
      fleet.network.sever(life);
    }
    await fleet.time.advance(1440 * MINUTE);
    const [gaps, otherGaps] = fleet.nodes.map(({ life }) => gapsBetween(life.dialsAtMs));
    expect(gaps[0]).toBeLessThan(2 * SECOND);
    const capped = gaps.slice(10);
    expect(Math.min(...capped)).toBeGreaterThanOrEqual(30 * SECOND);
    expect(Math.max(...capped)).toBeLessThanOrEqual(MINUTE + 1);
    expect(Math.max(...capped) - Math.min(...capped)).toBeGreaterThan(20 * SECOND);
    expect(gaps.slice(0, 10)).not.toEqual(otherGaps.slice(0, 10));

    for (const { life } of fleet.nodes) life[trouble] = false;
    await fleet.time.advance(MINUTE + SECOND);
    expect(fleet.nodes.map((node) => presenceOf(fleet, node).connected)).toEqual([true, true]);
  },
);

test("the backoff grows while a link flaps, and starts over only after a stable connection", async () => {
  const fleet = await SimulatedFleet.start(1, 1);
  const { time, network, nodes } = fleet;
  const [{ life, process: agent }] = nodes;
  const waitAfterUp = async (upMs) => {
    await time.advance(upMs);
    const cutAtMs = time.nowMs;
    network.sever(life);
    do await time.advance(100);
    while (!agent.isLinked());
    return life.dialsAtMs.at(-1) - cutAtMs;
  };
  for (let flaps = 0; flaps < 10; flaps++) await waitAfterUp(SECOND);
  expect(await waitAfterUp(29 * SECOND)).toBeGreaterThanOrEqual(30 * SECOND);
  expect(await waitAfterUp(31 * SECOND)).toBeLessThan(SECOND);
});

test("one node's backlog delays nobody's heartbeats, however slowly it is stored", async () => {
  const fleet = await SimulatedFleet.start(1, 2, {}, (index) => ({ labels: { n: `${index}` } }));
  const { time, network, hub, nodes } = fleet;
  const [behind] = nodes;
  const Constraints = [{ Key: "n", Operator: "=", Values: ["0"] }];
  const jobId = await fleet.submit({ Type: "daemon", ms: MINUTE, Constraints });
  await time.advance(SECOND);
  fleet.cutOff(behind);
  await time.advance(1000 * MINUTE);
  const backlog = () => behind.disk.keys("report/").length;
  expect(backlog()).toBeGreaterThan(2500);

  fleet.mend(behind);
  network.sent = [];
  // Only from then on, since a hello is not answered until it is stored.
  hub.disk.latencyMs = () => (behind.process.isLinked() ? 100 * SECOND : 0);
  while (!behind.process.isLinked()) await time.advance(SECOND);
  for (let minute = 0; minute < 10; minute++) {
    await time.advance(MINUTE);
    const silences = nodes.map(
      (node) => fleet.orchestrator.now().steadyMs - presenceOf(fleet, node).heardSteadyMs,
    );
    expect(Math.max(...silences)).toBeLessThanOrEqual(MINUTE);
  }
  expect(backlog()).toBeGreaterThan(0);
  const sizes = network.sent.map((message) => JSON.stringify(message).length);
  expect(Math.max(...sizes)).toBeLessThan(65 * 1024);

  hub.disk.latencyMs = () => 0;
  await time.advance(5 * MINUTE);
  await fleet.orchestrator.jobs.stop(jobId, "stop");
  await time.advance(MINUTE);
  expect(backlog()).toBe(0);
});
