import { afterEach, expect, test, vi } from "vitest";
import { Ledger } from "../../agent/bidding/ledger.ts";
import { LocalExecution } from "../../agent/executions/local-execution.ts";
import { Outbox } from "../../agent/link/outbox.ts";
import { Draft } from "../../orchestrator/scheduler/plan/draft.ts";
import { runStorm } from "./storm.ts";

const SEEDS_MAX = 200;

afterEach(() => vi.restoreAllMocks());

/** Replaces a method with one that is handed the real one. */
function patch(type, name, replacement) {
  const real = type.prototype[name];
  vi.spyOn(type.prototype, name).mockImplementation(function (...args) {
    return replacement.call(this, real.bind(this), ...args);
  });
}

const SABOTAGES = [
  {
    bug: "an orchestrator's store that does not sync",
    promise: "no accepted job is lost",
    prepare: ({ hub }) => vi.spyOn(hub.disk, "sync").mockReturnValue(),
  },
  {
    bug: "agents' stores that do not sync",
    promise: "no run starts twice",
    prepare({ nodes }) {
      for (const { disk } of nodes) vi.spyOn(disk, "sync").mockReturnValue();
    },
  },
  {
    bug: "an outbox that takes a report as acknowledged once it is sent",
    promise: "the fleet converges",
    plant: () =>
      patch(Outbox, "acknowledge", function (acknowledge) {
        acknowledge(this.lastSent);
      }),
  },
  {
    bug: "a scheduler that counts a result which came second",
    promise: "no result is recorded twice",
    plant: () =>
      patch(Draft, "updateExecution", (update, before, change) =>
        update(before, change.output?.exitCode === 0 ? { ...change, state: "Completed" } : change),
      ),
  },
  {
    bug: "a node that never finds itself full",
    promise: "no node is overcommitted",
    firstSeed: 100,
    plant: () => patch(Ledger, "reserve", async () => undefined),
  },
  {
    bug: "a node that starts a service beside its older copy",
    promise: "no second copy runs",
    plant: () => patch(LocalExecution, "isCopyOf", () => false),
  },
];

test.for(SABOTAGES.map((each) => [each.bug, each]))(
  "the simulation catches %s",
  // A rare bug takes most of the seeds to show, unless its `firstSeed` still does.
  { timeout: 900_000 },
  async ([, { promise, plant, prepare, firstSeed = 0 }]) => {
    const complaintAbout = (seed) =>
      runStorm(seed, prepare).then(
        () => "",
        ({ message }) => message,
      );
    plant?.();
    let [seed, complaint] = [firstSeed, ""];
    for (let tries = 0; !complaint.includes(promise) && tries < SEEDS_MAX; tries++) {
      seed = (firstSeed + tries) % SEEDS_MAX;
      complaint = await complaintAbout(seed);
    }
    expect(complaint).toContain(`"${promise}"`);
    expect(await complaintAbout(seed), "the failure replays from its seed").toBe(complaint);
  },
);
