import { describe, expect, test } from "vitest";
import { failure } from "../../../core/base/failure.ts";
import { bench, infoWith } from "../../../test/support/scheduler.ts";

const fleetOf = (count) =>
  bench(Object.fromEntries(Array.from({ length: count }, (_, index) => [`n${index}`, {}])));
const assignedIn = (...plans) =>
  plans
    .flatMap(({ executions }) => executions)
    .filter(({ state }) => state === "Assigned")
    .map(({ jobId }) => jobId);

describe.for([50, 150])("a job of %i slots", (size) => {
  test("as a daemon, has a new node before the jobs of a lower priority", () => {
    const { state, submit, apply, wait } = fleetOf(size);
    submit("daemon", 0.5, { Type: "daemon", Priority: 100 });
    for (let count = 0; count < size + 5; count++) submit(`low${count}`, 0.5);
    const info = infoWith();
    state.putNode({ id: "new", keyId: "new", membership: "APPROVED", info, infoRevision: 1 });
    const hello = apply({ type: "node-connected", nodeId: "new", incarnation: "i", info });
    expect(assignedIn(hello, wait("daemon", 10))).toEqual(["daemon", `low${size}`]);
  });

  test("keeps the capacity that it frees from a later job of a lower priority", () => {
    const { submit, finish } = fleetOf(4);
    const { executions } = submit("high", 1, { Count: size, Priority: 100 });
    const ends = executions.slice(0, 3).map((each) => finish(each));
    expect(assignedIn(...ends, submit("low", 1))).toEqual(["high", "high", "high"]);
  });

  test("leaves that capacity to the next job when it is stopped", () => {
    const { submit, finish, apply, state } = fleetOf(1);
    const [first] = submit("high", 1, { Count: size, Priority: 100 }).executions;
    submit("low", 1);
    finish(first);
    apply({ type: "job-stopped", jobId: "high", reason: "" });
    expect([...state.executionsOn("n0")].map(({ jobId }) => jobId)).toEqual(["low"]);
  });

  test("gives a version to no other node once its canary has failed", () => {
    const { state, submit, submission, apply, report, finish, wait } = fleetOf(size);
    const [hog] = submit("hog", 1, { Priority: 20 }).executions;
    const daemon = { Type: "daemon", Name: "d", Priority: 10 };
    for (const copy of submit("d", 0.5, daemon).executions)
      for (const type of ["started", "healthy"]) report(copy, { type, run: 1 });
    wait("d", 0);
    submit("waiting", 1);
    const update = submission("d", 0.5, daemon, { Env: { BAD: "1" } });
    const { executions } = apply({ ...update, previous: state.job("d") });
    const canary = executions.find(({ jobVersion }) => jobVersion === 2);
    report(canary, { type: "started", run: 1 });
    wait("d", 0);

    const plans = [finish(canary, failure("NonZeroExit", "", "")), finish(hog), wait("d", 10)];
    const tries = plans.flatMap((plan) => plan.executions).filter((each) => each.jobVersion === 2);
    expect(new Set(tries.map(({ nodeId }) => nodeId))).toEqual(new Set([canary.nodeId]));
    expect(state.job("d").revert).toBeDefined();
  });
});

test("a large job is evaluated once for many reports, also while another job waits", () => {
  const { submit, finish, wait } = fleetOf(4);
  const { executions } = submit("large", 1, { Count: 1000 });
  submit("small", 1);
  const ends = executions.map((each) => finish(each));
  expect(ends.flatMap(({ followUps }) => followUps)).toEqual([]);
  expect(assignedIn(wait("large", 50))).toEqual(Array(4).fill("large"));
});

test("a new job finds the last free node of a large fleet, and waits in order when there is none", () => {
  const { submit, finish, state } = fleetOf(300);
  const running = Array.from({ length: 300 }, (_, index) => submit(`j${index}`, 0.75));
  expect(assignedIn(...running)).toHaveLength(300);
  expect(assignedIn(submit("first", 0.75), submit("second", 0.75))).toEqual([]);
  expect(state.job("second").state).toBe("Queued");
  expect(assignedIn(submit("small", 0.25))).toEqual(["small"]);
  const ends = running.slice(0, 2).map(({ executions }) => finish(executions[0]));
  expect(assignedIn(...ends)).toEqual(["first", "second"]);
});
