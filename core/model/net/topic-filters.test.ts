import { expect, test } from "vitest";
import { checkTopicTemplate, topicFilterOf } from "../task/topic-template.ts";
import { checkSubscription, checkTopicFilter, covers } from "./topic-filters.ts";
import { whyNotPublished } from "./topic-limits.ts";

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

const INVALID = expect.objectContaining({ code: "ValidationError" });
const levels = (count) => "/".repeat(count - 1);

test.for(["", "a/#/b", "a+", "a/b#", "a\0", "\x9f", "\ud800", "\ufdd0", "\u{1ffff}", levels(202)])(
  "%j is neither a filter nor a topic",
  (typed) => {
    expect(() => checkSubscription(typed)).toThrow(INVALID);
    expect(() => checkTopicTemplate(typed)).toThrow(INVALID);
  },
);

test.for(["/", "a//b", "a b", "\ufeff", "dør/🚪", "a/$b", levels(201)])(
  "%j is both a filter and a topic",
  (typed) => {
    expect([checkSubscription(typed), checkTopicTemplate(typed)]).toEqual([typed, typed]);
  },
);

test.for(["$share", "$share/g", "$share/g/", "$share//a", "$share/+/a", "$share/#"])(
  "%s may be an owner's rule, but is no shared subscription",
  (typed) => {
    expect(checkTopicFilter(typed)).toBe(typed);
    expect(() => checkSubscription(typed)).toThrow(INVALID);
  },
);

test("a topic has up to 65,535 bytes, and is not one of the broker's own", () => {
  expect(whyNotPublished("€".repeat(21_845))).toBeUndefined();
  expect(whyNotPublished(`${"€".repeat(21_845)}x`)).toBe("is over 65535 bytes long");
  expect(whyNotPublished("$SYS/x")).toMatch(/^starts with \$/);
});

test("a template's filter takes in all that it can come to", () => {
  expect(topicFilterOf("out/{topic}/x", "a/+")).toBe("out/a/+/x");
  expect(topicFilterOf("out-{topic}/x", "+/b")).toBe("+/b/x");
  expect(topicFilterOf("out/{topic}/x", "a/#")).toBe("out/a/#");
  expect(topicFilterOf("out/{topic}-x", "a/#")).toBe("out/+/#");
  expect(topicFilterOf("out/{topic}", "$share/g/a/+")).toBe("out/a/+");
});
