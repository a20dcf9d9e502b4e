import { expect, test } from "vitest";
import { isLive } from "../../../core/model/execution.ts";
import { isUpToDate, UPDATE_WINDOWS } from "../../../core/model/rollout.ts";
import { bench } from "../../../test/support/scheduler.ts";
import { DryRun } from "./dry-run.ts";

const READS_DATA = {
  InputSources: [{ Source: { Type: "local", Params: { SourcePath: "/data" } }, Target: "/in" }],
};
const bid = (fetchBytes = 0) => ({ type: "bid", fetchBytes });
const HELD = { type: "held", reason: "ask" };

function dryRun({ state, now }, cause, answers) {
  return new DryRun(state, cause, now).conclude(new Map(Object.entries(answers)));
}

const summary = (rows) => rows.map((row) => `${row.NodeID} ${row.State} [${row.Partitions}]`);

/** Submits the job, gives the same answers, and lists where its partitions are assigned. */
function realRun({ state, apply, report }, cause, answers) {
  apply(cause);
  const inState = (wanted) => [...state.executionsOf("j")].filter((each) => each.state === wanted);
  for (let [next] = inState("AskedForBid"); next; [next] = inState("AskedForBid"))
    report(next, answers[next.nodeId]);
  return inState("Assigned").map(({ nodeId, partition }) => `${nodeId} ${partition}`);
}

test.for([
  ["spread over nodes of two sizes", { Count: 7 }, {}, [0, 0, 0]],
  ["packed", { Count: 7, Placement: "pack" }, {}, [0, 0, 0]],
  ["a service with more replicas than nodes", { Type: "service", Count: 4 }, {}, [0, 0, 0]],
  ["one partition that reads data", {}, READS_DATA, [9, 1, 5]],
  ["a partition for each node that reads data", { Count: 3 }, READS_DATA, [9, 1, 5]],
  ["a daemon beyond its quota", { Type: "daemon", Queue: "small" }, {}, [0, 0, 0]],
  ["an ops job beyond its quota", { Type: "ops", Queue: "small" }, {}, [0, 0, 0]],
])("a dry run agrees with the scheduler: %s", ([, fields, task, fetchBytes]) => {
  const fleet = bench({ a: {}, b: { cpu: 2 }, c: {} });
  fleet.state.putQueue({ name: "small", weight: 1, quota: { CPU: 0.5 } });
  const cause = fleet.submission("j", 0.25, fields, task);
  const answers = Object.fromEntries(["a", "b", "c"].map((id, at) => [id, bid(fetchBytes[at])]));
  const predicted = dryRun(fleet, cause, answers).flatMap(({ NodeID, Partitions }) =>
    Partitions.map((partition) => `${NodeID} ${partition}`),
  );
  expect(fleet.state.jobCount).toBe(0);
  expect(predicted).not.toEqual([]);
  expect(predicted.sort()).toEqual(realRun(fleet, cause, answers).sort());
});

test.for(["batch", "ops"])("a node that a %s job's quota leaves out says so", (Type) => {
  const fleet = bench({ a: {}, b: {} });
  fleet.state.putQueue({ name: "small", weight: 1, quota: { CPU: 1 } });
  const fields = { Type, Queue: "small", ...(Type === "batch" && { Count: 2 }) };
  const rows = dryRun(fleet, fleet.submission("j", 1, fields), { a: bid(), b: bid() });
  expect(summary(rows)).toEqual(["a Runs [0]", "b NotNow []"]);
  expect(rows[1].Reason).toContain("past its quota");
});

test("a held bid wins only if no other node bids", () => {
  const fleet = bench({ a: {}, b: {}, c: {} });
  const cause = fleet.submission("j", 1, {}, READS_DATA);
  const declined = { type: "declined", refusal: { reason: "no", temporary: false } };
  expect(summary(dryRun(fleet, cause, { a: HELD, b: bid(9), c: declined }))).toEqual([
    "b Runs [0]",
    "a Standby []",
    "c Never []",
  ]);
  expect(summary(dryRun(fleet, cause, { a: HELD, b: HELD }))).toEqual([
    "a NeedsApproval [0]",
    "b Standby []",
    "c NotNow []",
  ]);
});

