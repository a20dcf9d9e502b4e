import { groupBy } from "../../core/base/group-by.ts";
import { explainRollout } from "../../orchestrator/scheduler/queries/explain.ts";
import { SimulatedFleet } from "./fleet.ts";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const GOOD = { Name: "app", Type: "daemon", CPU: 0.6, ms: 1e12 };
export const NEWER = { ...GOOD, ms: 2e12 };
export const SERVICE = { ...GOOD, Type: "service" };
export const CRASHING = { ...GOOD, ms: 5 * SECOND, exitCode: 1 };

/** Starts a fleet that runs one service or daemon, with the means to watch and steer it. */
export async function fleetRunning(nodeCount, job = GOOD, traitsOf) {
  const fleet = await SimulatedFleet.start(1, nodeCount, {}, traitsOf);
  const id = await fleet.submit(job);
  await fleet.time.advance(SECOND);
  const act = async (work) => {
    const done = work(fleet.orchestrator);
    await fleet.time.advance(SECOND);
    await done;
  };
  return {
    fleet,
    id,
    pass: (ms) => fleet.time.advance(ms),
    /** How many copies of each version really run. */
    versions: () =>
      Object.fromEntries(
        [...groupBy(fleet.running(id), ({ version }) => version)].map(([version, copies]) => [
          version,
          copies.length,
        ]),
      ),
    nodesThatRan: (version) => [
      ...new Set(
        fleet.starts.filter((start) => start.version === version).map(({ nodeId }) => nodeId),
      ),
    ],
    progress: () =>
      explainRollout(fleet.orchestrator.writer.state, id, fleet.orchestrator.now()).map(
        ({ state, reason }) => `${state} ${reason}`.trim(),
      ),
    cutOffEachThatStarts: (version) => {
      fleet.onStart = (start) =>
        start.version === version &&
        fleet.cutOff(fleet.nodes.find(({ id }) => id === start.nodeId));
    },
    drain: (name) =>
      act(({ nodeRegistry }) =>
        nodeRegistry.updateOverrides(name, "Drained", "a test", (_, nowMs) => ({
          isCordoned: true,
          drainBySteadyMs: nowMs + 60 * MINUTE,
        })),
      ),
    controlRollout: (action, toAll = false) =>
      act(({ jobs }) => jobs.controlRollout(id, action, toAll)),
    arrange: (name, change) =>
      act(({ nodeRegistry }) => nodeRegistry.updateOverrides(name, "Changed", "a test", change)),
  };
}
