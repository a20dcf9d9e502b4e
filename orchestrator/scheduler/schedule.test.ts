import { expect, test } from "vitest";
import { failure } from "../../core/base/failure.ts";
import { bench, infoWith } from "../../test/support/scheduler.ts";
import { SYSTEM_RETRIES_MAX } from "./job/partitions.ts";
import { schedule } from "./schedule.ts";

const ON_HOST = {
  InputSources: [{ Source: { Type: "local", Params: { SourcePath: "/data" } }, Target: "/in" }],
};

const summary = ({ executions }) =>
  executions.map(
    ({ jobId, partition, nodeId, state }) => `${jobId}/${partition} ${nodeId} ${state}`,
  );
const jobIn = ({ jobs }) => jobs[0]?.after;

test("the same evaluation gets the same plan, and changes nothing", () => {
  const { state, now, submission } = bench({ a: {}, b: {} });
  const evaluation = { id: "0badcafe-1", cause: submission("j", 1, { Count: 3 }) };
  const plan = schedule(state, evaluation, now);
  expect(schedule(state, evaluation, now)).toEqual(plan);
  expect(new Set(plan.executions.map(({ id }) => id.slice(0, 10))).size).toBe(2);
  expect([state.jobCount, state.usage("a").executions]).toEqual([0, 0]);
});

test("partitions spread, then double up, then wait", () => {
  const { submit } = bench({ a: {}, b: {} });
  const plan = submit("j", 0.5, { Count: 5 });
  expect(summary(plan)).toEqual([
    "j/0 a Assigned",
    "j/1 b Assigned",
    "j/2 a Assigned",
    "j/3 b Assigned",
  ]);
  expect(plan.followUps).toEqual([
    {
      jobId: "j",
      waiting: { notOn: {} },
      unplaced: [4],
      retired: [],
      dueSteadyMs: Number.POSITIVE_INFINITY,
    },
  ]);
});

test("the freest node wins, unless another is favoured", () => {
  const { submit } = bench({ a: { labels: { ssd: "yes" } }, b: {} });
  const Constraints = [{ Key: "favour_ssd", Operator: "exists" }];
  const placed = [
    submit("1", 0.5),
    submit("2", 0.25),
    submit("3", 0.5, { Constraints }),
    submit("4", 0.5, { Constraints }),
  ];
  expect(placed.map(({ executions }) => executions[0].nodeId)).toEqual(["a", "b", "a", "b"]);
});

test("a node takes no more executions than its limit, however small they are", () => {
  const { submit } = bench({ a: { executionsMax: 2 } });
  expect(submit("j", "1m", { Count: 3 }).executions).toHaveLength(2);
});

test("one plan ends a job and gives its capacity to the first in line, ahead of its own next partition", () => {
  const { submit, finish } = bench({ a: {} });
  const [running] = submit("many", 1, { Count: 2 }).executions;
  submit("big", 1, { Priority: 1 });
  submit("small", 0.5, { Priority: 2 });
  submit("tiny", 0.5, { Priority: -1 });
  expect(summary(finish(running))).toEqual([
    "many/0 a Completed",
    "small/0 a Assigned",
    "tiny/0 a Assigned",
  ]);
});

test("freed capacity does not make the scheduler read jobs that can't use it", () => {
  const { state, submit, finish } = bench({ a: {} });
  const [running] = submit("running", 1).executions;
  for (let n = 0; n < 500; n++) submit(`waiting-${n}`, 1);
  const read = new Set();
  const job = state.job.bind(state);
  state.job = (id) => read.add(id) && job(id);
  expect(summary(finish(running))).toEqual(["running/0 a Completed", "waiting-0/0 a Assigned"]);
  expect([...read]).toEqual(["running", "waiting-0", "waiting-1"]);
});

test("capacity on a node does not make the scheduler read jobs that the node has declined", () => {
  const { state, submit, report } = bench({ holder: { labels: { data: "yes" } }, idle: {} });
  submit("running", 1, { Constraints: [{ Key: "data", Operator: "exists" }] });
  const decline = (jobId) =>
    report(submit(jobId, 1, {}, ON_HOST).executions[0], {
      type: "declined",
      refusal: { reason: "has no /data", temporary: false },
    });
  for (let n = 0; n < 50; n++) decline(`waiting-${n}`);
  expect(decline("last").followUps.map(({ jobId }) => jobId)).toEqual(["last"]);
  expect(state.jobCount).toBe(52);
});

