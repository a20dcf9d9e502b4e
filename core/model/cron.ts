import { Cron, CronPattern } from "croner";
import { invalid, messageOf } from "../base/errors.ts";
import { quote } from "../base/messages.ts";
import type { CronTrigger } from "./trigger.ts";

/** A timer does not notice when the wall clock is set, so no cron timer is longer than this. */
export const CLOCK_CHECK_MS = 30_000;

export const CLOCK_NOT_SET = "the clock is not plausible";

/** A scheduled time that is noticed later than this was missed. */
const ON_TIME_MS = 2 * CLOCK_CHECK_MS;

/** A last run further ahead than this came from a wrong clock, and must not hold up later runs. */
const AHEAD_MS_MAX = 2 * 86_400_000;

type Schedule = Pick<CronTrigger, "Cron" | "TimeZone">;

export function checkTimeZone(name: string): string {
  try {
    new Intl.DateTimeFormat("en", { timeZone: name.trim() });
    return name.trim();
  } catch {
    throw invalid(`${quote(name)} is not a time zone`, "Write it like Europe/Oslo or UTC.");
  }
}

export function checkCron(typed: string): string {
  const pattern = typed.trim().replace(/\s+/g, " ");
  const refuse = (why: string): Error =>
    invalid(
      `${quote(typed)} ${why}`,
      'Write minute, hour, day, month and weekday, in quotes, like "30 3 * * *".',
    );
  // Croner would read text with a colon as a date.
  if (pattern.includes(":")) throw refuse("is not a cron expression");
  let next: number | undefined;
  try {
    next = scheduledAfter({ Cron: pattern, TimeZone: "UTC" }, 0);
  } catch (error) {
    const detail = messageOf(error).replace(/^\w+: /, "");
    throw refuse(`is not a cron expression (${detail.slice(0, 100)})`);
  }
  if (next === undefined) throw refuse("never comes");
  return pattern;
}

export function scheduledAfter(schedule: Schedule, afterMs: number): number | undefined {
  return timesAfter(schedule, afterMs).next().value;
}

/** The scheduled times that are due now, oldest first, and the new value of `lastSlotMs`. */
export function dueTimes(
  trigger: CronTrigger,
  lastSlotMs: number,
  nowMs: number,
): { due: number[]; lastSlotMs: number } {
  if (lastSlotMs > nowMs + AHEAD_MS_MAX) return { due: [], lastSlotMs: nowMs };
  let times: number[] = [];
  // The search goes backwards from the present, since years may have passed.
  for (let spanMs = ON_TIME_MS; ; spanMs *= 4) {
    const fromMs = Math.max(lastSlotMs, nowMs - spanMs);
    times = [];
    for (const time of timesAfter(trigger, fromMs)) {
      if (time > nowMs) break;
      times.push(time);
    }
    if (fromMs === lastSlotMs || times.length > trigger.CatchUp) break;
  }
  const latest = times.at(-1);
  if (latest === undefined) return { due: [], lastSlotMs };
  const count = trigger.CatchUp + (nowMs - latest <= ON_TIME_MS ? 1 : 0);
  return { due: times.slice(Math.max(0, times.length - count)), lastSlotMs: latest };
}

function* timesAfter(schedule: Schedule, afterMs: number): Generator<number, undefined> {
  const cron = cronOf(schedule);
  for (let next = cron.nextRun(new Date(afterMs)); next; next = cron.nextRun(next))
    yield next.getTime();
}

/**
 * Croner fires exactly once across a daylight saving change only if the times are spelled out.
 * Otherwise it would skip `0,30 2 * * *` in spring and fire it four times in autumn.
 */
function cronOf({ Cron: typed, TimeZone: timezone }: Schedule): Cron {
  const { second, minute, hour, pattern } = new CronPattern(typed);
  if (hour.every(Boolean)) return new Cron(typed, { timezone });
  const times = [second, minute, hour].map((isSet) =>
    isSet.flatMap((set, value) => (set ? [value] : [])).join(","),
  );
  const fields = pattern.split(" ");
  const days = fields.slice(fields.length === 5 ? 2 : 3);
  return new Cron([...times, ...days].join(" "), { timezone, fixedTimeRule: "no-wildcard" });
}
