import { expect, test } from "vitest";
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
