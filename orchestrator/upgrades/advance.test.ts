import { expect, test } from "vitest";
import { advance } from "./advance.ts";

/** Nodes are named by their platform's letter and a number. */
function fleetOf(names, pace = {}) {
  const nodes = new Map(
    names.map((name) => [name, { version: "1", platform: name[0], isBusy: false }]),
  );
  const campaign = {
    upgrade: {
      change: { version: "2", bundles: { a: {}, b: {} } },
      state: "Running",
      canary: 1,
      maxParallel: "10%",
      healthyAfterMs: 1000,
      deadlineMs: 9000,
      ...pace,
    },
    targets: new Map(names.map((name) => [name, { keyId: name, name, state: "Waiting" }])),
  };
  const fleet = {
    campaign,
    nodes,
    in: (state) =>
      [...campaign.targets.values()]
        .filter((target) => target.state === state)
        .map(({ name }) => name),
    step(stages = {}) {
      const { upgrade, changed } = advance(
        campaign,
        (name) =>
          nodes.get(name) && {
            ...nodes.get(name),
            progress: stages[name] && { stage: stages[name] },
          },
      );
      campaign.upgrade = upgrade;
      for (const target of changed) campaign.targets.set(target.keyId, target);
      return fleet;
    },
    all: (state, stage) =>
      fleet.step(Object.fromEntries(fleet.in(state).map((name) => [name, stage]))),
  };
  return fleet.step();
}

test("400 nodes go as a canary of each platform and then in waves of 40, and those offline come last", () => {
  const fleet = fleetOf(
    Array.from({ length: 400 }, (_, index) => `${index < 390 ? "a" : "b"}${index}`),
  );
  for (const name of ["a1", "a2", "a3"]) fleet.nodes.get(name).offlineMs = 1;
  expect(fleet.in("Fetching")).toEqual(["a0", "b390"]);
  const sizes = [];
  while (fleet.in("Fetching").length > 0) {
    sizes.push(fleet.all("Fetching", "ready").in("Trying").length);
    fleet.all("Trying", "done");
  }
  expect(sizes).toEqual([2, ...Array(9).fill(40), 35]);
  expect(fleet.campaign.upgrade.state).toBe("Running");
  for (const node of fleet.nodes.values()) node.offlineMs = undefined;
  expect(fleet.step().all("Fetching", "done").campaign.upgrade.state).toBe("Completed");
});

test("a failure pauses the upgrade, and keeps a node that is ready from starting", () => {
  const fleet = fleetOf(["a0", "b0", "a1"])
    .step({ a0: "ready" })
    .step({ a0: "failed", b0: "ready" });
  expect(fleet.campaign.upgrade).toMatchObject({ state: "Paused", pausedBecause: "a0 has failed" });
  expect([fleet.in("Fetching"), fleet.in("Waiting")]).toEqual([["b0"], ["a1"]]);
  fleet.campaign.upgrade.state = "Running";
  fleet.step({ b0: "ready" }).step({ b0: "done" }).step({ a1: "done" });
  expect(fleet.campaign.upgrade.state).toBe("Failed");
});

test("a canary that goes silent before its trial is replaced, and one that does so during it pauses the upgrade", () => {
  const fleet = fleetOf(["a0", "a1", "a2"]);
  fleet.nodes.get("a0").offlineMs = 0;
  expect(fleet.step().in("Fetching")).toEqual(["a1"]);
  fleet.step({ a1: "ready" }).nodes.get("a1").offlineMs = 139_999;
  expect(fleet.step().in("Trying")).toEqual(["a1"]);
  fleet.nodes.get("a1").offlineMs = 140_000;
  expect(fleet.step().campaign.upgrade.pausedBecause).toBe(
    "a1 has not come back within 2m20s of its trial",
  );
  expect(fleet.in("Fetching")).toEqual([]);
  fleet.nodes.get("a1").offlineMs = undefined;
  expect(fleet.step({ a1: "done" }).in("Done")).toEqual(["a1"]);
});

test("a node that refuses, has left or has no bundle is no canary", () => {
  const fleet = fleetOf(["a0", "a1", "a2", "a3", "c0"], { maxParallel: "5" });
  fleet.nodes.delete("a1");
  expect(fleet.step({ a0: "refused" }).in("Skipped")).toEqual(["a0", "a1", "c0"]);
  expect(fleet.in("Fetching")).toEqual(["a2"]);
});

test("an abort skips the nodes that have not begun, and still records the others' progress", () => {
  const fleet = fleetOf(["a0", "b0", "a1"]).step({ a0: "ready" });
  fleet.campaign.upgrade.state = "Aborted";
  expect(fleet.step({ b0: "ready" }).in("Skipped")).toEqual(["b0", "a1"]);
  expect(fleet.step({ a0: "done" }).in("Done")).toEqual(["a0"]);
  expect(fleet.campaign.upgrade.state).toBe("Aborted");
});
