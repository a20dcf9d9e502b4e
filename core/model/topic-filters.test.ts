import { expect, test } from "vitest";
import { checkTopicFilter, covers } from "./topic-filters.ts";
import { topicFilterOf } from "./topic-template.ts";

test.for([
  ["a/#", "a", true],
  ["a/#", "a/+/c", true],
  ["a/+", "a/b", true],
  ["a/+", "a/#", false],
  ["a/b", "a/+", false],
  ["a/+", "a/b/c", false],
  ["a/+/#", "a/#", false],
  ["#", "$SYS/#", false],
  ["+/#", "$share/group/secret", false],
])("%s covers %s: %s", ([outer, inner, expected]) => {
  expect(covers(outer, inner)).toBe(expected);
});

test.for(["", "a/#/b", "a+", "a/b#", "a\0"])("%j is not a filter", (typed) => {
  expect(() => checkTopicFilter(typed)).toThrow(
    expect.objectContaining({ code: "ValidationError" }),
  );
});

test("a template's filter takes in all that it can come to", () => {
  expect(topicFilterOf("out/{topic}/x", "a/+")).toBe("out/a/+/x");
  expect(topicFilterOf("out-{topic}/x", "+/b")).toBe("+/b/x");
  expect(topicFilterOf("out/{topic}/x", "a/#")).toBe("out/a/#");
});
