import type { Moment } from "../../core/model/evaluation.ts";
import type { Clock } from "../../core/platform/clock.ts";

/**
 * The orchestrator's own time, in which it stores deadlines. It follows the monotonic clock while
 * the process runs. Across a restart it goes on from the last commit, by as much as the wall clock
 * has moved forward since.
 */
export function steadyClock(clock: Clock, lastCommit: Moment | undefined): () => Moment {
  const downtimeMs = Math.max(0, clock.wallMs() - (lastCommit?.wallMs ?? 0));
  const offsetMs = (lastCommit?.steadyMs ?? 0) + downtimeMs - clock.monotonicMs();
  return () => ({ wallMs: clock.wallMs(), steadyMs: Math.floor(offsetMs + clock.monotonicMs()) });
}
