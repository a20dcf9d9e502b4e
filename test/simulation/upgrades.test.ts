import { expect, test } from "vitest";
import { SimulatedFleet } from "./fleet.ts";

const PACE = { canary: 1, maxParallel: "10%", healthyAfterMs: 30_000, deadlineMs: 300_000 };
const BUNDLE = { manifest: "{}", signatures: [] };

/** Stands in for a device's files and launcher. `fateOf` says what becomes of a node's trial. */
async function fleetOf(seed, count, fateOf) {
  const tried = [];
  const upgraderFor = (node, clock) => {
    let order: { id: string; mayStart: boolean } | undefined;
    let turn: { id: string; stage: string } | undefined;
    const startIfAllowed = () => {
      if (turn?.stage !== "ready" || !order?.mayStart || node.verdict) return;
      tried.push(node.id);
      node.verdict = { id: order.id, stage: fateOf(node) };
      fleet.crash(node);
      if (node.verdict.stage !== "bricked") fleet.time.after(30_000, () => fleet.boot(node));
    };
    const upgrader = {
      progressOf: () => node.verdict ?? turn,
      follow(latest) {
        order = latest;
        if (!order || turn) return startIfAllowed();
        turn = { id: order.id, stage: "fetching" };
        clock.after(5000, () => {
          turn.stage = "ready";
          upgrader.onChange();
          startIfAllowed();
        });
      },
    };
    return upgrader;
  };
  const fleet = await SimulatedFleet.start(seed, count, {}, () => ({
    upgraderFor,
    info: { platform: "linux-arm64" },
  }));
  const change = { version: "2", bundles: { "linux-arm64": BUNDLE } };
  void fleet.orchestrator.upgrades.begin(
    change,
    PACE,
    fleet.orchestrator.writer.state.nodes(),
    "a test",
  );
  await fleet.time.advance(0);
  fleet.network.sent = undefined;
  const stored = (prefix) => fleet.hub.disk.keys(prefix).map((key) => fleet.hub.disk.read(key));
  return {
    fleet,
    tried,
    upgrade: () => stored("upgrade/")[0],
    targets: () => stored("upgrade-target/"),
  };
}

test.for([
  [1, 400],
  [2, 20],
  [3, 20],
  [4, 20],
])(
  "with seed %i, each of %i simulated agents is upgraded once, through lost messages, refused commits and restarts",
  async ([seed, count]) => {
    const { fleet, tried, upgrade, targets } = await fleetOf(seed, count, () => "done");
    const chance = () => fleet.random.fraction();
    fleet.network.delaysMs = () => (chance() < 0.05 ? [] : [1 + chance() * 200]);
    const refusalRate = 2 / count;
    fleet.hub.disk.refusal = () =>
      chance() < refusalRate ? (chance() < 0.5 ? "before" : "after") : undefined;
    let tryingAtOnce = 0;
    for (let minute = 1; upgrade().state === "Running" && minute < 240; minute++) {
      await fleet.time.advance(60_000);
      tryingAtOnce = Math.max(
        tryingAtOnce,
        targets().filter(({ state }) => state === "Trying").length,
      );
      if (minute === 5) await fleet.reboot(fleet.hub);
    }
    expect(upgrade().state).toBe("Completed");
    expect(tried.toSorted()).toEqual(fleet.nodes.map(({ id }) => id).sort());
    expect(tryingAtOnce).toBeLessThanOrEqual(count / 10);
  },
);

test("a version that leaves its canary dead touches no other node, also after a restart of the orchestrator", async () => {
  const { fleet, tried, upgrade } = await fleetOf(1, 20, () => "bricked");
  await fleet.time.advance(60_000);
  await fleet.reboot(fleet.hub);
  await fleet.time.advance(3_600_000);
  expect(tried).toEqual(["n0"]);
  expect(upgrade()).toMatchObject({
    state: "Paused",
    pausedBecause: expect.stringContaining("n0 has not come back"),
  });
});