/** Runs two copies on nodes `a` and `b` of three, and returns an update that is not yet submitted. */
function updateOf(Type, { cpu = 1, fields, task, quota, prepare }) {
  const fleet = bench({
    a: { labels: { x: "1" } },
    b: { cpu: 2, labels: { x: "1" } },
    c: { cpu: 2 },
  });
  fleet.state.putQueue({ name: "q", weight: 1, quota });
  const job = { Type, Name: "j", Queue: "q", ...(Type === "service" && { Count: 2 }) };
  const live = () => [...fleet.state.executionsOf("j")].filter(isLive);
  const startAll = () => {
    const next = live().find(({ run }) => run === 0);
    if (!next) return;
    for (const type of ["started", "healthy"]) fleet.report(next, { type, run: 1 });
    startAll();
  };
  fleet.submit("j", 1, { ...job, Constraints: [{ Key: "x", Operator: "exists" }] });
  startAll();
  prepare?.(fleet);
  const update = fleet.submission("j", cpu, { ...job, ...fields }, task);
  return { ...fleet, live, startAll, cause: { ...update, previous: fleet.state.job("j") } };
}

const task = { Env: { V: "2" } };
const cordonA = ({ apply }) =>
  apply({ type: "node-overrides-set", nodeId: "a", arrangement: { isCordoned: true } });

test.for([
  ["in place", "service", { task }, "a Runs [0], b Runs [1], c Standby []"],
  ["at its quota", "service", { task, quota: { CPU: 2 } }, "a Runs [0], b Runs [1], c Standby []"],
  [
    "on a cordoned node",
    "service",
    { task, prepare: cordonA },
    "a Runs [0], b Runs [1], c Standby []",
  ],
  ["too large for a node", "service", { cpu: 2 }, "b Runs [1], c Runs [0], a Never []"],
  ["scaled up", "service", { fields: { Count: 3 } }, "a Runs [0], b Runs [1], c Runs [2]"],
  ["scaled down", "service", { fields: { Count: 1 } }, "a Runs [0], b Standby [], c Standby []"],
  ["of a daemon that fills a node", "daemon", { task }, "a Runs [0], b Runs [0], c Runs [0]"],
])("a dry run of an update agrees with its rollout: %s", ([, Type, change, expected]) => {
  const fleet = updateOf(Type, change);
  const rows = dryRun(fleet, fleet.cause, { a: bid(), b: bid(), c: bid() });
  expect(summary(rows).join(", ")).toBe(expected);
  fleet.apply(fleet.cause);
  fleet.startAll();
  const running = fleet.live().filter((each) => isUpToDate(fleet.state.job("j"), each));
  expect(running.map(({ nodeId, partition }) => `${nodeId} Runs [${partition}]`).sort()).toEqual(
    summary(rows.filter(({ State }) => State === "Runs")),
  );
});

test("a replica moves if its node declines the update, and stays behind if its quota is too small", () => {
  const declined = updateOf("service", { task });
  const a = { type: "declined", refusal: { reason: "no", temporary: false } };
  const moved = dryRun(declined, declined.cause, { a, b: bid(), c: bid() });
  expect(summary(moved)).toEqual(["b Runs [1]", "c Runs [0]", "a Never []"]);

  const limited = updateOf("service", { cpu: 2, quota: { CPU: 3 } });
  const rows = dryRun(limited, limited.cause, { b: bid(), c: bid() });
  expect(summary(rows)).toEqual(["b Runs [1]", "c NotNow []", "a Never []"]);
});

test("a dry run of an update with a closed window shows the end of its rollout", () => {
  const fields = { Update: { Window: { Cron: "0 12 1 6 *", Length: "1m" } } };
  const prepare = ({ state }) => {
    for (const { info } of state.nodes()) info.features = [UPDATE_WINDOWS];
  };
  const fleet = updateOf("service", { cpu: 2, fields, prepare });
  const rows = dryRun(fleet, fleet.cause, { b: bid(), c: bid() });
  expect(summary(rows)).toEqual(["b Runs [1]", "c Runs [0]", "a Never []"]);
  expect(rows[0].Reason).toBe("switches in the update window");

  const limited = updateOf("service", { cpu: 2, fields, prepare, quota: { CPU: 3 } });
  const within = dryRun(limited, limited.cause, { b: bid(), c: bid() });
  expect(summary(within)).toEqual(["b Runs [1]", "c NotNow []", "a Never []"]);
});
