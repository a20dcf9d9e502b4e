import { expect, test } from "vitest";
import { isClockPlausible, likelyTimeMs } from "./plausible-time.ts";

const NOW = Date.UTC(2030, 0, 1);
const [MINUTE, DAY] = [60_000, 86_400_000];

test.for([
  ["never set, and alone", 5000, undefined, false, 5000],
  ["set, and alone", NOW, undefined, true, NOW],
  ["never set", 5000, 5000 - NOW, false, NOW],
  ["five minutes ahead", NOW + 5 * MINUTE, 5 * MINUTE, true, NOW + 5 * MINUTE],
  ["six minutes behind", NOW - 6 * MINUTE, -6 * MINUTE, false, NOW],
  ["a day ahead", NOW + DAY, DAY, false, NOW],
  ["set, beside an orchestrator in 1970", NOW, NOW - 5000, true, NOW],
])("a clock that is %s", ([, wallMs, skewMs, isPlausible, likelyMs]) => {
  expect(isClockPlausible(wallMs, skewMs)).toBe(isPlausible);
  expect(likelyTimeMs(wallMs, skewMs)).toBe(likelyMs);
});
