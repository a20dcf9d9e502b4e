import { isClockPlausible } from "../../core/base/plausible-time.ts";
import type { Clock } from "../../core/platform/clock.ts";
import type { Moment } from "../scheduler/plan/evaluation.ts";

/** A start with a clock that is years ahead must not age the whole history past its retention. */
const DOWNTIME_MS_MAX = 86_400_000;

/**
 * The orchestrator's own time, in which it stores deadlines. It follows the monotonic clock while
 * the process runs. After a restart it continues from the last commit, by as much as the wall clock
 * has moved forward since, up to a day.
 */
export function steadyClock(clock: Clock, lastCommit: Moment | undefined): () => Moment {
  const { wallMs, steadyMs } = lastCommit ?? { wallMs: clock.wallMs(), steadyMs: clock.wallMs() };
  const downtimeMs = isClockPlausible(wallMs)
    ? Math.min(Math.max(0, clock.wallMs() - wallMs), DOWNTIME_MS_MAX)
    : 0;
  const offsetMs = steadyMs + downtimeMs - clock.monotonicMs();
  return () => ({ wallMs: clock.wallMs(), steadyMs: Math.floor(offsetMs + clock.monotonicMs()) });
}
