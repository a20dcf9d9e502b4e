import { describe, expect, test } from "vitest";
import { bench } from "../../../test/support/scheduler.ts";

const NODES = 1200;
const STOP = { type: "job-stopped", jobId: "all", reason: "Enough" };
const cancelledIn = ({ executions }) => executions.filter(({ state }) => state === "Cancelled");

function runningEverywhere(Type, task) {
  const fleet = bench(Object.fromEntries(Array.from({ length: NODES }, (_, n) => [`n${n}`, {}])));
  const { state, apply, submit } = fleet;
  const step = () => apply({ type: "job-due", jobId: "all", onlyOverdue: true });
  submit("all", 1, { Type }, task);
  while (state.slotTableOf("all").pass) step();
  const busy = () => state.nodeIds().filter((id) => state.usage(id).executions > 0);
  expect(busy()).toHaveLength(NODES);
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
