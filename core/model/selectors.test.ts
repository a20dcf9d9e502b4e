import { expect, test } from "vitest";
import { formatConstraint, matchesAll, parseSelector } from "./selectors.ts";

const LABELS = { site: "oslo", cores: "4", empty: "", version: "1.10" };

test.for([
  ["site=oslo", true],
  ["site == oslo , cores", true],
  ["site!=oslo", false],
  ["absent!=x", true],
  ["site in (bergen, oslo),cores>3", true],
  ["site notin (oslo)", false],
  ["absent notin (x)", true],
  ["absent in (x)", false],
  ["cores>4", false],
  ["cores<10", true],
  ["version>0", false],
  ["empty=", true],
  ["!site", false],
  ["constructor", false],
  ["", true],
])("%j matches: %s", ([selector, expected]) => {
  const constraints = parseSelector(selector);
  expect(matchesAll(LABELS, constraints)).toBe(expected);
  expect(parseSelector(constraints.map(formatConstraint).join())).toEqual(constraints);
});

test.for([
  "=oslo",
  "site oslo",
  "site in oslo",
  "site in ()",
  "cores>many",
  "a=b=c",
  "a=(",
  "x".repeat(5000),
])("selector %# is refused", (selector) => {
  expect(() => parseSelector(selector)).toThrow(
    expect.objectContaining({ code: "ValidationError" }),
  );
});
