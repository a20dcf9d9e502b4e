import { describe, expect, test } from "vitest";
import { bench } from "../../../test/support/scheduler.ts";
import { keys } from "../../state/layout.ts";
import { changesFor } from "../../state/plan-changes.ts";
import { explainWaiting } from "../queries/explain.ts";

const NODES = 1200;
const STOP = { type: "job-stopped", jobId: "all", reason: "Enough" };
const cancelledIn = ({ executions }) => executions.filter(({ state }) => state === "Cancelled");

const fleetOf = (length) =>
  bench(Object.fromEntries(Array.from({ length }, (_, n) => [`n${n}`, {}])));

function runningEverywhere(Type, task, size = NODES) {
  const fleet = fleetOf(size);
  const { state, apply, submit } = fleet;
  const step = () => apply({ type: "job-due", jobId: "all", onlyOverdue: true });
  submit("all", 1, { Type }, task);
  while (state.slotTableOf("all").pass) step();
  const busy = () => state.nodeIds().filter((id) => state.usage(id).executions > 0);
  expect(busy()).toHaveLength(size);
  const toEnd = () => {
    const plans = [];
    while (state.job("all") && plans.length < NODES) plans.push(step());
    return plans;
  };
  return { ...fleet, step, busy, toEnd };
}

describe.for(["daemon", "ops"])("a job of type %s on many nodes", (Type) => {
  test("is stopped in small plans, and nothing of it starts again", () => {
    const { apply, busy, toEnd } = runningEverywhere(Type);
    const plans = [apply(STOP), ...toEnd()];
    expect(plans[0].jobs[0].after.message).toBe("Stopping on 1200 nodes");
    expect(Math.max(...plans.map(({ executions }) => executions.length))).toBeLessThan(300);
    const messages = plans.flatMap(({ executions }) => executions.map(({ message }) => message));
    expect(messages).toEqual(Array(NODES).fill("Enough"));
    expect(plans.at(-1).jobs[0].after).toMatchObject({ state: "Stopped", message: "Enough" });
    expect(busy()).toEqual([]);
  });

  test("goes on stopping after a restart, and gives its capacity to a waiting job", () => {
    const { apply, submit, step, wait, state, toEnd } = runningEverywhere(Type);
    submit("next", 1);
    const plans = [apply(STOP), step(), wait("all", 0), ...toEnd()];
    expect(plans.flatMap(cancelledIn)).toHaveLength(NODES);
    expect([...state.executionsOf("next")]).toMatchObject([{ state: "Assigned" }]);
  });
});

test("a TotalTimeout fails such a job in small plans, and a stop meanwhile does not hide that", () => {
  const { apply, wait, busy, toEnd } = runningEverywhere("ops", { Timeouts: { TotalTimeout: 60 } });
  const plans = [wait("all", 60_000), apply(STOP), ...toEnd()];
  expect(cancelledIn(plans[0]).length).toBeLessThan(300);
  const ends = plans.flatMap(({ jobs }) => jobs).at(-1).after;
  expect(ends).toMatchObject({ state: "Failed", failure: { code: "TotalTimeout" } });
  expect(busy()).toEqual([]);
});

test("a daemon that is submitted again while it stops runs on every node", () => {
  const { apply, step, submission, state, busy } = runningEverywhere("daemon");
  apply(STOP);
  step();
  apply({ ...submission("all", 1, { Type: "daemon" }), previous: state.job("all") });
  for (let count = 0; count < 100; count++) step();
  expect(state.job("all")).toMatchObject({ version: 2, state: "Pending" });
  expect(busy()).toHaveLength(NODES);
});

test("a daemon that is changed while it stops does not start its stopped version again", () => {
  const { apply, step, submission, state, busy } = runningEverywhere("daemon");
  apply(STOP);
  step();
  const changed = submission("all", 1, { Type: "daemon" }, { Env: { FIXED: "yes" } });
  apply({ ...changed, previous: state.job("all") });
  for (let count = 0; count < 100; count++) step();
  const versions = busy().flatMap((id) => [...state.executionsOn(id)].map((e) => e.jobVersion));
  expect(versions.filter((version) => version === 2)).toHaveLength(NODES);
  expect(versions).toHaveLength(NODES);
});

test("a version that is replaced while it fails is stored as failed", () => {
  const { apply, wait, submission, state } = runningEverywhere("ops", {
    Timeouts: { TotalTimeout: 60 },
  });
  wait("all", 60_000);
  const plan = apply({ ...submission("all", 1, { Type: "ops" }), previous: state.job("all") });
  const { value } = changesFor(plan, 0).find(({ key }) => key === keys.supersededJob("all", 1));
  expect(value).toMatchObject({ state: "Failed", failure: { code: "TotalTimeout" } });
  expect(value.ending).toBeUndefined();
});

test("a stop that is repeated, or a restart, does not go over the stopped nodes again", () => {
  const { apply, step, wait, state } = runningEverywhere("ops", undefined, 1600);
  apply(STOP);
  step();
  expect(apply(STOP).jobs).toEqual([]);
  expect(cancelledIn(step())).not.toEqual([]);
  expect(cancelledIn(wait("all", 0))).not.toEqual([]);
  expect(state.job("all").ending).toBeDefined();
});

test("a node on which a job has stopped is not said to wait for it", () => {
  const { apply, step, state, now } = runningEverywhere("daemon");
  apply(STOP);
  step();
  expect(explainWaiting(state, "all", now).size).toBe(0);
});

test("a cron run that replaces another gets its capacity on every node", () => {
  const { apply, submit, wait, state, now } = fleetOf(NODES);
  const runIds = () => [...state.liveChildIdsOf("cron")];
  const settle = () => {
    for (let count = 0; count < 200; count++)
      for (const jobId of runIds().reverse()) apply({ type: "job-due", jobId, onlyOverdue: true });
  };
  now.wallMs = Date.UTC(2040, 0);
  submit("cron", 1, { Type: "ops", Trigger: { Cron: "* * * * *", Overlap: "Replace" } });
  for (let run = 0; run < 2; run++) {
    now.wallMs += 60_000;
    wait("cron", 60_000);
    settle();
  }
  expect(runIds()).toHaveLength(1);
  const assigned = [...state.executionsOf(runIds()[0])].filter((e) => e.state === "Assigned");
  expect(assigned.length).toBe(NODES);
});

test("a job that takes reserved capacity does not evaluate a large holder at once", () => {
  const { submit, report, state } = fleetOf(150);
  submit("low", 0.8, { Type: "ops", Preemptible: true });
  for (const each of [...state.executionsOf("low")]) report(each, { type: "started", run: 1 });
  submit("high", 0.5, { Type: "ops", Priority: 10 }, { Timeouts: { QueueTimeout: 600 } });
  expect(state.job("high").claim.seats).toHaveLength(150);
  const { followUps, deferrals } = submit("small", 0.1, { Type: "daemon", Nodes: ["n1"] });
  expect(followUps.map(({ jobId }) => jobId)).toEqual(["small"]);
  expect(deferrals).toMatchObject([{ jobId: "high" }]);
});
