import { loaders } from "../../agent/triggers/loaders.ts";
import { FIELD_FEATURES } from "../../core/model/field-features.ts";
import { HEALTH_REPORTS } from "../../core/model/rollout.ts";
import { SimulatedFleet } from "./fleet.ts";
import { SimulatedSite } from "./site.ts";
import { Disk } from "./world.ts";

const SECOND = 1000;

// The agent loads these on first use, which would take real time.
await Promise.all(Object.values(loaders).map((load) => load()));

/** A node with a site broker, and a daemon on it that sends on each reading. */
export async function relayFleet(seed, { Trigger, ...job } = {}, prepare = () => {}) {
  const site = new SimulatedSite();
  const features = [HEALTH_REPORTS, ...Object.values(FIELD_FEATURES)];
  const info = { engines: ["sleep", "javascript"], publishers: ["local", "mqtt"], features };
  const traits = { site, queueDisk: new Disk(), info };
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
  prepare({ fleet, site });
  const id = await submit();
  await fleet.time.advance(100);
  // No reading counts before the subscription.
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

/** Makes the relay's disks slow and unreliable, and returns the moves that every stream must outlast. */
export function faultsOf({ fleet, node, site, publish }, burstMax) {
  const { random, time } = fleet;
  site.window = random.pick([1, 20, 65_535]);
  for (const disk of [node.disk, node.queueDisk]) disk.latencyMs = () => random.between(1, 40);
  node.queueDisk.refusal = () =>
    random.chance(0.03) ? random.pick(["before", "after"]) : undefined;

  return {
    trickle: () => publish(30, random.between(1, 100)),
    burst: () => publish(Math.floor(random.between(1, burstMax))),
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
    cutOff: () => fleet.cutOff(node),
    mend: () => fleet.mend(node),
  };
}
