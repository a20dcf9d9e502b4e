import { expect, test } from "vitest";
import { bench } from "../../../test/support/scheduler.ts";
import { jobExplainer } from "./explain.ts";

test("a limit on node checks skips the costly jobs, and jobs with the same needs share their checks", () => {
  const { state, now, submit } = bench({ a: {}, b: {} });
  const waits = { Timeouts: { QueueTimeout: 600 } };
  submit("gang", 2, { Gang: {} }, { ...waits, Count: 30 });
  const cpuByJob = { first: 2, second: 3, third: 4, twin: 2 };
  for (const [id, cpu] of Object.entries(cpuByJob)) submit(id, cpu, {}, waits);
  const messages = (nodeChecksMax) =>
    ["gang", ...Object.keys(cpuByJob)]
      .map((id) => state.job(id))
      .map(jobExplainer(state, now, nodeChecksMax));
  const needs = (cpu) => expect.stringContaining(`the task needs ${cpu} CPU`);

  const unexplained = "Waiting for a node";
  expect(messages(4)).toEqual([unexplained, needs(2), needs(3), unexplained, needs(2)]);
  expect(messages()).toEqual([
    expect.stringContaining("30 members"),
    ...Object.values(cpuByJob).map(needs),
  ]);
});
