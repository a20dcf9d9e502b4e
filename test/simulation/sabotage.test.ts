import { afterEach, expect, test, vi } from "vitest";
import { Ledger } from "../../agent/bidding/ledger.ts";
import { LocalExecution } from "../../agent/executions/local-execution.ts";
import { Outbox } from "../../agent/link/outbox.ts";
import { Queue } from "../../agent/streams/queue.ts";
import { StoredState } from "../../agent/streams/stored-state.ts";
import { Outcomes } from "../../agent/triggers/handlers/outcomes.ts";
import { TriggerOutput } from "../../agent/triggers/trigger-output.ts";
import { Draft } from "../../orchestrator/scheduler/plan/draft.ts";
import { runHandlerStorm } from "./handler-storm.ts";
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

const HANDLER_SABOTAGES = [
  {
    bug: "a queue's store that does not sync",
    promise: "an acknowledged message is not lost",
    prepare: ({ node }) => vi.spyOn(node.queueDisk, "sync").mockReturnValue(),
  },
  {
    bug: "a state that is stored one commit after its messages",
    promise: "no output is contradicted by a later state",
    plant: () =>
      patch(StoredState, "beginCommit", (beginCommit) => void Promise.resolve().then(beginCommit)),
  },
  {
    bug: "a state that loses some of its changes",
    promise: "the state is stored whole",
    plant: () =>
      patch(StoredState, "append", (append, line, isWhole) => {
        if (isWhole || !line.includes("key7")) append(line, isWhole);
      }),
  },
  {
    bug: "a message that stays in the queue once it is handled",
    promise: "a message changes the state once",
    plant: () =>
      patch(Queue, "finish", function (finish, entry) {
        if (entry.message.topic.endsWith("77") && !entry.message.details)
          this.push({ ...entry.message, details: {} });
        finish(entry);
      }),
  },
  {
    bug: "output that is sent before it is committed",
    promise: "no output is contradicted by a later state",
    plant: () => patch(TriggerOutput, "add", (add, output) => add({ ...output, isHeld: false })),
  },
  {
    bug: "output that is queued in reverse",
    promise: "output is in order",
    plant: () =>
      patch(Outcomes, "record", (record, calls, report) =>
        record(calls, { ...report, emitted: report.emitted.toReversed() }),
      ),
  },
  {
    bug: "output that is left out",
    promise: "output is delivered",
    plant: () =>
      patch(Outcomes, "record", (record, calls, report) =>
        record(calls, { ...report, emitted: report.emitted.slice(0, 6) }),
      ),
  },
  {
    bug: "a revert that keeps the bad version's state",
    promise: "a reverted version's changes are undone",
    plant: () => patch(StoredState, "passTo", async () => {}),
  },
].map((each) => ({ ...each, storm: runHandlerStorm }));

test.for([...SABOTAGES, ...HANDLER_SABOTAGES].map((each) => [each.bug, each]))(
  "the simulation catches %s",
  // A rare bug takes most of the seeds to show, unless its `firstSeed` still does.
  { timeout: 900_000 },
  async ([, { promise, plant, prepare, firstSeed = 0, storm = runStorm }]) => {
    const complaintAbout = (seed) =>
      storm(seed, prepare).then(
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
