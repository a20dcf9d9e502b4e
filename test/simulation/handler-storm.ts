import assert from "node:assert/strict";
import { HandlerReferee } from "./handler-referee.ts";
import { FAULTS, handlerEngineSpec } from "./handlers.ts";
import { faultsOf, relayFleet } from "./relay.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const STEPS = 40;
const CALM_MINUTES_MAX = 120;

/**
 * Sends readings to a handler with ticks, through the faults of the stream storm, messages that
 * make it throw, hang or crash, reverts and stops. `prepare` sees the fleet first.
 * @throws if a promise is broken.
 */
export async function runHandlerStorm(seed, prepare = () => {}) {
  const dropsOldest = seed % 8 === 4;
  const Trigger = {
    ...(seed % 3 > 0 && { Every: "7s" }),
    ...(seed % 4 === 0 && { QueueSize: "64KiB" }),
    ...(dropsOldest && { Overflow: "drop-oldest" }),
  };
  const Update = seed % 5 < 2 ? { HealthyAfter: "1s", MonitorFor: "10s" } : undefined;
  const job = { Trigger, Update, Engine: handlerEngineSpec(), Timeouts: { ExecutionTimeout: 2 } };
  const referee = new HandlerReferee();
  const relay = await relayFleet(seed, job, (world) => referee.watch(world));
  const { fleet, node, site, id, tally } = relay;
  const { random, time } = fleet;
  prepare(relay);

  let edition = 0;
  const submit = (behaviour) =>
    relay.submit({ Engine: handlerEngineSpec(behaviour), Env: { EDITION: String(++edition) } });
  const ask = async (request) => {
    let hasEnded = false;
    const reply = fleet.orchestrator.nodeQueries.request(node.id, { ...request, jobId: id });
    void reply.then(() => (hasEnded = true));
    while (!hasEnded) await time.advance(100);
    return reply;
  };
  const moves = {
    ...faultsOf(relay, seed % 4 === 0 ? 1500 : 150),
    faultyReading: () => site.isUp && site.publish("sensors/odd", `1 ${random.pick(FAULTS)}`),
    goodVersion: () => submit(),
    badVersion: () => submit({ fault: random.pick(FAULTS), every: random.pick([1, 10]) }),
    revert() {
      const earlier = fleet.hub.disk
        .keys(`job-version/${id}/`)
        .map((key) => fleet.hub.disk.read(key));
      if (earlier.length > 0)
        void fleet.orchestrator.jobs.revert(random.pick(earlier)).catch(() => {});
    },
    async stopAndStart() {
      void fleet.orchestrator.jobs.stop(id, "Stopped");
      await time.advance(random.pick([10, 5 * SECOND, 2 * MINUTE]));
      await submit();
    },
  };
  const usual = ["trickle", "trickle", "burst", "burst", "powerCut", "mend"];
  for (let step = 0; step < STEPS; step++) {
    await moves[random.pick([...usual, ...Object.keys(moves)])]();
    await time.advance(random.pick([0, 3, 50, 1200, 15 * SECOND]));
    referee.checkSoFar(tally());
  }

  node.queueDisk.refusal = () => undefined;
  fleet.mend(node);
  await time.advance(2 * MINUTE);
  // The last version has no ticks to outrun the checks, and gets the messages that others failed on.
  const goodVersion = () =>
    relay.submit({
      Trigger: { ...Trigger, MQTT: { Topic: "sensors/#" }, Every: undefined },
      Update: { AutoRevert: false },
    });
  async function settle() {
    const isIdle = () => {
      const { waiting, unsent } = tally()?.queue ?? {};
      return waiting + unsent === 0 && site.isIdle;
    };
    for (let minute = 0; minute === 0 || !isIdle(); minute++) {
      assert(minute < CALM_MINUTES_MAX, `Broke "the queue drains": ${JSON.stringify(tally())}`);
      await time.advance(MINUTE);
      referee.checkSoFar(tally());
      // A queue that is full of failed messages waits for its user.
      if (tally()?.waitsBecause?.includes("full of failed messages"))
        await ask({ type: "failed-query", action: "replay" });
    }
  }
  await goodVersion();
  await settle();
  await ask({ type: "failed-query", action: "replay" });
  await settle();

  const failed = [];
  for (let page = { hasMore: true, messages: [] }; page.hasMore; ) {
    page = await ask({ type: "failed-query", action: "list", after: page.messages.at(-1)?.id });
    failed.push(...page.messages.map(({ topic }) => topic));
  }
  await fleet.reboot(node);
  await time.advance(MINUTE);
  const request = { action: "show", readId: "end", offset: 0 };
  const { part } = await ask({ type: "state-query", request });
  referee.checkEnd({ state: JSON.parse(atob(part)), failed, stats: tally(), dropsOldest });
  return { ...relay, referee };
}
