import { expect, test } from "vitest";
import { HangUps } from "./hang-ups.ts";

const ROUND_TRIP_MS = 100;
const [AT_ONCE, LATE, WHILE_IDLE] = [
  ["cut", 120],
  ["cut", 900],
  ["cut", undefined],
];
const times = (count, ...endings) => Array(count).fill(endings).flat();

test.for([
  ["a near broker hangs up", true, times(9, LATE), 3],
  ["a distant broker says why it hangs up", false, times(9, ["refused", 120]), 3],
  ["a distant broker hangs up only when it is sent", false, times(9, AT_ONCE), 6],
  ["a link stalls", true, times(99, ["other", 30_000]), 0],
  ["a link is cut during a long message", false, times(99, LATE), 0],
  ["a link is cut while it is idle too", false, times(99, ...times(5, AT_ONCE), WHILE_IDLE), 0],
])("a message is refused or kept when %s", ([, isNear, endings, refusedAfter]) => {
  const hangUps = new HangUps(isNear);
  const index = endings.findIndex(([ending, ms]) => hangUps.add(ending, ms, ROUND_TRIP_MS));
  expect(index + 1).toBe(refusedAfter);
});
