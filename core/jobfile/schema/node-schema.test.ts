import { expect, test } from "vitest";
import { reportSchema } from "./node-schema.ts";

const about = { jobId: "j", jobVersion: 1, executionId: "e", run: 2 };
const finished = (outcome) => reportSchema.parse({ ...about, type: "finished", outcome });

test("a figure that is out of range costs a report only that figure", () => {
  expect(
    finished({ inputs: { fetchedBytes: 0, localBytes: 2 ** 60, stagingMs: 0 } }).outcome,
  ).toEqual({});
});

test("a report that can't be read is still taken, and ends its run if it was the last", () => {
  expect(
    finished({ published: { Type: "s3", Params: { VersionID: "x".repeat(5000) } } }),
  ).toMatchObject({
    run: 2,
    outcome: { failure: { code: "NodeError" } },
  });
  expect(reportSchema.parse({ ...about, type: "from the future" }).type).toBe("unreadable");
});
