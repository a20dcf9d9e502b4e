import type { RolloutView } from "../../../core/api/replies/index.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";

/** To a client, a rollout is under way for as long as the version may still be reverted. */
export function rolloutView({ rollout, monitoring, state }: Job): RolloutView | undefined {
  if (hasEnded(state)) return undefined;
  if (rollout)
    return {
      Phase: rollout.isPastCanary ? "Waves" : "Canary",
      StableVersion: rollout.stableVersion,
      PausedBecause: rollout.pausedBecause,
      WaitsBecause: rollout.waitsBecause,
    };
  return (
    monitoring && {
      Phase: "Monitoring",
      StableVersion: monitoring.stableVersion,
      MonitoredUntil: new Date(monitoring.untilMs).toISOString(),
    }
  );
}
