import { expect, test } from "vitest";
import { failure } from "../../core/base/failure.ts";
import { sleepJob } from "../../test/simulation/fleet.ts";
import { Life, VirtualTime } from "../../test/simulation/world.ts";
import { TriggerHealth } from "./trigger-health.ts";

const SECOND = 1000;
const EXITED = failure("NonZeroExit", "It exited", "None.");

function started({ isOnTrial = true, ...job } = {}) {
  const time = new VirtualTime();
  const Trigger = { MQTT: { Topic: "a" }, Concurrency: 2 };
  const { spec } = sleepJob({ Type: "daemon", Trigger, ...job });
  const events = [];
  const note = (what) => events.push(`${time.nowMs / SECOND}s ${what}`);
  const assignment = { spec, update: isOnTrial ? {} : undefined };
  const health = new TriggerHealth(assignment, new Life(time).clock, {
    onIdle: () => note("idle"),
    onHealthy: () => note("healthy"),
    onTrialFailed: ({ message }) => note(`failed: ${message}`),
    onFailing: (message) => note(`failing: ${message}`),
  });
  health.onStart();
  return {
    events,
    start: () => health.onRunStarted(),
    pass: (seconds) => time.advance(seconds * SECOND),
  };
}

test("a version needs both a successful run and HealthyAfter", async () => {
  const [busy, quiet] = [started(), started()];
  busy.start()(undefined);
  await busy.pass(100);
  await quiet.pass(100);
  quiet.start()(undefined);
  expect([busy.events, quiet.events]).toEqual([["30s healthy"], ["30s idle", "100s healthy"]]);
});

test("a run that hangs fails the trial after a minute, although others succeed", async () => {
  const { events, start, pass } = started();
  start()(undefined);
  await pass(5);
  start();
  await pass(40);
  start()(undefined);
  await pass(100);
  expect(events).toEqual(["65s failed: A run did not end within 1m"]);
});

test("a job with its own time limit may take that long for a message", async () => {
  const { events, start, pass } = started({ Timeouts: { ExecutionTimeout: 600 } });
  const end = start();
  await pass(599);
  end(undefined);
  expect(events).toEqual(["599s healthy"]);
});

test("a run that its schedule replaces counts as hung only if no later one ends", async () => {
  const Trigger = { Cron: "* * * * *", Overlap: "Replace" };
  const [recovers, hangs] = [started({ Trigger }), started({ Trigger })];
  for (const { start } of [recovers, hangs]) start();
  recovers.start()(undefined);
  for (const { pass } of [recovers, hangs]) await pass(7200);
  expect([recovers.events, hangs.events]).toEqual([
    ["30s healthy"],
    ["3600s failed: A run did not end within 1h"],
  ]);
});

test("after the trial it takes three failures in a row, and that is reported once", () => {
  const { events, start } = started({ isOnTrial: false });
  for (const outcome of [EXITED, EXITED, undefined, EXITED, EXITED]) start()(outcome);
  expect(events).toEqual([]);
  for (let count = 0; count < 10; count++) start()(EXITED);
  expect(events).toEqual(["0s failing: 3 runs in a row failed: It exited"]);
});
