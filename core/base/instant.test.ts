import { expect, test } from "vitest";
import { parseInstant } from "./instant.ts";

const NOW_MS = Date.UTC(2030, 0, 31, 15);

test.for([
  ["2030-01-31", Date.UTC(2030, 0, 31)],
  ["2030-01-31T15:00", NOW_MS],
  ["2030-01-31T15:00:00.001Z", NOW_MS + 1],
  ["2030-01-31T16:00:00+01:00", NOW_MS],
  ["2030-01-31T16:00:00 01:00", NOW_MS],
  [String(NOW_MS / 1000), NOW_MS],
  ["1h30m", NOW_MS - 5_400_000],
])("%s is a time", ([text, atMs]) => {
  expect(parseInstant(text, NOW_MS)).toBe(atMs);
});

test.for(["yesterday", "2030-02-30", "2030-13-01", "2030-01-31T25:00", "20300131", "90", ""])(
  "%j is not a time",
  (text) => {
    expect(() => parseInstant(text, NOW_MS)).toThrow("is not a time");
  },
);
