import { describe, expect, test } from "vitest";
import { isLive } from "../../../core/model/execution.ts";
import { HEALTH_REPORTS } from "../../../core/model/rollout.ts";
import { NO_TRIGGER_STATS, withFailure } from "../../../core/model/trigger.ts";
import { bench } from "../../../test/support/scheduler.ts";
import { explainRollout } from "../queries/explain.ts";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
/** The nodes' clocks are wrong, to show that the times in trigger statistics are corrected. */
const SKEW_MS = 7 * 60 * MINUTE;
const TOPIC = { MQTT: { Topic: "sensors/#" } };

/** Four nodes that run version 1 of a triggered daemon. Each test plays their agents' part. */
function fleetWith(Trigger = TOPIC, task = {}) {
  const names = ["a", "b", "c", "d"];
  const { state, now, submission, apply, report, wait } = bench(
    Object.fromEntries(names.map((name) => [name, {}])),
  );
  const stats = Object.fromEntries(names.map((name) => [name, NO_TRIGGER_STATS]));
  const nodeMs = () => now.wallMs + SKEW_MS;
  for (const { info } of state.nodes()) info.publishers.push("mqtt");
  state.presence = (name) => ({
    connected: true,
    heardSteadyMs: now.steadyMs,
    clockSkewMs: SKEW_MS,
    vitals: { load: 0, wallMs: nodeMs(), tallies: { app: stats[name] } },
  });
  const live = () => [...state.executionsOf("app")].filter(isLive);
  const startAll = () => {
    for (const each of live().filter(({ run }) => run === 0))
      report(each, { type: "started", run: 1 });
  };
  const submit = (V) => {
    const job = { Type: "daemon", Name: "app", Trigger };
    const cause = submission("app", 0.1, job, { Env: { V }, ...task });
    apply({ ...cause, previous: state.job("app") });
    startAll();
  };
  submit("1");
  return {
    state,
    report,
    live,
    submit,
    job: () => state.job("app"),
    onSecond: () => live().flatMap(({ nodeId, jobVersion }) => (jobVersion === 2 ? nodeId : [])),
    states: () => explainRollout(state, "app", now).map((each) => each.state),
    pass(ms) {
      now.wallMs += ms;
      wait("app", ms);
      startAll();
    },
    reportFrom(name, type, fields) {
      report(
        live().find(({ nodeId }) => nodeId === name),
        { type, run: 1, ...fields },
      );
      startAll();
    },
    startRuns(name, count) {
      stats[name] = { ...stats[name], runs: stats[name].runs + count, lastRunAtMs: nodeMs() };
    },
    failRun(name) {
      stats[name] = withFailure(stats[name], nodeMs(), "The task exited with code 1");
    },
    drop(name) {
      stats[name] = { ...stats[name], dropped: 1, lastDropAtMs: nodeMs() };
    },
  };
}

describe("a canary for an MQTT trigger", () => {
  test("is the node that has had a message most recently", () => {
    const { startRuns, pass, submit, onSecond } = fleetWith();
    startRuns("b", 1);
    pass(MINUTE);
    startRuns("c", 1);
    submit("2");
    expect(onSecond()).toEqual(["c"]);
  });

  test("is an agent that reports how runs end, where there is one", () => {
    const { state, startRuns, submit, onSecond } = fleetWith();
    state.node("d").info.features = [HEALTH_REPORTS];
    startRuns("b", 1);
    submit("2");
    expect(onSecond()).toEqual(["d"]);
  });

  test("that stays quiet is joined by a busy node, whose run lets the waves begin", () => {
    const { startRuns, pass, submit, reportFrom, onSecond, job } = fleetWith();
    submit("2");
    reportFrom("a", "idle");
    pass(60 * MINUTE);
    expect([onSecond(), job().rollout.waitsBecause]).toEqual([
      ["a"],
      "no run has succeeded yet on a",
    ]);
    startRuns("c", 1);
    pass(10 * SECOND);
    expect([onSecond(), job().rollout.waitsBecause]).toEqual([["a", "c"], undefined]);
    reportFrom("c", "healthy", { hasRun: true });
    expect(onSecond()).toEqual(["a", "c", "b"]);
  });

  test("with a wrong topic takes only one more node with it", () => {
    const { startRuns, pass, submit, reportFrom, onSecond } = fleetWith();
    submit("2");
    for (let round = 0; round < 4; round++) {
      for (const name of onSecond()) reportFrom(name, "idle");
      pass(MINUTE);
      for (const name of ["b", "c", "d"]) if (!onSecond().includes(name)) startRuns(name, 100);
      pass(10 * SECOND);
    }
    expect(onSecond()).toEqual(["a", "b"]);
  });
});