test("a node that allows no writable path is not asked to bid on one", () => {
  const InputSources = [
    { Source: { Type: "local", Params: { SourcePath: "/data", ReadWrite: true } }, Target: "/in" },
  ];
  expect(jobIn(bench({ a: {} }).submit("j", 1, {}, { InputSources }))).toMatchObject({
    state: "Failed",
    message: expect.stringContaining("--allow-path PATH:rw"),
  });
});

test("bids hold capacity; the first with nothing to fetch wins, and the others give it back", () => {
  const { state, submit, report } = bench({ a: {}, b: {}, c: {}, d: {} });
  const asked = submit("j", 1, {}, ON_HOST);
  expect(summary(asked)).toEqual(["j/0 a AskedForBid", "j/0 b AskedForBid", "j/0 c AskedForBid"]);
  expect(summary(submit("next", 1, { Count: 2 }))).toEqual(["next/0 d Assigned"]);

  const [first, second] = asked.executions;
  expect(summary(report(second, { type: "bid", fetchBytes: 0 })).sort()).toEqual([
    "j/0 a BidRejected",
    "j/0 b Assigned",
    "j/0 c BidRejected",
    "next/1 a Assigned",
  ]);
  expect(summary(report(first, { type: "bid" }))).toEqual([]);
  expect(state.usage("c").executions).toBe(0);
});

test("a temporary refusal is asked again after a backoff, and a permanent one only once the node has changed", () => {
  const { submit, report, wait, apply } = bench({ a: {} });
  const [first] = submit("j", 1, {}, { Timeouts: { QueueTimeout: 600 } }).executions;
  expect(
    report(first, { type: "declined", refusal: { reason: "is busy", temporary: true } })
      .followUps[0].dueSteadyMs,
  ).toBe(1000);
  expect(summary(wait("j", 999))).toEqual([]);
  const [second] = wait("j", 1).executions;

  expect(
    jobIn(
      report(second, { type: "declined", refusal: { reason: "has no /data", temporary: false } }),
    ).message,
  ).toBe("Waiting for a node: a has no /data");
  expect(summary(wait("j", 500_000))).toEqual([]);
  expect(
    summary(
      apply({ type: "node-connected", nodeId: "a", incarnation: "i", info: infoWith({ cpu: 2 }) }),
    ),
  ).toEqual(["j/0 a Assigned"]);
});

test("a waiting job fails when the only node that could run it no longer can", () => {
  const { submit, apply } = bench({ a: { cpu: 2 } });
  submit("running", 1);
  submit("waiting", 2);
  expect(
    jobIn(
      apply({ type: "node-connected", nodeId: "a", incarnation: "i", info: infoWith({ cpu: 1 }) }),
    ),
  ).toMatchObject({ id: "waiting", state: "Failed" });
});

test("the system's failures are retried elsewhere, a bounded number of times", () => {
  const { submit, finish, wait } = bench({ a: {}, b: {} });
  const tried = [];
  let plan = submit("j", 1);
  while (plan.executions[0]) {
    tried.push(plan.executions[0].nodeId);
    finish(plan.executions[0], failure("RunnerDied", "died", ""));
    plan = wait("j", 60_000);
  }
  expect(tried).toHaveLength(1 + SYSTEM_RETRIES_MAX);
  expect(tried.slice(0, 4)).toEqual(["a", "b", "a", "b"]);
});

test("a job with a failed partition fails only once the others have ended", () => {
  const { submit, finish } = bench({ a: {} });
  const [first, second] = submit("j", 0.5, { Count: 2 }).executions;
  expect(jobIn(finish(first, failure("Trap", "It trapped", "")))).toBeUndefined();
  expect(jobIn(finish(second))).toMatchObject({
    state: "Failed",
    message: "1 of 2 failed. It trapped",
  });
});

test("a reverted batch job says so while it runs", () => {
  const { state, apply, report, submission } = bench({ a: {} });
  const revert = { from: 2, to: 1, reason: "a user asked for it" };
  apply({ ...submission("j", 1), revert });
  const [execution] = state.executionsOf("j");
  report(execution, { type: "started", run: 1 });
  apply({ type: "job-due", jobId: "j" });
  expect(state.job("j").message).toBe(
    "Running. Reverted from version 2 to version 1: a user asked for it",
  );
});
