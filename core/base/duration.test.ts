import { expect, test } from "vitest";
import { backoffMs } from "./backoff.ts";
import { formatDuration, parseDuration } from "./duration.ts";

test.for([
  ["90", 90_000],
  ["90s", 90_000],
  ["1h30m", 5_400_000],
  ["1.5 H", 5_400_000],
  ["250ms", 250],
  ["2d", 172_800_000],
  ["0", 0],
])("%s is %d ms", ([text, ms]) => {
  expect(parseDuration(text)).toBe(ms);
  expect(parseDuration(formatDuration(ms))).toBe(ms);
});

test.for(["", "-5s", "5 minutes", "1h30", "s", "1.2.3"])("%j is no duration", (text) => {
  expect(() => parseDuration(text)).toThrow("is not a duration");
});

test("backoff doubles up to its cap, however many failures there were", () => {
  expect([1, 2, 3, 4, 1e6].map((n) => backoffMs({ firstMs: 100, maxMs: 500 }, n))).toEqual([
    100, 200, 400, 500, 500,
  ]);
});