describe("a canary whose agent reports healthy without a run", () => {
  function afterItsReport(...settings) {
    const fleet = fleetWith(...settings);
    fleet.startRuns("a", 500);
    fleet.failRun("a");
    fleet.pass(SECOND);
    fleet.submit("2");
    fleet.pass(30 * SECOND);
    fleet.reportFrom("a", "healthy");
    return fleet;
  }

  test("ignores the old version's runs, and goes on once its own have ended", () => {
    const { pass, startRuns, onSecond, states } = afterItsReport();
    pass(120 * MINUTE);
    expect(states()).toEqual(["Idle", "Waiting", "Waiting", "Waiting"]);
    startRuns("a", 1);
    startRuns("b", 1);
    pass(10 * SECOND);
    expect(onSecond()).toEqual(["a"]);
    startRuns("a", 1);
    pass(10 * SECOND);
    expect(states()).toEqual(["Healthy", "Starting", "Waiting", "Waiting"]);
  });

  test("is reverted when its first run fails", () => {
    const { pass, startRuns, failRun, job } = afterItsReport();
    pass(20 * MINUTE);
    startRuns("a", 1);
    failRun("a");
    pass(10 * SECOND);
    expect(job().revert.reason).toBe("it failed on a. The task exited with code 1");
  });

  test("is reverted when a run hangs until messages are dropped", () => {
    const { pass, startRuns, drop, job } = afterItsReport();
    startRuns("a", 1);
    pass(MINUTE);
    drop("a");
    pass(10 * SECOND);
    expect(job().revert).toBeUndefined();
    drop("a");
    pass(10 * SECOND);
    expect(job().revert.reason).toContain("A run hangs");
  });

  test("is reverted later only if most of its runs fail", () => {
    const { pass, startRuns, failRun, job } = afterItsReport();
    startRuns("a", 6);
    pass(10 * SECOND);
    for (let count = 0; count < 3; count++) failRun("a");
    pass(10 * SECOND);
    expect(job().revert).toBeUndefined();
    failRun("a");
    pass(10 * SECOND);
    expect(job().revert).toMatchObject({ from: 2, to: 1 });
  });

  test("is healthy after a single run that has outlived its time limit without a failure", () => {
    const { pass, startRuns, states } = afterItsReport({ Cron: "@daily" });
    startRuns("a", 1);
    pass(60 * MINUTE);
    expect(states()[0]).toBe("Idle");
    pass(MINUTE);
    expect(states()[0]).toBe("Healthy");
  });
});

test("a first version with a check is healthy only once it has passed, and an older agent's pass is marked", () => {
  const { state, now, submit, report } = bench({ new: {}, old: {} });
  for (const { info } of state.nodes()) info.network = "all";
  state.node("new").info.features = [HEALTH_REPORTS];
  const task = { HealthCheck: { Type: "TCP" }, Network: { Ports: [{ Name: "web" }] } };
  const { executions } = submit("app", 0.1, { Type: "daemon" }, task);
  const after = (type) => {
    for (const each of executions) report(each, { type, run: 1 });
    return explainRollout(state, "app", now).map((each) => `${each.state} ${each.reason}`.trim());
  };
  expect(after("started")).toEqual(["Starting", "Starting"]);
  expect(after("healthy")).toEqual([
    "Healthy",
    "Healthy has an older agent, which checked it only once",
  ]);
});
