import fc from "fast-check";
import { expect, test } from "vitest";
import { checkCron, dueTimes } from "./cron.ts";

const MINUTE = 60_000;

/** The slots that fire if the clock is looked at every ten minutes. */
function firedBetween(Cron, TimeZone, from, to) {
  const fired = [];
  let lastSlotMs = Date.parse(from);
  for (let nowMs = lastSlotMs; nowMs < Date.parse(to); nowMs += 10 * MINUTE) {
    const slots = dueTimes({ Cron, TimeZone, CatchUp: 5 }, lastSlotMs, nowMs);
    fired.push(...slots.due.map((slot) => new Date(slot).toISOString().slice(5, 16)));
    lastSlotMs = slots.lastSlotMs;
  }
  return fired;
}

test("a daily slot fires once on the night that skips it, and once on the night that has it twice", () => {
  expect(
    firedBetween("30 2 * * *", "Europe/Oslo", "2027-03-27T12:00Z", "2027-03-29T12:00Z"),
  ).toEqual(["03-28T01:00", "03-29T00:30"]);
  expect(
    firedBetween("30 2 * * *", "Europe/Oslo", "2027-10-30T12:00Z", "2027-11-01T12:00Z"),
  ).toEqual(["10-31T00:30", "11-01T01:30"]);
  expect(
    firedBetween("30 1 * * *", "America/New_York", "2027-11-06T12:00Z", "2027-11-08T12:00Z"),
  ).toEqual(["11-07T05:30", "11-08T06:30"]);
});

test.for([
  ["0,30 2 * * *", ["01:00"], ["00:00", "00:30"]],
  ["*/20 2 * * *", ["01:00"], ["00:00", "00:20", "00:40"]],
  ["0 */30 2 * * SUN", ["01:00"], ["00:00", "00:30"]],
  ["30 1-3 * * *", ["00:30", "01:00", "01:30"], ["23:30", "00:30", "02:30"]],
  ["0 */2 * * *", ["01:00", "02:00"], ["00:00", "03:00"]],
  ["@daily", [], []],
])("the times of %s are neither lost in spring nor doubled in autumn", ([Cron, spring, autumn]) => {
  const times = (from, to) =>
    firedBetween(Cron, "Europe/Oslo", from, to).map((slot) => slot.slice(6));
  expect(times("2027-03-27T23:10Z", "2027-03-28T03:10Z")).toEqual(spring);
  expect(times("2027-10-30T23:10Z", "2027-10-31T03:10Z")).toEqual(autumn);
});

test.for([
  ["Europe/Oslo", "2027-10-30T23:00Z", "2027-10-31T03:00Z"],
  ["Europe/Oslo", "2027-03-27T23:00Z", "2027-03-28T03:00Z"],
  ["America/New_York", "2027-11-07T04:00Z", "2027-11-07T08:00Z"],
  ["Australia/Lord_Howe", "2027-04-03T13:00Z", "2027-04-03T17:00Z"],
])(
  "a schedule for every hour keeps its pace through the change in %s after %s",
  ([zone, from, to]) => {
    expect(firedBetween("*/30 * * * *", zone, from, to)).toEqual(
      firedBetween("*/30 * * * *", "UTC", from, to),
    );
  },
);

test("only the latest of the missed slots are made up for, even after years", () => {
  const due = (CatchUp, now) =>
    dueTimes(
      { Cron: "0 * * * *", TimeZone: "UTC", CatchUp },
      0,
      Date.parse(`2027-01-01T${now}Z`),
    ).due.map((slot) => new Date(slot).getUTCHours());
  expect([due(0, "12:30"), due(2, "12:30"), due(0, "12:00"), due(2, "12:00")]).toEqual([
    [],
    [11, 12],
    [12],
    [10, 11, 12],
  ]);
});

test("however the clock jumps within a day, no slot fires twice or before its time", () => {
  const times = fc.array(fc.integer({ min: 0, max: 24 * 60 }), { maxLength: 20 });
  const schedules = fc.constantFrom("*/7 * * * *", "30 2 * * *", "0,30 1-3 * * *");
  const days = fc.constantFrom("2027-03-27T12:00Z", "2027-10-30T12:00Z");
  fc.assert(
    fc.property(times, schedules, days, (minutes, Cron, day) => {
      let lastSlotMs = Date.parse(day);
      for (const minute of minutes) {
        const nowMs = Date.parse(day) + minute * MINUTE;
        const slots = dueTimes({ Cron, TimeZone: "Europe/Oslo", CatchUp: 3 }, lastSlotMs, nowMs);
        for (const slot of slots.due) {
          expect(slot).toBeGreaterThan(lastSlotMs);
          expect(slot).toBeLessThanOrEqual(nowMs);
          lastSlotMs = slot;
        }
        expect(slots.lastSlotMs).toBeGreaterThanOrEqual(lastSlotMs);
        lastSlotMs = slots.lastSlotMs;
      }
    }),
  );
});

test("a slot that a clock far in the future fired does not hold up the rest", () => {
  expect(dueTimes({ Cron: "* * * * *", TimeZone: "UTC", CatchUp: 1 }, 4e12, 2e12)).toEqual({
    due: [],
    lastSlotMs: 2e12,
  });
});

test.for(["", "daily", "61 * * * *", "* * * *", "0 0 30 2 *", "2027-01-01T00:00:00"])(
  "%j is refused",
  (typed) => {
    expect(() => checkCron(typed)).toThrow(expect.objectContaining({ code: "ValidationError" }));
  },
);
