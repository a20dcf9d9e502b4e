import { expect, test } from "vitest";
import { causeOf, messageOf } from "./errors.ts";

test("a host whose addresses all refuse is reported with the first refusal", () => {
  expect(messageOf(new AggregateError([new Error("connect ECONNREFUSED ::1:1")]))).toBe(
    "connect ECONNREFUSED ::1:1",
  );
});

test("a file error's code is put in words if it is a known one", () => {
  expect([{ code: "EACCES" }, { code: "EMFILE" }, new Error("odd")].map(causeOf)).toEqual([
    "permission is denied",
    "EMFILE",
    "odd",
  ]);
});
